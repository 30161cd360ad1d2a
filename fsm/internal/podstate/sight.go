package podstate

import (
	"slices"

	"github.com/podenroll/podenroll/backend"
)

// Sight is what the last look at a lead showed. Only a lookup or an inspection
// sets it, never a change of our own.
type Sight uint8

const (
	// Unseen means that there has been no look.
	Unseen Sight = iota
	// Gone means that there is no such sandbox.
	Gone
	// Bare means that a part is missing.
	Bare
	// OldPrograms means that only the control state is missing, and that an
	// earlier daemon's programs see all traffic. They read that daemon's state.
	OldPrograms
	// Outdated means that no part is missing, and not all are current.
	Outdated
	// Enforced means that every part is current.
	Enforced
)

func sightOf(report *backend.Report) Sight {
	switch {
	case report.Enforced():
		return Enforced
	case report.Protected():
		return Outdated
	case onlyOldProgramsRun(report):
		return OldPrograms
	}
	return Bare
}

// onlyOldProgramsRun reports whether no part but the control state is missing, and one of the
// others is outdated.
func onlyOldProgramsRun(report *backend.Report) (outdated bool) {
	var room [3]backend.PartReport
	for _, part := range partsOf(report, &room) {
		if part.Surplus || part.Name == backend.Control.String() {
			continue
		}
		if part.Condition == backend.Missing {
			return false
		}
		outdated = outdated || part.Condition == backend.Outdated
	}
	return outdated
}

// Any reports whether some lead has that sight.
func (ls *Leads) Any(sight Sight) bool {
	return slices.ContainsFunc(ls.list, func(l Lead) bool { return l.Sight == sight })
}

// Lost reports whether the pod's sandbox is known not to be there: no lead finds
// one, or the one that the API has announced is missing and no ADD explains it. An
// older sandbox that lingers is then no evidence for the pod.
func (ls *Leads) Lost() bool {
	anyLeft, addedLeft, announcedGone := false, false, false
	for i := range ls.list {
		l := &ls.list[i]
		anyLeft = anyLeft || l.Sight != Gone
		addedLeft = addedLeft || l.Sight != Gone && l.Added
		announcedGone = announcedGone || l.Sight == Gone && l.Announced
	}
	return !anyLeft || announcedGone && !addedLeft
}

// Protected reports whether the pod has a sandbox, and no part was missing in any.
func (ls *Leads) Protected() bool { return ls.OldProgramsRun() && !ls.Any(OldPrograms) }

// OldProgramsRun reports whether the pod has a sandbox, and programs of ours, of
// some age, were seen to cover each.
func (ls *Leads) OldProgramsRun() bool { return !ls.Lost() && !ls.Any(Unseen) && !ls.Any(Bare) }

// ForgetSights is for a teardown, after which no earlier look counts.
func (ls *Leads) ForgetSights() {
	ls.dropMarked(func(Lead) bool { return true })
	for i := range ls.list {
		ls.list[i].Sight = Unseen
	}
	ls.markersKnown = false
}
