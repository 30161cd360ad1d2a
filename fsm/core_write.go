package fsm

import (
	"time"

	"github.com/podenroll/podenroll/fsm/internal/callerr"
	"github.com/podenroll/podenroll/fsm/internal/podstate"
	"github.com/podenroll/podenroll/internal/backoff"
)

// freshFor is how long an inspection vouches for a write. A driver takes the write
// at once, unless it has been stopped in between.
const freshFor = 100 * time.Millisecond

// beginWithWriterSlot starts a last look or a write, with the slot that the pod holds
// or with a free one.
func (c *Core) beginWithWriterSlot(p *tracked, kind podstate.Kind) {
	if !p.Attempt.HoldsWriterSlot() {
		c.writers.Take()
	}
	p.Attempt.Begin(kind, c.now)
}

// callWrite gives a pod its turn at the API server, or uses the turn. It fills in the call,
// unless that takes no write just now.
func (c *Core) callWrite(p *tracked, call *Call) {
	defer c.schedule(p)
	justSeen := p.Attempt.HoldsWriterSlot() && c.now.Sub(p.Attempt.Began()) <= freshFor
	if p.state == Attached && !justSeen {
		c.beginWithWriterSlot(p, podstate.LastLook)
		c.beginPass(p)
		return
	}
	c.beginWithWriterSlot(p, podstate.Write)
	op, needed := OpUnannotate, p.Claimed()
	if p.state == Attached {
		op, needed = OpAnnotate, p.Claim.MayBeMissing()
	}
	switch {
	case !needed:
		p.Attempt.End()
	case p.writeCall != nil: // an earlier write is stuck
		c.writeEnded(p, c.failureOf(op, c.timeoutError()))
	default:
		c.recordVersion(p)
		call.Op = op
		p.tellAsTold(&call.Pod)
		c.launch(p, call)
	}
}

// learnFromWrite takes what a write's result says about the API object, whether or not
// the attempt that it belonged to still stands.
func (c *Core) learnFromWrite(call *inflightCall, r *Result, failure *callerr.Failure) {
	p := call.pod
	switch {
	case failure == nil && !r.Aborted:
		p.learnFromGoodWrite(call, r.Version)
	case failure != nil && failure.PodGone() && p.Presence.Objectless():
		// The host knows that, and the pod runs all the same.
	case failure != nil && failure.PodGone():
		wasAbsent := p.Absent()
		p.Claim.WriteFoundNoObject()
		if !wasAbsent {
			c.redirect(p)
		}
	default:
		p.Claim.WriteFailed(call.op == OpAnnotate)
		if failure != nil && failure.After > 0 {
			p.Claim.HoldWrites(c.now.Add(failure.After))
		}
	}
}

func (p *tracked) learnFromGoodWrite(call *inflightCall, version uint64) {
	if version != 0 && version < call.version {
		p.Claim.RewindVersion(0)
	}
	p.Claim.WriteSucceeded()
	// Without versions, an event that came during the write may be the newer:
	//  1. The write sets the annotation.
	//  2. Someone removes it, and that event arrives.
	//  3. The write's result arrives.
	if version != 0 || !call.undone {
		p.Claim.Observe(call.op == OpAnnotate, version)
	}
}

// writeEnded ends a pod's turn at the API server. The failure is nil for a success.
func (c *Core) writeEnded(p *tracked, failure *callerr.Failure) {
	p.Attempt.End()
	switch {
	case !p.writeIsNext():
		c.withdrawalEnded(p, failure)
	case failure != nil:
		c.fail(p, failure)
	default:
		// Also if a newer event says otherwise: that is drift, and gets its backoff.
		c.fire(p, written)
	}
}

// writeIsNext reports whether a write is the pod's next step in the lifecycle, and not
// a withdrawal on the side.
func (p *tracked) writeIsNext() bool { return p.state == Attached || p.state == Detached }

// withdrawalEnded ends the removal of a false claim. The pod's state and error stay. Its
// next failed attempt makes a withdrawal due again.
func (c *Core) withdrawalEnded(p *tracked, failure *callerr.Failure) {
	p.Claim.CancelWithdrawal()
	p.Trouble.WithdrawalEnded(failure, c.now)
	if p.Wanted() && !p.Located() {
		// It makes no attempts, so it needs a schedule of its own.
		wait := c.settings.Retry.Period
		if failure != nil {
			wait = p.Timing.Fail(c.settings.Retry, backoff.Failure{Permanent: failure.Permanent()}, c.draw())
		} else if p.Trouble.Failure() == nil {
			c.recovered(p)
		}
		p.Claim.WithdrawBy(c.now.Add(wait))
	}
	if failure != nil {
		c.report(p, failure)
	}
}
