package fsm

import (
	"time"

	"github.com/podenroll/podenroll/fsm/internal/callerr"
	"github.com/podenroll/podenroll/fsm/internal/podstate"
	"github.com/podenroll/podenroll/fsm/internal/sched"
	"github.com/podenroll/podenroll/internal/backoff"
)

// This file decides when a pod's next retry, repair or check is due.

func (c *Core) scheduleRetry(p *tracked, failure *callerr.Failure) {
	policy := c.settings.Retry
	asked := failure.After
	if isWrite(failure.Op) {
		// The rest of a long retry-after holds back the write alone, and the pod's
		// dataplane is looked after meanwhile.
		asked = min(asked, policy.Period)
	}
	wait := p.Timing.Fail(policy, backoff.Failure{Permanent: failure.Permanent(), RetryAfter: asked}, c.draw())
	p.Timing.SetDue(c.now.Add(wait))

	if p.Leads.Waiting() && p.Timing.Failures() <= policy.Fast {
		p.Attempt.SetLane(sched.Check) // a CNI plugin waits, if not for much longer
	} else {
		p.Attempt.SetLane(sched.Retry)
	}
}

// scheduleRepair makes a repair due at once, unless the pod has only just been put right.
func (c *Core) scheduleRepair(p *tracked) {
	policy := c.settings.Retry
	var wait time.Duration
	if p.Timing.SettledWithin(c.now, policy.Period) { // a second controller may be undoing our work
		wait = p.Timing.Fail(policy, backoff.Failure{}, c.draw())
	}
	p.Timing.SetDue(c.now.Add(wait))
}

// scheduleCheck sets the time and the deadline of the next check of a pod that has
// just been seen enforced. Both count from the start of that inspection, so that
// its own length does not stretch the interval.
func (c *Core) scheduleCheck(p *tracked) {
	policy, seen := c.settings.Retry, p.Attempt.FirstSeen()
	interval := podstate.Interval(p.Evidence.Report(), c.settings.Verify)
	at := c.nextCheck(seen, interval)
	if c.due(at) {
		at = c.now.Add(min(policy.Initial, interval))
	}
	if misses := p.Leads.FewestMisses(); misses > 0 {
		// An ADD waits for its sandbox to show, though another is enforced.
		at = earliest(at, c.now.Add(policy.Wait(misses)))
	}
	p.Timing.SetCheck(at, seen.Add(interval))
	if p.Timing.Hinted() {
		c.bringCheckForward(p, c.now.Add(hintPause))
	}
	p.Attempt.SetLane(sched.Check)
}

// nextCheck returns the time of the check that follows one at the given time, within verify.
//
// A check on its own costs four times as much as one among many. So the jitter is
// not spent on spreading them: it buys the slack for all pods to be checked in
// one round, which a pod joins early the first time. If calls are too slow for a
// round to fit in that slack, each check begins as early as it needs to.
func (c *Core) nextCheck(last time.Time, verify time.Duration) time.Time {
	slack := time.Duration(float64(verify) * c.settings.Retry.Jitter / 2)
	if slack == 0 && c.census.managed > c.settings.Workers {
		slack = verify / 20 // checks may have to wait for a worker
	}
	round := verify - slack
	if lead := c.workers.CheckLead(c.census.checked, round/2); slack == 0 || lead > slack/2 {
		return last.Add(round - lead)
	}
	return last.Add(round - last.Sub(c.epoch)%round)
}

// checkIsLate reports whether a check has missed its deadline, by more than the
// hundredth of the interval that a real timer is allowed.
func (c *Core) checkIsLate(p *tracked) bool {
	deadline := p.Timing.CheckBy()
	return p.checking() && !deadline.IsZero() && c.now.Sub(deadline) > c.settings.Verify/100
}
