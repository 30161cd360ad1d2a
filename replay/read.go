package replay

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/podenroll/podenroll/replay/internal/source"
)

// reader turns YAML nodes into a Scenario. It keeps the first problem, and reads
// zeros from then on.
type reader struct {
	problem  *InputError
	document *source.Document
	// lists and anchored have the steps that were read, so that an alias costs
	// neither the time nor the memory of reading them again.
	lists    map[*yaml.Node][]Step
	anchored map[anchoredStep]Step
	// values counts the single values that were read, through aliases too.
	values int
	depth  int
	// words is set once the plans are read.
	words     *vocabulary
	partsRead int
}

// anchoredStep names a step that an alias can repeat, whole or by its arguments.
type anchoredStep struct {
	verb      string
	arguments *yaml.Node
}

func (r *reader) fail(n *yaml.Node, cause string) {
	if r.problem == nil {
		r.problem = invalid(n.Line, cause)
	}
}

func (r *reader) scenario(root *yaml.Node, s *Scenario) {
	if root.Kind != yaml.MappingNode {
		r.fail(root, `expected a scenario: keys such as "name" and "steps"`)
		return
	}
	// A later version's keys are not this one's mistakes.
	for i := 0; i < len(root.Content); i += 2 {
		if value := source.Resolve(root.Content[i+1]); root.Content[i].Value == "version" && r.count(value) != formatVersion {
			r.fail(value, fmt.Sprintf("this program reads version %d of the format, not %s", formatVersion, value.Value))
		}
	}
	r.checkIndentation(root)
	r.plansFirst(root, s)
	set := &s.Settings
	r.keys(root, "key", []key{
		{"version", func(*yaml.Node) {}},
		{"name", func(n *yaml.Node) {
			if !source.IsNull(n) {
				s.Name = r.scalar(n, "a name")
			}
		}},
		{"retry", func(n *yaml.Node) { r.policy(n, s) }},
		{"verify", func(n *yaml.Node) { set.Verify = r.interval(n) }},
		{"timeout", func(n *yaml.Node) { set.Timeout = r.interval(n) }},
		{"workers", func(n *yaml.Node) { set.Workers = r.positive(n) }},
		{"writers", func(n *yaml.Node) { set.Writers = r.positive(n) }},
		{"seed", func(n *yaml.Node) { s.Seed = r.seed(n) }},
		{"parts", func(*yaml.Node) {}},
		{"plans", func(*yaml.Node) {}},
		{"annotation", func(n *yaml.Node) { s.NoAnnotation = !r.bool(n) }},
		{"mode", func(n *yaml.Node) { s.Observe = r.word(n, "mode", modes) == modeObserve }},
		{"steps", func(n *yaml.Node) { s.Steps = r.steps(n) }},
		{"recording", func(n *yaml.Node) { r.entries(n, s) }},
	})
	switch {
	case s.Steps == nil && s.recording.Len() == 0:
		r.fail(root, "the file has no steps")
	case s.Steps != nil && s.recording.Len() > 0:
		r.fail(root, "a file has steps or a recording, not both")
	}
}

func (r *reader) policy(n *yaml.Node, s *Scenario) {
	p := &s.Settings.Retry
	checked := func(name string, read func(*yaml.Node)) key {
		return key{name, func(n *yaml.Node) {
			read(n)
			if err := p.Validate(); err != nil {
				r.fail(n, "retry: "+strings.ToLower(strings.TrimPrefix(err.Error(), "field ")))
			}
		}}
	}
	r.keys(n, "retry setting", []key{
		checked("initial", func(n *yaml.Node) { p.Initial = r.interval(n) }),
		checked("factor", func(n *yaml.Node) { p.Factor = r.number(n) }),
		checked("fast", func(n *yaml.Node) { p.Fast = r.count(n) }),
		checked("period", func(n *yaml.Node) { p.Period = r.interval(n) }),
		checked("jitter", func(n *yaml.Node) { p.Jitter = r.number(n) }),
	})
}

func (r *reader) steps(n *yaml.Node) []Step {
	if steps, ok := r.lists[n]; ok {
		return steps
	}
	switch {
	case source.IsNull(n) || n.Kind == yaml.SequenceNode && len(n.Content) == 0:
		r.fail(n, "there are no steps")
	case n.Kind != yaml.SequenceNode:
		r.fail(n, `expected a list of steps, each behind "- "`)
	case r.depth > maxRepeatDepth:
		r.fail(n, tooDeep)
	}
	if r.problem != nil {
		return nil
	}
	r.depth++
	items := upToFirstMisfit(n, mayBeStep).Content
	steps := make([]Step, len(items))
	for i := 0; i < len(items) && r.problem == nil; i++ {
		r.step(source.Resolve(items[i]), &steps[i])
	}
	r.depth--
	r.lists[n] = steps
	return steps
}

func (r *reader) step(n *yaml.Node, s *Step) {
	name := n
	var value *yaml.Node // nil if the step is only a name
	switch {
	case n.Kind == yaml.MappingNode && len(n.Content) == 2:
		name = n.Content[0]
		value = source.Resolve(n.Content[1])
	case n.Kind == yaml.MappingNode && len(n.Content) > 2:
		r.fail(n.Content[2], fmt.Sprintf(`a step has one name, but %q follows %q: indent it to make it an argument, or put "- " before it`, n.Content[2].Value, n.Content[0].Value))
		return
	}
	*s = NewStep(r.scalar(name, "a step"))
	s.Line = n.Line
	v := verbs[s.Verb]
	if v == nil {
		r.fail(name, unknown("step", s.Verb, Verbs()))
		return
	}
	if n.Anchor == "" && (value == nil || value.Anchor == "") {
		r.arguments(n, value, v, s)
		return
	}
	anchored := anchoredStep{s.Verb, value}
	if known, ok := r.anchored[anchored]; ok {
		*s = known
		s.Line = n.Line
		return
	}
	r.arguments(n, value, v, s)
	r.anchored[anchored] = *s
}

// arguments reads the value of the step n into s.
func (r *reader) arguments(n, value *yaml.Node, v *verb, s *Step) {
	var given []string
	switch {
	case value == nil || source.IsNull(value):
	case len(v.args) == 0 && (value.Kind != yaml.MappingNode || len(value.Content) > 0):
		r.fail(value, s.Verb+" takes no argument")
	case v.bare && value.Kind == yaml.ScalarNode:
		v.args[0].read(r, value, s)
		given = append(given, v.args[0].name)
	default:
		keys := make([]key, len(v.args))
		for i, a := range v.args {
			keys[i] = key{a.name, func(n *yaml.Node) {
				a.read(r, n, s)
				given = append(given, a.name)
			}}
		}
		r.keys(value, "key of "+s.Verb, keys)
	}
	for _, a := range v.args {
		if a.required && !slices.Contains(given, a.name) {
			r.fail(n, fmt.Sprintf("%s needs %q", s.Verb, a.name))
		}
	}
}
