package fsm

import (
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm/internal/callerr"
	"github.com/podenroll/podenroll/fsm/internal/podstate"
)

// failureOf returns nil for a nil error.
func (c *Core) failureOf(op backend.Op, err error) *callerr.Failure {
	return callerr.Classify(c.classify, op, err)
}

// fail ends an attempt or a check with an error.
func (c *Core) fail(p *tracked, failure *callerr.Failure) {
	if c.observing {
		c.observationFailed(p, failure)
		return
	}
	// Neither a write nor a surplus part that will not go says anything of the parts that a
	// wanted pod should have.
	inSetup := p.Wanted() && !isWrite(failure.Op) && p.Attempt.Step().Stage != podstate.Prune
	c.run(callFailed, firing{pod: p, failure: failure})
	if inSetup {
		c.doubtSandbox(p, failure)
	}
	c.report(p, failure)
	if inSetup && c.abandoned(p) {
		p.Presence.Delete()
		c.redirect(p)
	}
}

// doubtSandbox takes what a dataplane error shows about a wanted pod's sandbox, and so
// about its annotation.
func (c *Core) doubtSandbox(p *tracked, failure *callerr.Failure) {
	p.Evidence.Doubt()
	p.Leads.Failed(failure.NotFound())
	if failure.NotFound() && p.Leads.Lost() {
		p.Evidence.Lose()
		p.Trouble.SandboxLost(c.now)
	} else {
		p.Trouble.SandboxNotLost()
	}
	if p.Evidence.Faulty() {
		p.Claim.WithdrawBy(c.now)
	} else {
		p.Claim.CannotInspect(c.now, c.fastTime)
	}
}

// abandoned reports whether a pod that only Enroll has named has lost its sandbox
// for good. Nobody will report the deletion of such a pod.
func (c *Core) abandoned(p *tracked) bool {
	runtimeOnly := !p.Presence.EverListed() && c.synced
	return runtimeOnly && p.Evidence.Lost() && !p.Claimed() && p.Timing.Failures() > c.settings.Retry.Fast
}

// report counts a failure and tells of it, unless it has been told.
func (c *Core) report(p *tracked, failure *callerr.Failure) {
	c.counters.countFailure(failure)
	if failure.NotFound() && c.mayBeEnding(p) {
		return
	}
	c.noticeFailure(p.noticeLimiter(), failure, Notice{Pod: p.view(), Failures: p.Timing.Failures(), Since: p.Trouble.Since()})
}

// endingGrace is how long the API server gets to tell why a sandbox is gone.
const endingGrace = 15 * time.Second

// mayBeEnding reports whether the loss of a pod's sandbox may be its ordinary end:
//  1. The pod is deleted, or its containers exit.
//  2. The kubelet destroys its sandbox.
//  3. A check finds none.
//  4. Only now does the API show the pod as finished, or gone.
func (c *Core) mayBeEnding(p *tracked) bool {
	lostSince := p.Trouble.LostSince()
	return !lostSince.IsZero() && (p.Presence.Terminating() || c.now.Sub(lostSince) < endingGrace)
}

// recovered ends a pod's trouble, and tells of that if it has told of the trouble.
func (c *Core) recovered(p *tracked) {
	p.Trouble.End()
	if p.limiter != nil && p.limiter.Failing() {
		p.limiter.EndFailures()
		c.notice(Notice{Kind: NoticeRecovered, Pod: p.view()})
	}
}

// dataplaneRecovered is for a pod that is not Attached, and so may still have a
// withdrawal that fails.
func (c *Core) dataplaneRecovered(p *tracked) {
	if p.Trouble.Withdrawal() == nil {
		c.recovered(p)
	}
	p.Trouble.AttemptSucceeded()
}
