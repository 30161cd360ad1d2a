package podstate

import (
	"slices"
	"time"

	"github.com/podenroll/podenroll/backend"
)

// Evidence is what lookups and inspections have shown of a pod as a whole. An attach
// or a detach of our own never counts as a finding.
type Evidence struct {
	// sandbox is the one that was last found or visited, or zero.
	sandbox backend.Sandbox
	// report is the last inspection. It counts only while inspected is set.
	report backend.Report
	// inspected tells that report is of a running sandbox, and that no newer one has
	// been told of since.
	inspected bool
	// lost tells that the last look found no sandbox. The verdict is then not enforced.
	lost    bool
	verdict verdict

	// witnessed tells that no earlier daemon can know the pod better than this one: it,
	// or a sandbox of it, is newer than this daemon, or has been inspected by it.
	witnessed bool
	// owned tells that the kernel may hold something of ours, and suspected that an
	// uninstall has yet to look for programs without a marker.
	owned, suspected bool
	// exposedSince is since when the pod is wanted, has a sandbox and is not enforced.
	exposedSince time.Time
	// foundBare is the cookie of the last sandbox whose first inspection found no program
	// of ours. No decision rests on it.
	foundBare uint64
}

type verdict uint8

const (
	unconfirmed verdict = iota // nothing is known, or the last look failed
	enforced                   // the last look saw every part
	faulty                     // a part is missing or outdated, or is being changed
)

// Sandbox returns the sandbox that calls are about.
func (e *Evidence) Sandbox() backend.Sandbox { return e.sandbox }

// Report returns the last inspection, which may be of a sandbox that is gone. It is for
// reading.
func (e *Evidence) Report() *backend.Report { return &e.report }

// Inspected reports whether the newest sandbox that was told of has been inspected.
func (e *Evidence) Inspected() bool { return e.inspected }

// Lost reports whether the last look found no sandbox.
func (e *Evidence) Lost() bool { return e.lost }

// Enforced reports whether the last look saw every part.
func (e *Evidence) Enforced() bool { return e.verdict == enforced }

// Faulty reports whether a part is known to be missing or outdated.
func (e *Evidence) Faulty() bool { return e.verdict == faulty }

// Witnessed reports whether no earlier daemon can know the pod better than this one.
func (e *Evidence) Witnessed() bool { return e.witnessed }

// Owned reports whether the kernel may hold something of ours.
func (e *Evidence) Owned() bool { return e.owned }

// MayHaveParts reports whether a teardown has anything to look for.
func (e *Evidence) MayHaveParts() bool { return e.owned || e.suspected }

// TurnTo makes calls go to a sandbox.
func (e *Evidence) TurnTo(sandbox backend.Sandbox) { e.sandbox = sandbox }

// Witness notes that the pod, or a sandbox of it, is newer than this daemon.
func (e *Evidence) Witness() { e.witnessed = true }

// SawMarker notes that the kernel holds something of ours.
func (e *Evidence) SawMarker() { e.owned = true }

// Recall takes the inspection of a wanted pod that names no sandbox. If the marked one
// is gone or lacks a part, what an earlier daemon saw there no longer counts.
func (e *Evidence) Recall(report *backend.Report) {
	if report.Owned() {
		e.SawMarker()
	}
	if !report.Running || couldEnter(report) && sightOf(report) == Bare {
		e.Witness()
	}
}

// couldEnter reports whether an inspection by markers has looked into a sandbox. If not,
// its parts are unknown, though they read as missing.
func couldEnter(report *backend.Report) bool { return len(report.Others) > 0 }

// Suspect has a teardown look into the pod's sandbox, whatever is known of it.
func (e *Evidence) Suspect() { e.suspected = true }

// GiveUpSuspicion is for a sandbox that cannot be looked into.
func (e *Evidence) GiveUpSuspicion() { e.suspected = false }

