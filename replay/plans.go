package replay

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/internal/plans"
	"github.com/podenroll/podenroll/replay/internal/oracle"
)

// Part is one part of a scenario's plan: control, xdp, tc, or by any other name a step on the
// host. [Options.Steps] can put a step of your own behind that name.
type Part struct {
	backend.PartSpec
	// Durable makes a step outlive a reboot. It holds for every plan that has the step.
	Durable bool
}

// Two words stand for a plan that the file does not define.
const (
	planDefault = "default" // that of parts
	planUnknown = "unknown" // one that the dataplane does not have
)

// maxParts bounds the parts of all plans together. The work of one call grows with their square.
const maxParts = 256

// planNamed returns the name that the daemon is told for a file's word.
func planNamed(word string) string {
	if word == planDefault {
		return ""
	}
	return word
}

// hasPlans reports whether the scenario needs a [backend.PlanWorld].
func (s *Scenario) hasPlans() bool { return s.Parts != nil || s.Plans != nil }

// allParts returns the parts of each plan, the default first.
func (s *Scenario) allParts() []Part {
	all := slices.Clone(s.Parts)
	for _, name := range slices.Sorted(maps.Keys(s.Plans)) {
		all = append(all, s.Plans[name]...)
	}
	return all
}

// planSpecs returns the plans as a dataplane takes them, or nil if there are none.
func (s *Scenario) planSpecs() oracle.Plans {
	if !s.hasPlans() {
		return nil
	}
	specs := oracle.Plans{}
	if s.Parts != nil {
		specs[""] = specsOf(s.Parts)
	}
	for name, parts := range s.Plans {
		specs[name] = specsOf(parts)
	}
	return specs
}

func specsOf(parts []Part) []backend.PartSpec {
	specs := make([]backend.PartSpec, len(parts))
	for i := range parts {
		specs[i] = parts[i].PartSpec
	}
	return specs
}

// checkPlans returns what is wrong with the plans, or "".
func (s *Scenario) checkPlans() string {
	if len(s.allParts()) > maxParts {
		return tooManyParts
	}
	if cause := checkParts(s.Parts); s.Parts != nil && cause != "" {
		return "parts: " + cause
	}
	for _, name := range slices.Sorted(maps.Keys(s.Plans)) {
		if cause := checkPlanName(name); cause != "" {
			return cause
		}
		if cause := checkParts(s.Plans[name]); cause != "" {
			return fmt.Sprintf("plan %q: %s", name, cause)
		}
	}
	return ""
}

const tooManyParts = "the plans have more parts than the limit of 256"

func checkPlanName(name string) string {
	if name == "" || strings.EqualFold(name, planDefault) || strings.EqualFold(name, planUnknown) {
		return fmt.Sprintf("a plan cannot be called %q", name)
	}
	return ""
}

func checkParts(parts []Part) string {
	if err := plans.CheckSpecs(specsOf(parts)); err != nil {
		return err.Error()
	}
	for _, part := range parts {
		if _, builtIn := backend.BuiltIn(part.Name); builtIn && part.Durable {
			return fmt.Sprintf("only a step can be durable, and %q is a built-in part", part.Name)
		}
	}
	return ""
}

// vocabulary has the words that a scenario's steps may use, which depend on its plans.
type vocabulary struct {
	ops, parts, plans []string
}

var plainVocabulary = func() *vocabulary {
	v := &vocabulary{parts: []string{"control", "xdp", "tc"}, plans: []string{planDefault, planUnknown}}
	for _, op := range fsm.Ops() {
		v.ops = append(v.ops, string(op))
	}
	return v
}()

func (s *Scenario) vocabulary() *vocabulary {
	if !s.hasPlans() {
		return plainVocabulary
	}
	v := &vocabulary{
		ops: slices.Clone(plainVocabulary.ops), parts: slices.Clone(plainVocabulary.parts),
		plans: append(slices.Sorted(maps.Keys(s.Plans)), plainVocabulary.plans...),
	}
	for _, part := range s.allParts() {
		if !slices.Contains(v.parts, part.Name) {
			v.parts = append(v.parts, part.Name)
			v.ops = append(v.ops, string(backend.AttachOp(part.Name)), string(backend.DetachOp(part.Name)))
		}
	}
	return v
}

// removable returns what a third party can remove.
func (v *vocabulary) removable() []string { return append(slices.Clip(v.parts), "annotation") }

// isStep reports whether a part's name is that of a step.
func isStep(part string) bool {
	_, builtIn := backend.BuiltIn(part)
	return part != "" && !builtIn
}
