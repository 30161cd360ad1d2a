package fsm

import (
	"fmt"
	"strings"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm/internal/callerr"
	"github.com/podenroll/podenroll/fsm/internal/podstate"
	"github.com/podenroll/podenroll/fsm/internal/sched"
)

// A Core that only observes manages no pod, so each stays Unmanaged. Its one kind of attempt
// finds a sandbox and inspects it, and no table of steps leads from there to a change.

var errObserving = fmt.Errorf("the machine only observes, so %w", ErrNotWanted)

// worthObserving reports whether a machine that acts would look at the pod.
func (p *tracked) worthObserving() bool { return p.Wanted() || hasLeftovers(p) }

// settleObserved takes the place of the transitions that need no call.
func (c *Core) settleObserved(p *tracked) {
	if p.Wanted() {
		c.movePlans(p, (*podstate.Plan).Fulfil)
	} else {
		c.movePlans(p, (*podstate.Plan).End)
	}
	switch {
	case !p.Attempt.Idle():
	case !p.worthObserving():
		p.Timing.ClearDue()
		p.Startup.HadItsTurn()
	case p.Timing.DueAt().IsZero():
		p.Timing.SetDue(c.now)
	}
}

func (c *Core) beginObservation(p *tracked) {
	p.Attempt.Begin(podstate.Observe, c.now)
	if p.Ended() || p.Leads.Best().Empty() {
		p.Evidence.TurnTo(backend.Sandbox{})
		p.Attempt.GoTo(podstate.Inspect)
	} else {
		p.Attempt.GoTo(podstate.Lookup)
	}
}

func (c *Core) observedNoSandbox(p *tracked, failure *callerr.Failure) {
	if !failure.NotFound() {
		c.fail(p, failure)
		return
	}
	p.Attempt.Missed(failure, true)
	p.Evidence.TurnTo(backend.Sandbox{}) // its markers may lead to one
	p.Attempt.GoTo(podstate.Inspect)
}

func (c *Core) observed(p *tracked, o *outcome) {
	p.Evidence.SawRemains(&o.Report)
	if miss := p.Attempt.Miss(); miss != nil && p.Wanted() && !o.Report.Running {
		c.fail(p, miss)
		return
	}
	p.Attempt.End()
	p.Attempt.SetLane(sched.Retry)
	p.Startup.HadItsTurn()
	p.Timing.ForgetFailures()
	p.Timing.SetDue(c.nextCheck(c.now, c.settings.Verify))
	c.recovered(p)
	c.noticeWould(p)
}

func (c *Core) observationFailed(p *tracked, failure *callerr.Failure) {
	p.Attempt.End()
	p.Startup.HadItsTurn()
	p.Evidence.Doubt()
	p.Trouble.AttemptFailed(failure, c.now)
	if failure.NotFound() {
		p.Trouble.SandboxLost(c.now)
	} else {
		p.Trouble.SandboxNotLost()
	}
	c.scheduleRetry(p, failure)
	c.report(p, failure)
}

// would is [Status.Would].
func (c *Core) would(p *tracked) (ops []backend.Op) {
	evidence := &p.Evidence
	switch {
	case !c.observing || p.Halted() || !p.worthObserving():
		return nil
	case p.Wanted() && !evidence.Inspected(), !evidence.Inspected() && !evidence.Lost():
		return nil // it has no sandbox, or has had no look
	case p.Ended() && evidence.Inspected() && evidence.Owned():
		return nil // it would wait for the sandbox to go
	}
	ops = p.Changes()
	if p.Wanted() && p.Writable() && p.Claim.MayBeMissing() {
		ops = append(ops, OpAnnotate)
	}
	if !p.Wanted() && p.Claimed() {
		ops = append(ops, OpUnannotate)
	}
	return ops
}

// noticeWould tells of what would be done, unless that is what it told last.
func (c *Core) noticeWould(p *tracked) {
	var names []string
	for _, op := range c.would(p) {
		names = append(names, string(op))
	}
	text := strings.Join(names, ", ")
	if text != p.warned.would && text != "" {
		c.notice(Notice{Kind: NoticeWould, Pod: p.view(), Reason: text})
	}
	p.warned.would = text
}