// SawSandbox takes the inspection of one running sandbox of a wanted pod. Only the
// end of the pass shows the pod enforced: see [Evidence.Verify].
func (e *Evidence) SawSandbox(report *backend.Report) {
	e.note(report)
	e.witnessed = true
	if !report.Enforced() {
		e.verdict = faulty
	}
}

// SawFirst comes before SawSandbox for a lead's first inspection.
func (e *Evidence) SawFirst(report *backend.Report) {
	if neverSetUp(report) {
		e.foundBare = e.sandbox.Cookie
	}
}

// FoundBare reports whether the sandbox had no program of ours at first.
func (e *Evidence) FoundBare() bool { return e.inspected && e.foundBare == e.sandbox.Cookie }

// neverSetUp reports whether a sandbox lacks a part, and shows no sign of an earlier
// attempt. What a dead sandbox of the pod has left is no such sign.
func neverSetUp(report *backend.Report) bool {
	if len(report.Named) > 0 {
		inPlace := func(part backend.PartReport) bool {
			return part.Owned && (part.Surplus || part.Condition != backend.Missing)
		}
		return !report.Protected() && !slices.ContainsFunc(report.Named, inPlace)
	}
	xdp, tc := report.Parts[backend.XDP], report.Parts[backend.TC]
	if xdp.Condition != backend.Missing && tc.Condition != backend.Missing {
		return !report.Protected() && !report.Owned() // a daemon with no programs
	}
	runs := func(hook backend.Finding) bool { return hook.Owned && hook.Condition != backend.Missing }
	return !runs(xdp) && !runs(tc)
}

// SawRemains takes an inspection in a teardown, which is about all sandboxes.
func (e *Evidence) SawRemains(report *backend.Report) {
	e.note(report)
	e.suspected = false
	switch {
	case report.Enforced():
		e.verdict = enforced
	case report.Running:
		e.verdict = faulty
	default:
		e.verdict = unconfirmed
	}
}

// MayHaveSteps reports whether this daemon has seen the pod with steps to set up, and has not since
// seen them all gone.
func (e *Evidence) MayHaveSteps() bool {
	return slices.ContainsFunc(e.report.Named, func(part backend.PartReport) bool { return part.Step && (part.Owned || e.report.Running) })
}

// SawOnlyRemains takes the markers' word that no sandbox of a lost pod exists.
func (e *Evidence) SawOnlyRemains(report *backend.Report) { e.report = *report }

func (e *Evidence) note(report *backend.Report) {
	e.report = *report
	e.inspected = report.Running
	e.lost = !report.Running
	e.owned = report.Owned()
}

// Verify is for when every part has been seen in every sandbox.
func (e *Evidence) Verify() { e.verdict = enforced }

// BeginChange comes before an attach or a detach.
func (e *Evidence) BeginChange() {
	e.owned = true
	e.verdict = faulty
}

// Doubt ends the knowledge that the pod is enforced. That it is faulty stays known.
func (e *Evidence) Doubt() {
	if e.verdict == enforced {
		e.verdict = unconfirmed
	}
}

// Lose is for when no lead finds a sandbox.
func (e *Evidence) Lose() {
	e.Doubt()
	e.lost = true
}

// Outdate is for news of another sandbox, of which nothing is known.
func (e *Evidence) Outdate() {
	e.inspected = false
	e.lost = false
	e.verdict = unconfirmed
}

// Expose notes that a wanted pod's sandbox carries packets now, unless it is enforced.
func (e *Evidence) Expose(now time.Time) {
	if !e.Enforced() {
		e.exposedSince = earliest(e.exposedSince, now)
	}
}

// ExposedSince returns when the pod was first exposed, or zero.
func (e *Evidence) ExposedSince() time.Time { return e.exposedSince }

// EndExposure is for a pod that is enforced, or no longer wanted.
func (e *Evidence) EndExposure() { e.exposedSince = time.Time{} }
