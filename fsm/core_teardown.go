package fsm

import (
	"github.com/podenroll/podenroll/fsm/internal/callerr"
	"github.com/podenroll/podenroll/fsm/internal/podstate"
	"github.com/podenroll/podenroll/fsm/internal/sched"
)

// beginTeardown starts an attempt for a pod that is Detaching.
func (c *Core) beginTeardown(p *tracked) {
	if !p.Evidence.MayHaveParts() && !p.Claimed() {
		c.fire(p, allPartsGone)
		return
	}
	p.Attempt.Begin(podstate.Teardown, c.now)
	if p.Ended() || p.Evidence.Sandbox().Cookie != 0 || p.Leads.Best().Empty() {
		p.Attempt.GoTo(podstate.Inspect)
		return
	}
	// Programs that a daemon's earlier code attached have no marker, and can be seen
	// only from the sandbox.
	p.Attempt.GoTo(podstate.Lookup)
}

func (c *Core) remainsFound(p *tracked, o *outcome) {
	p.Evidence.TurnTo(o.Sandbox)
	p.Attempt.GoTo(podstate.Inspect)
}

func (c *Core) remainsNotFound(p *tracked, failure *callerr.Failure) {
	if failure.NotFound() {
		p.Attempt.GoTo(podstate.Inspect) // its markers may have something
	} else {
		c.failOrSkip(p, failure)
	}
}

// failOrSkip fails an attempt, unless it is an uninstall's look at a pod of which
// nothing says that it was ever ours. One that cannot be entered would otherwise hold
// the uninstall up for ever.
func (c *Core) failOrSkip(p *tracked, failure *callerr.Failure) {
	if !c.uninstalling || p.Evidence.Owned() || p.Claimed() {
		c.fail(p, failure)
		return
	}
	p.Evidence.GiveUpSuspicion()
	c.notice(Notice{Kind: NoticeSkipped, Pod: p.view(), Op: failure.Op, Err: failure.Err, Failures: 1, Since: c.now})
	c.fire(p, allPartsGone)
}

func (c *Core) inspectedRemains(p *tracked, o *outcome) {
	report := &o.Report
	p.Leads.ForgetSights()
	p.Evidence.SawRemains(report)
	p.Work.Inspected()
	part, left := p.NextDetach()
	confirming := p.Attempt.Step().Stage == podstate.Confirm
	switch {
	case !left:
		if p.Presence.Orphan() && confirming {
			c.counters.pruned++
			c.notice(Notice{Kind: NoticePruned, Pod: p.view()})
		}
		c.fire(p, allPartsGone)
	case confirming:
		c.failStillThere(p, part)
	case p.Ended() && report.Running && !c.uninstalling:
		c.awaitSandboxEnd(p)
	default:
		p.Attempt.GoTo(podstate.Change)
	}
}

func (c *Core) detached(p *tracked, o *outcome) {
	if c.changed(p, o.op.Detaches()) {
		p.Attempt.GoTo(podstate.Confirm)
	}
}

// awaitSandboxEnd leaves a pod its programs while its processes may still be
// sending. That is so after a force delete, and in phase Failed, which the control
// plane also sets on pods that it merely cannot reach.
func (c *Core) awaitSandboxEnd(p *tracked) {
	p.Startup.HadItsTurn()
	p.Attempt.End()
	p.Attempt.SetLane(sched.Retry)
	p.Timing.SetDue(c.nextCheck(c.now, c.settings.Verify))
	c.dataplaneRecovered(p)
	p.Claim.CancelWithdrawal()
	if p.Evidence.Faulty() {
		p.Claim.WithdrawBy(c.now) // it will not be repaired
	}
}
