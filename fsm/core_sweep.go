package fsm

import (
	"github.com/podenroll/podenroll/fsm/internal/callerr"
	"github.com/podenroll/podenroll/fsm/internal/podstate"
)

// A step on the host outlives its sandbox, and would apply to whoever gets the IP next. A new
// sandbox's attach clears it away, and so does a teardown. For a wanted pod that gets neither:
//  1. An attempt finds no sandbox, and fails.
//  2. Its retry finds none either, and asks the markers.
//  3. If no marked sandbox exists, it detaches the steps, and then fails as the first did.
//
// Only a daemon that has inspected the pod does so. One that cannot see into sandboxes would
// take every pod's for gone.

// mayNeedSweep is for a pass that has found no sandbox.
func (p *tracked) mayNeedSweep() bool {
	return p.Evidence.Lost() && p.Evidence.MayHaveSteps() && p.Attempt.Step().Kind == podstate.Setup
}

// beginSweep takes what the markers say, and reports whether there is a step to detach.
func (p *tracked) beginSweep(o *outcome) bool {
	if !p.Leads.Lost() || p.Leads.HasNext() || p.state != Attaching || !p.mayNeedSweep() || o.Report.Running {
		return false
	}
	p.Evidence.SawOnlyRemains(&o.Report)
	p.Work.Inspected()
	if !p.hasNextChange() {
		return false
	}
	p.Attempt.GoTo(podstate.Sweep)
	return true
}

func (c *Core) swept(p *tracked, o *outcome) {
	p.Work.Changed(o.op.Detaches())
	if !p.hasNextChange() {
		c.failForWantOfSandbox(p)
	}
}

// sweepFailed only tells of the failure. The pod's trouble is that it has no sandbox.
func (c *Core) sweepFailed(p *tracked, failure *callerr.Failure) {
	p.Work.Failed(failure)
	p.Plan.Failed(failure.Part())
	c.report(p, failure)
	if stuck := p.backendCall != nil; stuck || !p.hasNextChange() {
		c.failForWantOfSandbox(p)
	}
}
