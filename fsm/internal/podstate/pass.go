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
	// Deferred is in place of Visited: see [Leads.Defer].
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

func toVisit(l Lead) bool      { return l.Progress == ToVisit }
func seenEnforced(l Lead) bool { return l.Progress == Visited && l.Sight == Enforced }

// HasNext reports whether the pass has a lead left to visit.
func (ls *Leads) HasNext() bool { return slices.ContainsFunc(ls.list, toVisit) }

// VisitNext turns to that lead.
func (ls *Leads) VisitNext() { ls.list[slices.IndexFunc(ls.list, toVisit)].Progress = Visiting }

// CanRevisit reports whether the pass has seen some lead's sandbox enforced.
func (ls *Leads) CanRevisit() bool { return slices.ContainsFunc(ls.list, seenEnforced) }

// Revisit turns to that lead.
func (ls *Leads) Revisit() { ls.list[slices.IndexFunc(ls.list, seenEnforced)].Progress = Visiting }

// Current returns the lead that is being visited, or the zero Lead.
func (ls *Leads) Current() Lead { return *ls.current() }

// current returns a lead that is on no list if none is being visited.
func (ls *Leads) current() *Lead {
	if i := ls.currentIndex(); i >= 0 {
		return &ls.list[i]
	}
	return &Lead{}
}

// currentIndex returns the place of the lead that is being visited, or -1.
func (ls *Leads) currentIndex() int {
	for i := range ls.list {
		if ls.list[i].Progress == Visiting {
			return i
		}
	}
	return -1
}

// Knows reports whether some lead has led to the sandbox.
func (ls *Leads) Knows(sandbox backend.Sandbox) bool {
	return slices.ContainsFunc(ls.list, func(l Lead) bool { return l.Sandbox.Cookie == sandbox.Cookie })
}

// Found takes the sandbox to which the current lead has led. If an ADD waits there
// whose own sandbox has been replaced by this one, it returns that ADD's location.
func (ls *Leads) Found(sandbox backend.Sandbox) (refused Location) {
	l := ls.current()
	before := *l
	if l.Sandbox.Cookie != sandbox.Cookie || l.Sight == Gone {
		l.Sight = ls.sightAfterMove(l, sandbox)
		ls.resumeDeferred()
	}
	if l.Sandbox.Cookie != 0 && l.Sandbox.Cookie != sandbox.Cookie {
		refused = l.endWait()
	}
	l.Sandbox = sandbox
	l.Misses = 0
	if l.Sight != Unseen {
		ls.keepIfUncovered(&before)
	}
	return refused
}

// keepIfUncovered gives a sandbox that lacks a part a lead of its own, if it has just lost
// its last. Without one it would be forgotten until the next inspection lists it:
//  1. The API's lead shows sandbox A, which is marked and bare.
//  2. An ADD names B, which has the same IPs. B is enforced.
//  3. The API's lead now finds B too, and the pod would count as protected.
func (ls *Leads) keepIfUncovered(left *Lead) {
	lacksAPart := left.Sight == Bare || left.Sight == OldPrograms
	if lacksAPart && !slices.ContainsFunc(ls.list, func(l Lead) bool { return l.covers(left.Sandbox) }) {
		ls.list = append(ls.list, Lead{Sandbox: left.Sandbox, Sight: left.Sight})
	}
}

// sightAfterMove returns the sight of a lead that has come to another sandbox. If it led
// elsewhere before, or nowhere, what other leads have seen of this one holds for it too.
// An ADD's first sandbox always gets an inspection of its own.
func (ls *Leads) sightAfterMove(moved *Lead, sandbox backend.Sandbox) Sight {
	triedBefore := moved.Sandbox.Cookie != 0 || moved.Sight == Gone && !moved.Waiting
	for i := range ls.list {
		if l := &ls.list[i]; triedBefore && l.covers(sandbox) {
			return l.Sight
		}
	}
	return Unseen
}

