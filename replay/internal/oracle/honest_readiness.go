package oracle

import (
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/replay/internal/cluster"
)

// honest-readiness: Status.Protected rests on an inspection, and so does the
// readiness condition that a host keeps by it.

// condition is a pod's readiness condition. It outlives a daemon.
type condition struct {
	ready bool
	// unharmed tells that the pod has been intact since it was last called protected.
	unharmed bool
	// plan names the last that any daemon was given for the pod.
	plan string
}

// noteSteps takes a step's word that it is missing. One that goes by its memory says so after
// each start, whatever is there.
func (c *condition) noteSteps(report *backend.Report) {
	for _, part := range report.Named {
		if !part.Surplus && part.Condition == backend.Missing && !builtIn.has(part.Name) {
			c.unharmed = false
		}
	}
}

// evidence is what the daemon has seen of a pod's sandbox.
type evidence struct {
	cookie        uint64 // of the sandbox that it last found
	inspected     bool   // it has inspected that one
	sawProtected  bool   // since the sandbox was last found to be gone
	touchedKernel bool   // something of ours has been there, or an attach was tried

	lost          bool          // the sandbox was found to be gone
	lostInspected bool          // and this daemon had inspected it
	lostSince     time.Duration // every failure since then has said so; or never
	// unmarkedMisses counts the failed lookups in a row while no sandbox had a marker.
	unmarkedMisses int

	// Since the pod was last Attached, news tells that the daemon has been told of a
	// further sandbox, and failed that a backend call has failed.
	news, failed bool
}

// isAnother reports whether a cookie is of another sandbox than the last one found.
func (e *evidence) isAnother(cookie uint64) bool { return e.cookie != 0 && e.cookie != cookie }

func (e *evidence) newSandbox() {
	e.inspected = false
	e.lostInspected = false
}

func (e *evidence) inspect(cookie uint64, protected bool) {
	e.cookie = cookie
	e.inspected = true
	e.lost = false
	e.lostInspected = false
	if protected {
		e.sawProtected = true
	}
}

// miss is for a failure that shows one sandbox to be gone.
func (e *evidence) miss(now time.Duration) {
	e.lost = true
	e.lostSince = min(e.lostSince, now)
}

// loseAll is for one that shows every known sandbox to be gone.
func (e *evidence) loseAll() {
	e.sawProtected = false
	if e.inspected {
		e.lostInspected = true
	}
}

// noteFailedLook follows a wanted pod's failure in the backend.
func (o *Oracle) noteFailedLook(p *pod, t *fsm.Transition) {
	mayHaveMarker := p.anySandbox(func(s *sandbox) bool { return s.attachTried })
	if t.Op == backend.OpResolve && p.calls.backend == nil && !mayHaveMarker {
		p.evidence.unmarkedMisses++
	} else {
		p.evidence.unmarkedMisses = 0
	}
	if !notFound(t.Err) {
		p.evidence.failed = true
		p.evidence.lostSince = never
		return
	}
	p.evidence.miss(o.now)
	// With several ways to look, an attach that fails does not show all to be lost.
	if t.Op == backend.OpResolve || !p.mayHaveSeveralLeads() {
		p.evidence.loseAll()
	}
}

// intact reports whether the pod has one sandbox, in which a daemon can see all parts.
func (p *pod) intact() bool {
	return len(p.living) == 1 && p.plans.of(p.condition.plan).covers(&p.Truth) && len(p.plan.lost) == 0 && !p.Truth.ControlOpaque
}

// announcedIsMissing reports whether the API has moved to a sandbox that does not
// exist, and no ADD has named one that does.
func (p *pod) announcedIsMissing() bool {
	return p.location.announced && !p.anySandbox(func(s *sandbox) bool { return s.added || s.Sandbox == p.location.shown })
}

// Ready returns a readiness condition that follows the pod's status.
func (o *Oracle) Ready(of *cluster.Pod) bool { return o.pod(of).condition.ready }

// followCondition sets the condition as a host would, and judges the status behind it.
func (o *Oracle) followCondition(p *pod) {
	if p.intent.halted() || p.intent.untold() {
		return
	}
	if !p.intent.wanted() {
		p.condition.ready = false
		return
	}
	status := o.status(p)
	if status.Protected {
		o.checkProtectedWasSeen(p)
	}
	wasReady := p.condition.ready
	p.condition.ready = status.Protected || wasReady && status.Presumed
	switch {
	case p.condition.ready && status.State == fsm.Failed:
		o.checkMayStayReady(p)
	case wasReady && !p.condition.ready:
		o.checkMayTurnUnready(p)
	}
	if status.Protected && p.intact() {
		p.condition.unharmed = true
	}
}

func (o *Oracle) checkProtectedWasSeen(p *pod) {
	if why := p.whyUnprotected(); why != "" {
		o.violated(p, HonestReadiness, "it is called protected, but "+why)
	}
}

// whyUnprotected returns what the daemon has seen that forbids it to call the pod
// protected, or "".
func (p *pod) whyUnprotected() string {
	for _, s := range p.living {
		switch {
		case s.finding == findingNone && p.toldOf(s):
			return "a sandbox that it was told of has had no inspection"
		case s.seenIncomplete() && p.answersFor(s):
			return "the last inspection found a part missing"
		}
	}
	if p.evidence.sawProtected || p.HasLingered && p.anySandbox((*sandbox).seenProtected) {
		return ""
	}
	return "no inspection has shown that since its sandbox was found to be gone"
}

// checkMayStayReady is for a pod that is Failed.
func (o *Oracle) checkMayStayReady(p *pod) {
	var why string
	switch {
	case p.anySandbox(func(s *sandbox) bool { return p.answersFor(s) && s.finding == findingNoHooks }):
		why = "a program is missing, and the repair has failed"
	case p.plan.needed != "":
		why = p.plan.needed + " was declared lost, and cannot be set up again"
	case p.Truth.Clean && o.listing.ended && !p.evidence.touchedKernel:
		why = "its attempt has failed, and it has no marker"
	case p.evidence.unmarkedMisses > 1 && !p.evidence.inspected:
		why = "its lookups fail, and the sandbox that has its marker is gone"
	case p.evidence.lostInspected:
		why = "the sandbox that was inspected is gone"
	default:
		return
	}
	o.violated(p, HonestReadiness, "its condition stays true, but "+why)
}

func (o *Oracle) checkMayTurnUnready(p *pod) {
	switch {
	case !p.condition.unharmed, o.listing.failed:
	case p.evidence.news && p.evidence.failed:
		// For all that the daemon knows, the pod runs in a sandbox that it cannot see.
	case p.announcedIsMissing():
	case !o.config.RuntimeWorld && !p.location.known():
		// The API shows no IP, and the backend need not tell where its marker is.
	default:
		o.violated(p, HonestReadiness, "its condition turns false, though it has had all its parts throughout")
	}
}

// checkIsReady is for a pod that has converged.
func (o *Oracle) checkIsReady(p *pod) {
	if !p.condition.ready {
		o.violated(p, HonestReadiness, "it is enforced, and its condition is not true")
	}
}
