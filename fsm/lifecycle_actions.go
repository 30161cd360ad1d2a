package fsm

import (
	"github.com/podenroll/podenroll/fsm/internal/podstate"
	"github.com/podenroll/podenroll/fsm/internal/sched"
)

// action is what always comes with entering or leaving a state. It fires no cause.
type action func(c *Core, p *tracked, f *firing)

// onEntry has each state's action. One with causes is only for those. A pod that is
// restarted has had its action in Core.restart, which also serves one that stays in
// its state.
var onEntry = []struct {
	state  State
	by     []cause
	action action
}{
	{Pending, []cause{partFaulty}, enterRepair},
	{Pending, []cause{settling}, enterRepairOfAnnotation},
	{Pending, []cause{retryDue}, enterRetry},
	{Attaching, nil, enterAttaching},
	{Attached, nil, enterAttached},
	{Annotated, nil, enterAnnotated},
	{Failed, nil, enterFailed},
	{Detaching, []cause{settling}, enterCleanUp},
	{Detaching, []cause{retryDue}, enterRetry},
	{Detached, nil, enterDetached},
	{Unmanaged, nil, enterUnmanaged},
}

func enterRepair(c *Core, p *tracked, f *firing) {
	p.Attempt.End()
	p.Attempt.SetLane(sched.Check)
	p.Evidence.Expose(c.now)
	c.scheduleRepair(p)
	c.counters.repairs++
	c.noticeDrift(p, f.why.text(f.part))
}

func enterRepairOfAnnotation(c *Core, p *tracked, f *firing) {
	f.why = reasonAnnotationLost
	enterRepair(c, p, f)
}

func enterRetry(_ *Core, _ *tracked, f *firing) { f.why = reasonRetry }

func enterAttaching(_ *Core, _ *tracked, f *firing) { f.why = reasonAttempt }

func enterAttached(c *Core, p *tracked, f *firing) {
	f.why = reasonVerified
	p.Startup.HadItsTurn()
	p.Attempt.End()
	c.movePlans(p, (*podstate.Plan).Fulfil)
	p.Timing.Settle(c.now)
	c.scheduleCheck(p)
	if exposed := p.Evidence.ExposedSince(); !exposed.IsZero() {
		c.counters.enforcement.add(c.now.Sub(exposed))
		p.Evidence.EndExposure()
	}
	if failure := p.Trouble.Failure(); failure != nil && (failure.Op != OpAnnotate || p.atGoal()) {
		c.recovered(p)
	}
	// If nobody is ahead, it is the pod's turn now, and the inspection that has just
	// ended is its last look.
	if p.Claim.MayBeMissing() && c.due(c.writeAt(p)) && c.writers.Vacant() {
		c.beginWithWriterSlot(p, podstate.Write)
	}
}

func enterAnnotated(c *Core, p *tracked, f *firing) {
	f.why = reasonAnnotated
	p.Timing.Settle(c.now)
	c.recovered(p)
}

// leaveEnforced is for Attached and Annotated, while the pod is still in that state.
func leaveEnforced(c *Core, p *tracked, _ *firing) {
	if p.atGoal() {
		p.Timing.ForgetFailuresIfSteady(c.now, c.settings.Retry.Period)
	}
}

func enterFailed(c *Core, p *tracked, f *firing) {
	f.why = reasonError
	p.Startup.HadItsTurn()
	p.Attempt.End()
	p.Trouble.AttemptFailed(f.failure, c.now)
	c.scheduleRetry(p, f.failure)
}

// enterCleanUp is for an unwanted pod that turns out to have something of ours.
func enterCleanUp(c *Core, p *tracked, f *firing) {
	p.Attempt.SetLane(sched.Backlog)
	if p.Evidence.MayHaveParts() {
		f.why = c.purpose(p)
		p.Timing.SetDue(c.now)
		return
	}
	// Someone else may keep setting the annotation.
	f.why = reasonAnnotationFound
	p.Timing.ForgetFailuresIfSteady(c.now, c.settings.Retry.Period)
	c.scheduleRepair(p)
}

func enterDetached(c *Core, p *tracked, f *firing) {
	f.why = reasonRemoved
	p.Startup.HadItsTurn()
	p.Attempt.End()
	c.movePlans(p, (*podstate.Plan).End)
	p.Evidence.Doubt()
	p.Claim.CancelWithdrawal() // the write that comes next removes the annotation
}

func enterUnmanaged(c *Core, p *tracked, f *firing) {
	f.why = reasonReleased
	p.Timing.ClearDue()
	p.Timing.Settle(c.now)
	c.recovered(p)
}
