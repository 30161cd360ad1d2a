package oracle

import (
	"slices"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
)

// no-stale-claim: a wanted pod's annotation is withdrawn as soon as one repair fails,
// or once it could not be inspected for the fast retries' time, and not before.
// A withdrawal that does not come is found in deadlinePassed.

// claim is how far a pod's annotation can still be trusted. Its times may be never.
type claim struct {
	suspect      bool // a part was seen missing, or has been detached
	repairFailed bool // an attempt has failed since
	withdrawn    bool // since the last failed attempt

	// firstUninspectable is the first failure since the pod was Attached or seen
	// faulty. The earliest withdrawal counts from it.
	firstUninspectable time.Duration
	// uninspectableSince also starts over with each new sandbox. The latest withdrawal
	// counts from it.
	uninspectableSince time.Duration
	withdrawBy         time.Duration
}

// proven is for a pod that has become Attached.
func (c *claim) proven() {
	*c = claim{firstUninspectable: never, uninspectableSince: never, withdrawBy: never}
}

// intentChanged forgets all but that a part may be missing.
func (c *claim) intentChanged() {
	*c = claim{suspect: c.suspect, firstUninspectable: never, uninspectableSince: never, withdrawBy: never}
}

// foundFaulty is for an inspection that finds a part wrong. A repair comes first.
func (c *claim) foundFaulty() {
	c.suspect = true
	c.firstUninspectable = never
	c.cancelWithdrawal()
}

func (c *claim) cannotInspect(now time.Duration) {
	c.firstUninspectable = min(c.firstUninspectable, now)
}

// withdrawAfter sets the deadline for a pod that cannot be inspected.
func (c *claim) withdrawAfter(now, fastTime time.Duration) {
	c.uninspectableSince = min(c.uninspectableSince, now)
	c.withdrawBy = c.uninspectableSince + fastTime
}

func (c *claim) cancelWithdrawal() {
	c.uninspectableSince = never
	c.withdrawBy = never
}

// withdraw follows the start of a withdrawal. A pod that waits for a sandbox has no
// attempts to count its withdrawals by.
func (c *claim) withdraw(hasAttempts bool) {
	c.withdrawBy = never
	c.withdrawn = hasAttempts
}

func (c *claim) allowWithdrawal() { c.withdrawn = false }

func (c *claim) mayBeWithdrawn(now, fastTime time.Duration) bool {
	return c.repairFailed || c.firstUninspectable != never && now >= c.firstUninspectable+fastTime
}

// expectWithdrawal follows a wanted pod's failure in the backend.
func (o *Oracle) expectWithdrawal(p *pod, failed backend.Op) {
	p.claim.repairFailed = p.claim.suspect
	p.claim.allowWithdrawal()
	p.claim.cannotInspect(o.now)
	switch kind, _ := classify(failed); {
	case p.calls.backend != nil && p.calls.backend.Stubborn:
		p.claim.withdrawBy = never // the machine cannot look, and may know less than the oracle
	case kind == callAttach:
		p.claim.withdrawBy = o.now
	default:
		p.claim.withdrawAfter(o.now, o.waits.fastTime)
	}
}

func (o *Oracle) checkWithdrawalIsDue(c *Call) {
	switch claim := &c.pod.claim; {
	case claim.withdrawn:
		o.forbidden(c, BackoffHolds, "twice for one failed attempt")
	case !claim.mayBeWithdrawn(o.now, o.waits.fastTime):
		o.forbidden(c, NoStaleClaim, "for a wanted pod, before a repair had failed or the fast retries' time had passed")
	}
}

// checkWithdrawalsGoFirst is for an ordinary write. An annotate takes its writer with
// its last look, so this order is right:
//  1. Pod A's last look begins, and takes the only writer.
//  2. Pod B's withdrawal becomes due.
//  3. Pod A's annotate begins.
func (o *Oracle) checkWithdrawalsGoFirst(c *Call) {
	tookWriterAt := c.number
	if c.Op == fsm.OpAnnotate {
		tookWriterAt = c.pod.lastLook.number
	}
	for _, waiting := range o.backlog.withdrawals {
		_, withdraw := waiting.obligations()
		inBackoff := o.now < waiting.backoff.notBefore
		lateAt := waiting.turn.withdrawalLateAt
		if withdraw <= o.now && inBackoff && waiting.turn.lackedOnlyAWriter && lateAt != 0 && lateAt <= tookWriterAt {
			o.violated(waiting, NoStaleClaim, "its annotation is false, and a write for "+c.pod.Name+" goes first")
		}
	}
}

// checkNoStandIn checks, when the faults have stopped, that a sandbox which the API
// has left behind does not vouch for the pod while the one that it shows is gone.
func (o *Oracle) checkNoStandIn(p *pod) {
	shown := p.location.shown
	// The API lags the runtime, so no daemon can tell that an ADD's sandbox is the older.
	mayVouch := func(s *sandbox) bool {
		return slices.ContainsFunc(p.location.everAdded, s.SharesAnIP) || s.Number > shown.Number && s.marked || s.SharesAnIP(shown)
	}
	if !p.announcedIsMissing() || p.anySandbox(mayVouch) {
		return
	}
	// The faults may have stopped less than the fast retries' time ago.
	withdrawalIsDue := o.waits.fastTime <= o.config.Settings.Timeout
	if p.condition.ready || o.claims(p) && withdrawalIsDue {
		o.violated(p, NoStaleClaim, "the sandbox that the API shows is gone, and an older one stands in for it")
	}
}

// checkEndedPodsClaim is for a pod that has ended by the API, and still runs.
func (o *Oracle) checkEndedPodsClaim(p *pod) {
	if o.claims(p) && !p.anySandbox((*sandbox).enforced) {
		o.violated(p, NoStaleClaim, "it has finished, still runs, is not enforced, and keeps its annotation")
	}
}

// claims reports whether the pod has an annotation that the daemon answers for.
func (o *Oracle) claims(p *pod) bool { return p.Annotated() && !o.config.NoAnnotation }
