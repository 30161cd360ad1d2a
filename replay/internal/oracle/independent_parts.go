package oracle

import (
	"fmt"
	"slices"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
)

// independent-parts: a part is not set up before those that it depends on, nor removed after them.
// One whose change fails holds up no other, unless it hangs or the sandbox is gone.

// changes is what a pod's attempt has done since its last inspection.
type changes struct {
	// found is that inspection, if it named its parts.
	found             []backend.PartReport
	succeeded, failed []string
	// cutShort tells that a change has hung, or found the sandbox gone.
	cutShort bool
	// foundNoSandbox tells that the last inspection asked the markers, and none led to one.
	foundNoSandbox bool
	// pruning tells that the attempt has begun to remove surplus parts. It outlasts an inspection.
	pruning bool
}

func (w *changes) inspected(report *backend.Report) {
	*w = changes{found: report.Named, pruning: w.pruning}
}

// needs reports whether a part still lacks a change of that kind.
func (w *changes) needs(kind callKind, part *backend.PartReport, wanted bool) bool {
	if slices.Contains(w.succeeded, part.Name) {
		return false
	}
	if kind == callAttach {
		return !part.Surplus && part.Condition != backend.Current
	}
	return part.Owned && (part.Surplus || !wanted)
}

// blocker returns the part for which a change must wait, or "".
func (w *changes) blocker(kind callKind, name string, wanted bool) string {
	at := slices.IndexFunc(w.found, func(part backend.PartReport) bool { return part.Name == name })
	for i := range w.found {
		other := &w.found[i]
		comesFirst := kind == callAttach && i < at && slices.Contains(w.found[at].After, other.Name) ||
			kind == callDetach && i > at && slices.Contains(other.After, name)
		if comesFirst && w.needs(kind, other, wanted) {
			return other.Name
		}
	}
	return ""
}

func (o *Oracle) checkDependenciesGoFirst(c *Call) {
	if blocker := c.pod.changes.blocker(c.kind, c.part, c.pod.intent.wanted()); blocker != "" {
		o.forbidden(c, IndependentParts, "ahead of "+blocker)
	}
}

// checkDependentsWentFirst holds a detach to the plan that made the part, which the dataplane may no
// longer know. It must then remember what involves a step.
func (o *Oracle) checkDependentsWentFirst(c *Call) {
	p := c.pod
	if c.kind != callDetach || c.sweeps || p.plans == nil {
		return
	}
	origin, only := p.onlyPlanWith(c.part, c.Pod.Plan)
	for _, part := range p.plans.of(origin) {
		if !only || !slices.Contains(part.After, c.part) || builtIn.has(part.Name) && builtIn.has(c.part) {
			continue
		}
		_, onlyThere := p.onlyPlanWith(part.Name, c.Pod.Plan)
		if onlyThere && p.anySandbox(func(s *sandbox) bool { return amountOf(&s.Truth, part.Name) > 0 }) {
			o.forbidden(c, IndependentParts, "while "+part.Name+", which depends on it, is in place")
		}
	}
}

// onlyPlanWith returns the plan that has a part, if just one does among those that the pod was ever
// given and the one now in use.
func (p *pod) onlyPlanWith(part, inUse string) (name string, only bool) {
	names := slices.DeleteFunc(append(slices.Clone(p.everGiven), inUse), func(name string) bool { return !p.plans.Has(name, part) })
	slices.Sort(names)
	if names = slices.Compact(names); len(names) != 1 {
		return "", false
	}
	return names[0], true
}

// mayGoOnAfter reports whether an attempt may have further changes to make after a call has failed.
func (w *changes) mayGoOnAfter(c *Call, err error) bool {
	if c.part == "" || len(w.found) == 0 {
		return false
	}
	w.failed = append(w.failed, c.part)
	w.cutShort = c.pod.calls.backend == c || notFound(err) // a call that has timed out is still in flight
	return !w.cutShort
}

// checkNoPartWasWithheld is for a pod that has become Failed.
func (o *Oracle) checkNoPartWasWithheld(p *pod, t *fsm.Transition) {
	w := &p.changes
	if len(w.failed) == 0 || w.cutShort {
		return
	}
	kind, failed := classify(t.Op)
	if !slices.Contains(w.failed, failed) {
		o.violated(p, NeverGiveUp, fmt.Sprintf("%s has failed, and the pod's status tells of %s", w.failed[0], t.Op))
	}
	for i := range w.found {
		part := &w.found[i]
		waitsForAnother := slices.ContainsFunc(w.found, func(other backend.PartReport) bool {
			return kind == callDetach && slices.Contains(other.After, part.Name) && w.needs(kind, &other, p.intent.wanted())
		})
		if w.needs(kind, part, p.intent.wanted()) && !slices.Contains(w.failed, part.Name) && !waitsForAnother && w.blocker(kind, part.Name, p.intent.wanted()) == "" {
			o.violated(p, IndependentParts, fmt.Sprintf("%s has had no call since %s failed, on which it does not depend", part.Name, failed))
		}
	}
}

// checkFailedChangesShow is for any call. An attempt in which a change has failed makes only
// further changes, each once, and then fails.
func (o *Oracle) checkFailedChangesShow(c *Call) {
	if w := &c.pod.changes; len(w.failed) > 0 && (c.part == "" || slices.Contains(w.failed, c.part)) {
		o.forbidden(c, NeverGiveUp, fmt.Sprintf("while the pod's status does not say that %s has failed", w.failed[0]))
	}
}
