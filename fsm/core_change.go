package fsm

import (
	"fmt"
	"slices"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm/internal/callerr"
	"github.com/podenroll/podenroll/fsm/internal/podstate"
)

// This file has what attaches and detaches share. One that fails holds up only the parts that
// depend on it: the attempt goes on with the others, and fails at their end.

// hasNextChange reports whether the pod's stage has another attach or detach to make.
func (p *tracked) hasNextChange() (more bool) {
	if p.Attempt.Step() == (podstate.Step{Kind: podstate.Setup, Stage: podstate.Change}) {
		_, more = p.NextAttach()
	} else {
		_, more = p.NextDetach()
	}
	return more
}

// changed takes a change that has succeeded, and reports whether the stage is over, and all of
// its changes have.
func (c *Core) changed(p *tracked, part string) (allDone bool) {
	p.Work.Changed(part)
	if p.hasNextChange() {
		return false
	}
	if failures := p.Work.Failures(); len(failures) > 0 {
		c.failChanges(p, soonestRetried(failures))
		return false
	}
	return true
}

func (c *Core) changeFailed(p *tracked, failure *callerr.Failure) {
	p.Work.Failed(failure)
	if len(p.Evidence.Report().Named) > 0 {
		p.Plan.Failed(failure.Part())
	}
	stuck := p.backendCall != nil // it has timed out, and the pod gets no call until it returns
	switch {
	case stuck || failure.NotFound():
		c.failChanges(p, failure)
	case !p.hasNextChange():
		c.failChanges(p, soonestRetried(p.Work.Failures()))
	}
}

// failChanges ends the attempt with one of its failures, and tells of the others too.
func (c *Core) failChanges(p *tracked, decisive *callerr.Failure) {
	failures := p.Work.Failures()
	c.fail(p, decisive)
	for _, other := range failures {
		if other != decisive && p.state == Failed {
			c.report(p, other)
		}
	}
}

// soonestRetried returns the first failure that gets fast retries, or else the first.
func soonestRetried(failures []*callerr.Failure) *callerr.Failure {
	i := slices.IndexFunc(failures, func(f *callerr.Failure) bool { return !f.Permanent() })
	return failures[max(i, 0)]
}

// foundSurplus is for a wanted pod whose plan has just been seen in place in every sandbox, and
// which has a part that the plan does not. Only now can that go without a gap.
func (c *Core) foundSurplus(p *tracked, part string) {
	switch {
	case p.checking():
		c.run(partFaulty, firing{pod: p, why: reasonSurplus, part: part})
	case p.Attempt.HasPruned():
		c.failStillThere(p, part)
	default:
		if p.failsInItsPlan() {
			c.dataplaneRecovered(p) // that failure must not count against the pod while the old parts go
		}
		p.Attempt.GoTo(podstate.Prune)
	}
}

// pruned takes the detach of a surplus part. After the last, everything is looked at again.
func (c *Core) pruned(p *tracked, o *outcome) {
	if c.changed(p, o.op.Detaches()) {
		c.beginPass(p)
	}
}

func (c *Core) failStillThere(p *tracked, part string) {
	c.fail(p, c.failureOf(backend.DetachOp(part), fmt.Errorf("%v is still there right after it was removed", part)))
}
