package replay

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/podenroll/podenroll/replay/internal/source"
)

// argument is one key of a step, both ways.
type argument struct {
	name     string
	required bool
	read     func(r *reader, n *yaml.Node, s *Step)
	// write returns the value as YAML. It is left out of a file if that is what
	// a new step gives.
	write func(s *Step) string
	// valid, if set, vets a step that was built in Go.
	valid func(s *Step, v *vocabulary) bool
}

func required(a argument) argument {
	a.required = true
	return a
}

func flag(name string, field func(*Step) *bool) argument {
	return argument{
		name:  name,
		read:  func(r *reader, n *yaml.Node, s *Step) { *field(s) = r.bool(n) },
		write: func(s *Step) string { return strconv.FormatBool(*field(s)) },
	}
}

func count(name string, field func(*Step) *int) argument {
	return argument{
		name:  name,
		read:  func(r *reader, n *yaml.Node, s *Step) { *field(s) = r.count(n) },
		write: func(s *Step) string { return strconv.Itoa(max(*field(s), -1)) },
	}
}

func duration(name string, field func(*Step) *time.Duration) argument {
	return argument{
		name:  name,
		read:  func(r *reader, n *yaml.Node, s *Step) { *field(s) = r.duration(n) },
		write: func(s *Step) string { return durationText(*field(s)) },
		valid: func(s *Step, _ *vocabulary) bool { return *field(s) >= 0 },
	}
}

func durationText(d time.Duration) string { return strings.Replace(d.String(), "µ", "u", 1) }

func text(name string, field func(*Step) *string) argument {
	return argument{
		name:  name,
		read:  func(r *reader, n *yaml.Node, s *Step) { *field(s) = r.text(n) },
		write: func(s *Step) string { return quote(*field(s)) },
	}
}

func selector(name string) argument {
	a := text(name, func(s *Step) *string { return &s.Pod })
	a.valid = func(s *Step, _ *vocabulary) bool { return s.Pod != "" }
	return a
}

func choice[T ~string](name string, words []string, field func(*Step) *T) argument {
	return choiceFrom(name, func(*vocabulary) []string { return words }, field)
}

// choiceFrom is for words that depend on the scenario's plans.
func choiceFrom[T ~string](name string, words func(*vocabulary) []string, field func(*Step) *T) argument {
	return argument{
		name:  name,
		read:  func(r *reader, n *yaml.Node, s *Step) { *field(s) = T(r.word(n, name, words(r.words))) },
		write: func(s *Step) string { return quote(string(*field(s))) },
		valid: func(s *Step, v *vocabulary) bool { return slices.Contains(words(v), string(*field(s))) },
	}
}

func indexes(name string) argument {
	return argument{
		name: name,
		read: func(r *reader, n *yaml.Node, s *Step) {
			if n.Kind != yaml.SequenceNode || len(n.Content) == 0 {
				r.fail(n, "expected a list of interface numbers, such as [0, 2]")
				return
			}
			for _, item := range n.Content {
				s.On = append(s.On, r.count(source.Resolve(item)))
			}
		},
		write: func(s *Step) string { return strings.ReplaceAll(fmt.Sprint(s.On), " ", ", ") },
	}
}

func nestedSteps(name string) argument {
	return argument{
		name: name,
		read: func(r *reader, n *yaml.Node, s *Step) { s.Steps = r.steps(n) },
		write: func(s *Step) string {
			texts := make([]string, len(s.Steps))
			for i := range s.Steps {
				texts[i] = s.Steps[i].String()
			}
			return "[" + strings.Join(texts, ", ") + "]"
		},
		valid: func(s *Step, _ *vocabulary) bool { return len(s.Steps) > 0 },
	}
}

var plainWord = regexp.MustCompile(`^[A-Za-z]([\w./* -]*[\w*])?$`)

// quote returns text as a YAML scalar that reads the same in any place.
func quote(text string) string {
	if plainWord.MatchString(text) && !strings.EqualFold(text, "null") {
		return text
	}
	return strconv.Quote(text)
}
