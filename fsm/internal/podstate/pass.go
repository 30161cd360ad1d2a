package podstate

import (
	"slices"

	"github.com/podenroll/podenroll/backend"
)

// Progress is where a lead stands in a pass.
type Progress uint8

// A pass takes each lead through these.
const (
	ToVisit Progress = iota
	Visiting
	Visited
	// Deferred is in place of Visited: see [Leads.DeferIfItWouldStrip].
	Deferred
)

// BeginPass starts a walk through the leads, as every attempt and every check
// makes. A visit begins with [Leads.VisitNext], and ends with [Leads.Served],
// [Leads.Missed] or [Leads.Failed].
func (ls *Leads) BeginPass() {
	ls.retire(func(l *Lead) bool { return !l.Reported && !l.Added })
	// An ADD whose sandbox is gone is kept if there is nothing else to look for.
	spent := func(l *Lead) bool { return l.Added && !l.Reported && !l.Waiting && l.Sight == Gone }
	if slices.ContainsFunc(ls.list, func(l Lead) bool { return !l.Location.Empty() && !spent(&l) }) {
		ls.retire(spent)
	}
	for i := range ls.list {
		ls.list[i].Progress = ToVisit
	}
}

// VisitNext turns to the next lead of the pass, and reports whether there is one.
func (ls *Leads) VisitNext() bool {
	return ls.visit(func(l *Lead) bool { return l.Progress == ToVisit })
}

// Revisit turns to a lead that this pass has seen enforced, and reports whether
// there is one.
func (ls *Leads) Revisit() bool {
	return ls.visit(func(l *Lead) bool { return l.Progress == Visited && l.Sight == Enforced })
}

func (ls *Leads) visit(match func(*Lead) bool) bool {
	for i := range ls.list {
		if match(&ls.list[i]) {
			ls.list[i].Progress = Visiting
			return true
		}
	}
	return false
}

// Current returns the lead that is being visited, or the zero Lead.
func (ls *Leads) Current() Lead { return *ls.current() }

// current returns a lead that is on no list if none is being visited.
func (ls *Leads) current() *Lead {
	for i := range ls.list {
		if ls.list[i].Progress == Visiting {
			return &ls.list[i]
		}
	}
	return &Lead{}
}

// Knows reports whether some lead has led to the sandbox.
func (ls *Leads) Knows(sandbox backend.Sandbox) bool {
	return slices.ContainsFunc(ls.list, func(l Lead) bool { return l.Sandbox.Cookie == sandbox.Cookie })
}

// Found takes the sandbox to which the current lead has led. It reports whether
// that ends the wait of an ADD, whose own sandbox has been replaced by this one.
func (ls *Leads) Found(sandbox backend.Sandbox) (refused bool) {
	l := ls.current()
	if l.Sandbox.Cookie != sandbox.Cookie || l.Sight == Gone {
		l.Sight = Unseen
		ls.resumeDeferred()
	}
	refused = l.Waiting && l.Sandbox.Cookie != 0 && l.Sandbox.Cookie != sandbox.Cookie
	l.Waiting = l.Waiting && !refused
	l.Sandbox = sandbox
	l.Misses = 0
	return refused
}

// Missed ends a visit that found no sandbox. It reports whether that ends the wait
// of an ADD: one whose sandbox has never shown may miss so many times first.
func (ls *Leads) Missed(allowed int) (refused bool) {
	l := ls.current()
	if l.Sandbox.Cookie == 0 {
		l.Misses++
	}
	refused = l.Waiting && (l.Sandbox.Cookie != 0 || l.Misses > allowed)
	l.Waiting = l.Waiting && !refused
	l.Sight = Gone
	l.Progress = Visited
	ls.resumeDeferred()
	ls.dropMarked(func(l Lead) bool { return l.Sight == Gone })
	return refused
}

// Saw takes the inspection of the current lead's sandbox, which is running.
func (ls *Leads) Saw(report *backend.Report) {
	inspected := ls.current().Sandbox
	for i := range ls.list {
		if ls.list[i].Sandbox.Cookie == inspected.Cookie {
			ls.list[i].Sight = sightOf(report)
		}
	}
	ls.SawMarkers(report.Others)
}

// SawMarkers takes the marked sandboxes that exist, apart from the current lead's.
func (ls *Leads) SawMarkers(marked []backend.Sandbox) {
	before := len(ls.list)
	ls.dropMarked(func(l Lead) bool { return l.Progress != Visiting && !lists(marked, l.Sandbox) })
	if len(ls.list) < before {
		ls.resumeDeferred()
	}
	for _, sandbox := range marked {
		if !slices.ContainsFunc(ls.list, func(l Lead) bool { return l.covers(sandbox) }) {
			ls.list = append(ls.list, Lead{Sandbox: sandbox})
		}
	}
	ls.markersKnown = true
}

// covers reports whether this pass looks after the sandbox by way of the lead.
func (l *Lead) covers(sandbox backend.Sandbox) bool {
	return l.Sandbox.Cookie == sandbox.Cookie && l.Sight != Gone
}

func lists(sandboxes []backend.Sandbox, wanted backend.Sandbox) bool {
	return slices.ContainsFunc(sandboxes, func(s backend.Sandbox) bool { return s.Cookie == wanted.Cookie })
}

// MarkersKnown reports whether every marked sandbox that exists has a lead.
func (ls *Leads) MarkersKnown() bool { return ls.markersKnown }

// DeferIfItWouldStrip ends the visit if an attach in its sandbox may take the
// programs from one that this pass has seen enforced, and reports whether it did.
//
// A backend that leaves such a sandbox alone lists it among the others. If one is
// not listed, either the backend keeps a single sandbox for each pod, or that one
// has just gone. So it is visited again: if it is still there, the current lead
// counts as gone, and otherwise it gets its visit after all.
func (ls *Leads) DeferIfItWouldStrip(others []backend.Sandbox) (deferred bool) {
	current := ls.current()
	for i := range ls.list {
		l := &ls.list[i]
		if l.Progress == Visited && l.Sight == Enforced && l.Sandbox.Cookie != current.Sandbox.Cookie && !lists(others, l.Sandbox) {
			l.Progress = ToVisit
			l.Sight = Unseen
			deferred = true
		}
	}
	if deferred {
		current.Progress = Deferred
		current.Sight = Gone
	}
	return deferred
}

// resumeDeferred is for when a sandbox has turned out to be gone.
func (ls *Leads) resumeDeferred() {
	for i := range ls.list {
		if l := &ls.list[i]; l.Progress == Deferred {
			l.Progress = ToVisit
			l.Sight = Unseen
		}
	}
}

// Served ends a visit that has seen every part in place. It reports whether that
// ends the wait of an ADD.
func (ls *Leads) Served() (answered bool) {
	l := ls.current()
	answered = l.Waiting
	l.Waiting = false
	l.Progress = Visited
	return answered
}

// Failed ends a visit, and the pass, with an error. The lead goes last in the next
// pass, so that a sandbox which keeps failing keeps no other from being looked
// after.
func (ls *Leads) Failed(gone bool) {
	i := slices.IndexFunc(ls.list, func(l Lead) bool { return l.Progress == Visiting })
	if i < 0 {
		return
	}
	ls.resumeDeferred()
	failed := ls.list[i]
	failed.Progress = Visited
	if gone {
		failed.Sight = Gone
	}
	ls.list = append(slices.Delete(ls.list, i, i+1), failed)
}
