package podstate

import (
	"slices"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm/internal/callerr"
)

// This file chooses an attempt's next change, from the last inspection and what was done since.

var afterControl, afterBoth = []string{"control"}, []string{"control", "xdp"}

// partsOf returns a report's parts. Those of a Backend, each of which depends on all before it,
// go into room.
func partsOf(report *backend.Report, room *[3]backend.PartReport) []backend.PartReport {
	if len(report.Named) > 0 {
		return report.Named
	}
	*room = [3]backend.PartReport{
		{PartSpec: backend.PartSpec{Name: "control"}, Finding: report.Parts[backend.Control]},
		{PartSpec: backend.PartSpec{Name: "xdp", After: afterControl}, Finding: report.Parts[backend.XDP]},
		{PartSpec: backend.PartSpec{Name: "tc", After: afterBoth}, Finding: report.Parts[backend.TC]},
	}
	return room[:]
}

// Work is what an attempt has changed since its last inspection.
type Work struct {
	// changed has the parts that were attached or detached.
	changed []string
	// failures has those of the attaches and detaches that the attempt has gone on after.
	failures []*callerr.Failure
}

// Inspected starts the list of changes anew.
func (w *Work) Inspected() { *w = Work{} }

// Changed takes an attach or a detach that has succeeded.
func (w *Work) Changed(part string) {
	if w.changed == nil {
		w.changed = make([]string, 0, 3)
	}
	w.changed = append(w.changed, part)
}

// Failed takes one that has not.
func (w *Work) Failed(failure *callerr.Failure) { w.failures = append(w.failures, failure) }

// Failures returns those that have failed, in order.
func (w *Work) Failures() []*callerr.Failure { return w.failures }

func (w *Work) done(part string) bool { return slices.Contains(w.changed, part) }

func (w *Work) tried(part string) bool {
	return w.done(part) || slices.ContainsFunc(w.failures, func(f *callerr.Failure) bool { return f.Part() == part })
}

// NextAttach returns a part of the plan that needs an attach, has had none, and depends on no
// part that still needs one.
func (p *Pod) NextAttach() (part backend.PartReport, ok bool) {
	var room [3]backend.PartReport
	parts := partsOf(&p.Evidence.report, &room)
	needsAttach := func(part *backend.PartReport) bool {
		return !part.Surplus && part.Condition != backend.Current && !p.Work.done(part.Name)
	}
	for i := range parts {
		next := &parts[i]
		ready := needsAttach(next) && !p.Work.tried(next.Name)
		for j := 0; j < i && ready; j++ {
			ready = !needsAttach(&parts[j]) || !slices.Contains(next.After, parts[j].Name)
		}
		if ready && (!ok || p.Plan.goesBefore(next.Name, part.Name)) {
			part, ok = *next, true
		}
	}
	return part, ok
}

// NextDetach returns a part that needs a detach, has had none, and that no part depends on
// which still needs one. Of a wanted pod, only surplus parts do, or only steps if it has no
// sandbox left.
func (p *Pod) NextDetach() (name string, ok bool) {
	name, ok = p.nextDetach(true)
	if !ok && len(p.Work.failures) == 0 {
		// What is remembered of an old plan can form a circle with the present one.
		return p.nextDetach(false)
	}
	return name, ok
}

// nextDetach can leave out the dependents that are listed ahead of a part, which ends any circle.
func (p *Pod) nextDetach(heedEarlier bool) (name string, ok bool) {
	var room [3]backend.PartReport
	parts := partsOf(&p.Evidence.report, &room)
	needsDetach := func(part *backend.PartReport) bool {
		unwanted := part.Surplus
		if p.Evidence.lost {
			unwanted = part.Step
		}
		return part.Owned && (unwanted || !p.Wanted()) && !p.Work.done(part.Name)
	}
	for i := len(parts) - 1; i >= 0; i-- {
		next := &parts[i]
		ready := needsDetach(next) && !p.Work.tried(next.Name)
		for j := 0; j < len(parts) && ready; j++ {
			heeded := j > i || j < i && heedEarlier
			ready = !heeded || !needsDetach(&parts[j]) || !slices.Contains(parts[j].After, next.Name)
		}
		if ready && (!ok || p.Plan.goesBefore(next.Name, name)) {
			name, ok = next.Name, true
		}
	}
	return name, ok
}

// Changes returns the attaches and detaches that the last inspection calls for, in order.
func (p *Pod) Changes() (ops []backend.Op) {
	var room [3]backend.PartReport
	parts := partsOf(&p.Evidence.report, &room)
	for _, part := range parts {
		if p.Wanted() && !part.Surplus && part.Condition != backend.Current {
			ops = append(ops, backend.AttachOp(part.Name))
		}
	}
	for _, part := range slices.Backward(parts) {
		if part.Owned && (part.Surplus || !p.Wanted()) {
			ops = append(ops, backend.DetachOp(part.Name))
		}
	}
	return ops
}
