package replay

import (
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/podenroll/podenroll/replay/internal/source"
)

// plansFirst reads parts and plans wherever they stand, since the steps' words depend on them.
func (r *reader) plansFirst(root *yaml.Node, s *Scenario) {
	for i := 0; i < len(root.Content) && r.problem == nil; i += 2 {
		value := source.Resolve(root.Content[i+1])
		switch strings.TrimSpace(source.Resolve(root.Content[i]).Value) {
		case "parts":
			s.Parts = r.parts(value)
		case "plans":
			r.plans(value, s)
		}
	}
	r.words = s.vocabulary()
}

func (r *reader) plans(n *yaml.Node, s *Scenario) {
	if n.Kind != yaml.MappingNode || len(n.Content) == 0 {
		r.fail(n, "expected plans by name, such as {strict: [xdp, tc]}")
		return
	}
	s.Plans = map[string][]Part{}
	for i := 0; i < len(n.Content) && r.problem == nil; i += 2 {
		name := r.text(source.Resolve(n.Content[i]))
		if cause := checkPlanName(name); cause != "" {
			r.fail(n.Content[i], cause)
		}
		for earlier := range s.Plans {
			if strings.EqualFold(earlier, name) {
				r.fail(n.Content[i], fmt.Sprintf("%q is given twice", name))
			}
		}
		s.Plans[name] = r.parts(source.Resolve(n.Content[i+1]))
	}
}

func (r *reader) parts(n *yaml.Node) (parts []Part) {
	if n.Kind != yaml.SequenceNode || len(n.Content) == 0 {
		r.fail(n, "expected a list of at least one part, such as [xdp, ipset]")
		return nil
	}
	r.partsRead += len(n.Content)
	if r.partsRead > maxParts {
		r.fail(n, tooManyParts)
	}
	for i := 0; i < len(n.Content) && r.problem == nil; i++ {
		parts = append(parts, r.part(source.Resolve(n.Content[i])))
		if cause := checkParts(parts); cause != "" {
			r.fail(n.Content[i], cause)
		}
	}
	return parts
}

// part reads a name, or keys.
func (r *reader) part(n *yaml.Node) (part Part) {
	if n.Kind != yaml.MappingNode {
		part.Name = r.partName(n)
		return part
	}
	r.keys(n, "key of a part", []key{
		{"name", func(n *yaml.Node) { part.Name = r.partName(n) }},
		{"after", func(n *yaml.Node) { part.After = r.list(n, r.partName) }},
		{"every", func(n *yaml.Node) { part.Every = r.interval(n) }},
		{"durable", func(n *yaml.Node) { part.Durable = r.bool(n) }},
	})
	if part.Name == "" {
		r.fail(n, `a part needs "name"`)
	}
	return part
}

// partName takes any letter case, as ops do.
func (r *reader) partName(n *yaml.Node) string { return strings.ToLower(r.text(n)) }

// list reads a list of single values, or one without brackets.
func (r *reader) list(n *yaml.Node, read func(*yaml.Node) string) (values []string) {
	if n.Kind != yaml.SequenceNode {
		return []string{read(n)}
	}
	for i := 0; i < len(n.Content) && r.problem == nil; i++ {
		values = append(values, read(source.Resolve(n.Content[i])))
	}
	return values
}