// Missed ends a visit that found no sandbox. If that ends the wait of an ADD, it
// returns its location. One whose sandbox has never shown may miss so many times first.
func (ls *Leads) Missed(allowed int) (refused Location) {
	l := ls.current()
	if l.Sandbox.Cookie == 0 {
		l.Misses++
	}
	if l.Sandbox.Cookie != 0 || l.Misses > allowed {
		refused = l.endWait()
	}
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

// WouldStrip reports whether an attach in the current lead's sandbox may take the
// programs from one that this pass has seen enforced. A backend that leaves such a
// sandbox alone lists it among the others.
func (ls *Leads) WouldStrip(others []backend.Sandbox) bool {
	return slices.ContainsFunc(ls.list, func(l Lead) bool { return ls.atRisk(l, others) })
}

func (ls *Leads) atRisk(l Lead, others []backend.Sandbox) bool {
	return seenEnforced(l) && l.Sandbox.Cookie != ls.current().Sandbox.Cookie && !lists(others, l.Sandbox)
}

// WouldStripYielded is [Leads.WouldStrip] for a sandbox that an earlier pass saw covered,
// and that only an error has put behind the current one:
//  1. The pod runs in B, which is enforced. A lingers, and is left bare for its sake.
//  2. One check of B fails, so B goes behind A.
//  3. The next pass finds A bare before it has seen B. So it must see B first.
func (ls *Leads) WouldStripYielded(others []backend.Sandbox) bool {
	current := ls.current().Sandbox
	return slices.ContainsFunc(ls.list, func(l Lead) bool {
		wasCovered := l.Sight == Enforced || l.Sight == Outdated || l.Sight == OldPrograms
		return l.Yielded && l.Progress == ToVisit && wasCovered && l.Sandbox.Cookie != current.Cookie && !lists(others, l.Sandbox)
	})
}

// Postpone ends a visit, which the pass makes again after all others.
func (ls *Leads) Postpone() {
	i := ls.currentIndex()
	postponed := ls.list[i]
	postponed.Progress = ToVisit
	postponed.Sight = Unseen
	ls.list = append(slices.Delete(ls.list, i, i+1), postponed)
}

// Defer ends a visit that would strip another sandbox. There are two ways in which
// that one can be missing from the others, so it is visited again:
//  1. It is still there. The backend keeps a single sandbox for each pod, and the
//     deferred lead counts as gone.
//  2. It has just gone. The deferred lead gets its visit after all.
func (ls *Leads) Defer(others []backend.Sandbox) {
	for i, l := range ls.list {
		if ls.atRisk(l, others) {
			ls.list[i].Progress = ToVisit
			ls.list[i].Sight = Unseen
		}
	}
	current := ls.current()
	current.Progress = Deferred
	current.Sight = Gone
}

// TakeBackFirstPlace is in place of [Leads.Defer] for a lead that has yielded. Where a
// backend keeps a single sandbox for each pod, this would happen otherwise:
//  1. Sandbox A is enforced, and lingers. The machine hears of B.
//  2. One lookup of B fails, so B goes behind A.
//  3. Every later pass sees A enforced, and leaves B bare for its sake.
func (ls *Leads) TakeBackFirstPlace() {
	i := ls.currentIndex()
	current := ls.list[i]
	ls.list = slices.Insert(slices.Delete(ls.list, i, i+1), 0, current)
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

// Served ends a visit that has seen every part in place. If an ADD waited for that, it
// returns its location.
func (ls *Leads) Served() (answered Location) {
	l := ls.current()
	l.Progress = Visited
	return l.endWait()
}

// endWait returns the lead's location if an ADD waited there, which it no longer does.
func (l *Lead) endWait() Location {
	if !l.Waiting {
		return Location{}
	}
	l.Waiting = false
	return l.Location
}

// Failed ends a visit, and the pass, with an error. The lead goes last in the next
// pass, so that a sandbox which keeps failing keeps no other from being looked
// after.
func (ls *Leads) Failed(gone bool) {
	i := ls.currentIndex()
	if i < 0 {
		return
	}
	ls.resumeDeferred()
	failed := ls.list[i]
	failed.Progress = Visited
	if i == 0 && ls.Several() && !slices.ContainsFunc(ls.list, func(l Lead) bool { return l.Yielded }) {
		failed.Yielded = true
	}
	if gone {
		failed.Sight = Gone
	}
	ls.list = append(slices.Delete(ls.list, i, i+1), failed)
}
