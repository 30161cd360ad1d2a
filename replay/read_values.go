package replay

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/podenroll/podenroll/replay/internal/source"
)

// key is a name that a mapping may have, and what reads its value.
type key struct {
	name string
	read func(*yaml.Node)
}

func (r *reader) keys(n *yaml.Node, kind string, keys []key) {
	names := func() (names []string) {
		for _, k := range keys {
			names = append(names, k.name)
		}
		return names
	}
	if n.Kind != yaml.MappingNode && !source.IsNull(n) {
		r.fail(n, fmt.Sprintf("expected {key: value, ...} with some of: %s", strings.Join(names(), ", ")))
		return
	}
	seen := make([]bool, len(keys))
	for i := 0; i < len(n.Content) && r.problem == nil; i += 2 {
		name := r.scalar(source.Resolve(n.Content[i]), "a key")
		switch k := slices.IndexFunc(keys, func(k key) bool { return k.name == name }); {
		case k < 0:
			r.fail(n.Content[i], unknown(kind, name, names()))
		case seen[k]:
			r.fail(n.Content[i], fmt.Sprintf("%q is given twice", name))
		default:
			seen[k] = true
			keys[k].read(source.Resolve(n.Content[i+1]))
		}
	}
}

// scalar returns a single value's text, without the spaces around it.
func (r *reader) scalar(n *yaml.Node, expected string) string {
	r.values++
	switch {
	case r.values > maxValues:
		r.fail(n, "aliases repeat this so often that the file has more values than the limit of 16 million")
	case source.IsNull(n):
		r.fail(n, "expected "+expected+", but there is no value")
	case n.Kind != yaml.ScalarNode:
		r.fail(n, "expected "+expected+", not a list or keys")
	}
	return strings.TrimSpace(n.Value)
}

func (r *reader) text(n *yaml.Node) string {
	text := r.scalar(n, "a name")
	if text == "" {
		r.fail(n, "the name is empty")
	}
	return text
}

// word returns the one of words that the node names, in any letter case.
func (r *reader) word(n *yaml.Node, kind string, words []string) string {
	text := r.scalar(n, "a word")
	if i := slices.IndexFunc(words, func(w string) bool { return strings.EqualFold(w, text) }); i >= 0 {
		return words[i]
	}
	r.fail(n, unknown(kind, text, words))
	return words[0]
}

func (r *reader) bool(n *yaml.Node) bool {
	switch text := r.scalar(n, "true or false"); strings.ToLower(text) {
	case "true", "yes", "on":
		return true
	case "false", "no", "off":
	default:
		r.fail(n, unknown("truth value", text, []string{"true", "false"}))
	}
	return false
}

func (r *reader) count(n *yaml.Node) int {
	text := r.scalar(n, "a whole number")
	value, err := strconv.Atoi(strings.ReplaceAll(text, "_", ""))
	switch {
	case value < 0:
		r.fail(n, fmt.Sprintf("a count must not be negative, but is %s", text))
	case errors.Is(err, strconv.ErrRange):
		r.fail(n, fmt.Sprintf("%s is too large", text))
	case err != nil:
		r.fail(n, fmt.Sprintf("expected a whole number, not %q", text))
	default:
		return value
	}
	return 0
}

func (r *reader) positive(n *yaml.Node) int {
	value := r.count(n)
	if value == 0 {
		r.fail(n, "the number must be at least 1")
	}
	return value
}

func (r *reader) seed(n *yaml.Node) uint64 {
	text := r.scalar(n, "a whole number")
	value, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		r.fail(n, fmt.Sprintf("the seed must be a whole number from 0 to %d, not %q", uint64(math.MaxUint64), text))
	}
	return value
}

func (r *reader) number(n *yaml.Node) float64 {
	text := r.scalar(n, "a number")
	value, err := strconv.ParseFloat(text, 64)
	if err != nil {
		r.fail(n, fmt.Sprintf("expected a number such as 0.5, not %q", text))
	}
	return value
}

func (r *reader) duration(n *yaml.Node) time.Duration {
	text := r.scalar(n, "a duration")
	value, err := time.ParseDuration(text)
	switch {
	case err != nil:
		r.fail(n, fmt.Sprintf("expected a duration such as 500ms, 10s, 5m or 1h30m, of at most 366 days, not %q", text))
	case value < 0:
		r.fail(n, fmt.Sprintf("a duration must not be negative, but is %s", text))
	case value > maxVirtualTime:
		r.fail(n, fmt.Sprintf("%s is more than the limit of 366 days", text))
	default:
		return value
	}
	return 0
}

// interval is a duration that is not zero.
func (r *reader) interval(n *yaml.Node) time.Duration {
	value := r.duration(n)
	if value == 0 {
		r.fail(n, "the duration must be more than zero")
	}
	return value
}
