package oracle

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/replay/internal/cluster"
)

// This file says what the guarantees' words mean, in terms of the kernel's truth.

// Plans has the dataplane's plans by name. Without one called "", that is control, xdp and tc.
type Plans map[string][]backend.PartSpec

// plan is empty for a name that the dataplane does not know, and then nothing meets it.
type plan []backend.PartSpec

var builtIn = plan{{Name: "control"}, {Name: "xdp", After: []string{"control"}}, {Name: "tc", After: []string{"control", "xdp"}}}

func (p Plans) of(name string) plan {
	if parts, known := p[name]; known || name != "" {
		return parts
	}
	return builtIn
}

// Has reports whether a plan has a part.
func (p Plans) Has(name, part string) bool { return p.of(name).has(part) }

// Enforces reports whether every part of a plan is in place, with the current programs.
func (p Plans) Enforces(name string, t *cluster.Truth) bool { return p.of(name).enforcedIn(t) }

func (p plan) has(part string) bool {
	return slices.ContainsFunc(p, func(spec backend.PartSpec) bool { return spec.Name == part })
}

func (p plan) enforcedIn(t *cluster.Truth) bool {
	for i := range p {
		if !InPlace(t, p[i].Name) {
			return false
		}
	}
	return len(p) > 0 && t.Interfaces > 0
}

// InPlace reports whether one part is, with the current program.
func InPlace(t *cluster.Truth, part string) bool {
	if hook := hookOf(t, part); hook != nil {
		return t.Running && t.Interfaces > 0 && (hook.Unused || hook.Current == t.Interfaces)
	}
	return t.Running && amountOf(t, part) > 0
}

// hookOf returns nil for a part that is no program.
func hookOf(t *cluster.Truth, part string) *backend.HookTruth {
	switch part {
	case "xdp":
		return &t.XDP
	case "tc":
		return &t.TC
	}
	return nil
}

// amountOf counts the interfaces that run a part's program, of any age. Any other part counts as
// one if it is all set.
func amountOf(t *cluster.Truth, part string) int {
	switch hook := hookOf(t, part); {
	case hook != nil:
		return hook.Covered
	case part == "control" && t.Control, slices.Contains(t.Steps, part):
		return 1
	}
	return 0
}

// partThat returns the first part that a sandbox has and for which something holds, or "".
func partThat(t *cluster.Truth, holds func(part string) bool) string {
	for i := range builtIn {
		if part := builtIn[i].Name; amountOf(t, part) > 0 && holds(part) {
			return part
		}
	}
	if i := slices.IndexFunc(t.Steps, holds); i >= 0 {
		return t.Steps[i]
	}
	return ""
}

// covers reports whether programs of ours, of any age, see all of a sandbox's packets, and the
// plan's other parts are set.
func (p plan) covers(t *cluster.Truth) bool {
	for i := range p {
		hook := hookOf(t, p[i].Name)
		if hook != nil && !hook.Unused && hook.Covered < t.Interfaces || hook == nil && amountOf(t, p[i].Name) == 0 {
			return false
		}
	}
	return len(p) > 0 && t.Running && t.Interfaces > 0
}

// whatIsMissing tells why a sandbox is not enforced.
func (p plan) whatIsMissing(t *cluster.Truth) string {
	if len(p) == 0 {
		return "the dataplane does not know its plan"
	}
	for _, part := range p {
		if t.Running && t.Interfaces > 0 && !InPlace(t, part.Name) {
			return fmt.Sprintf("%v is missing or outdated", part.Name)
		}
	}
	return "the pod has no sandbox or no interface"
}

// shortestInterval returns the longest time between two checks of a pod with the plan.
func (p plan) shortestInterval(verify time.Duration) time.Duration {
	for i := range p {
		if p[i].Every > 0 {
			verify = min(verify, p[i].Every)
		}
	}
	return verify
}

// longestInterval returns the longest time for which any part may go without an inspection.
func (p Plans) longestInterval(verify time.Duration) time.Duration {
	for _, parts := range p {
		for _, part := range parts {
			verify = max(verify, part.Every)
		}
	}
	return verify
}

// findingsOf returns a report's parts, whether or not it names them.
func findingsOf(r *backend.Report, room *[3]backend.PartReport) []backend.PartReport {
	if len(r.Named) > 0 {
		return r.Named
	}
	for i := range room {
		room[i] = backend.PartReport{PartSpec: builtIn[i], Finding: r.Parts[i]}
	}
	return room[:]
}

// notFound reports whether an error says that a sandbox is not where it was sought.
func notFound(err error) bool {
	return errors.Is(err, backend.ErrNoSandbox) || errors.Is(err, backend.ErrConflict)
}
