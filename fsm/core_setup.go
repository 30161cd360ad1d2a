package fsm

import (
	"errors"
	"fmt"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm/internal/callerr"
	"github.com/podenroll/podenroll/fsm/internal/podstate"
	"github.com/podenroll/podenroll/fsm/internal/sched"
)

// An attempt or a check of a wanted pod is one pass through its leads. Each visit
// finds a sandbox, inspects it, and unless this is a check gives it what it lacks.

// beginSetup starts an attempt or a check for a wanted pod.
func (c *Core) beginSetup(p *tracked) {
	if p.checking() {
		p.Attempt.Begin(podstate.Check, c.now)
	} else {
		p.Attempt.Begin(podstate.Setup, c.now)
	}
	c.beginPass(p)
	if !p.Located() {
		p.Claim.CannotInspect(c.now, c.fastTime)
	}
}

func (c *Core) beginPass(p *tracked) {
	p.Leads.BeginPass()
	p.Timing.BeginPass()
	if p.Located() {
		p.Evidence.Expose(c.now)
	}
	if c.restsOnMarker(p) {
		p.Attempt.GoTo(podstate.Recall) // to see whether that sandbox exists
		return
	}
	c.visitNext(p, false)
}

// restsOnMarker reports whether a pod's lookups fail, and only a marker keeps it
// presumed to be protected.
func (c *Core) restsOnMarker(p *tracked) bool {
	failure := p.Trouble.Failure()
	lookupFailed := failure != nil && failure.Op == backend.OpResolve
	return p.Located() && lookupFailed && !p.Evidence.Witnessed() && c.mayBeMarked(p)
}

// mayBeMarked reports whether a marker may lead to a sandbox of the pod.
func (c *Core) mayBeMarked(p *tracked) bool { return p.Evidence.Owned() || !c.listing.done }

// visitNext turns to the next lead, or ends the pass. JustSeen tells that the last
// call saw a sandbox enforced.
func (c *Core) visitNext(p *tracked, justSeen bool) {
	if !p.Leads.HasNext() {
		c.endPass(p, justSeen)
		return
	}
	p.Leads.VisitNext()
	// A last look saves the lookup, unless there are sandboxes to tell apart.
	lastLook := p.Attempt.Step().Kind == podstate.LastLook
	if p.Leads.Current().Location.Empty() || lastLook && !p.Leads.Several() {
		p.inspectCurrentLead()
	} else {
		p.Attempt.GoTo(podstate.Lookup)
	}
}

func (p *tracked) inspectCurrentLead() {
	p.Evidence.TurnTo(p.Leads.Current().Sandbox)
	p.Attempt.GoTo(podstate.Inspect)
}

func (c *Core) endPass(p *tracked, justSeen bool) {
	switch lost := p.Leads.Lost(); {
	case lost && !p.Leads.MarkersKnown() && c.mayBeMarked(p), lost && p.mayNeedSweep() && !p.Attempt.HasRecalled():
		p.Attempt.GoTo(podstate.Recall)
	case lost && p.state == Pending:
		c.awaitSandbox(p)
	case !lost && justSeen:
		c.verified(p)
	case !lost && p.Leads.CanRevisit():
		// Nothing is claimed but right after an inspection.
		p.Leads.Revisit()
		p.inspectCurrentLead()
	default:
		c.failForWantOfSandbox(p)
	}
}

func (c *Core) failForWantOfSandbox(p *tracked) {
	miss := p.Attempt.Miss()
	if miss == nil {
		miss = c.failureOf(backend.OpInspect, backend.ErrNoSandbox)
	}
	c.fail(p, miss)
}

// awaitSandbox leaves a pod in Pending that has no sandbox yet. That is no failure.
func (c *Core) awaitSandbox(p *tracked) {
	p.Attempt.End()
	p.Startup.HadItsTurn()
	c.dataplaneRecovered(p)
}

// recalled takes what the markers say of a pod.
func (c *Core) recalled(p *tracked, o *outcome) {
	if p.state == Pending && len(o.Report.Others) > 0 {
		c.fire(p, attemptBegan)
	}
	p.Evidence.Recall(&o.Report)
	if p.Leads.Lost() {
		p.Leads.SawMarkers(o.Report.Others)
	}
	if !p.beginSweep(o) {
		c.visitNext(p, false)
	}
}

func (c *Core) recallFailed(p *tracked, failure *callerr.Failure) {
	if p.state == Pending {
		c.fire(p, attemptBegan)
	}
	c.fail(p, failure)
}

// leadNotFound ends a visit that has found no sandbox. That fails the pass only if the
// search was incomplete, or the other leads do not make up for it.
func (c *Core) leadNotFound(p *tracked, failure *callerr.Failure) {
	if !failure.NotFound() {
		c.fail(p, failure)
		return
	}
	p.Attempt.Missed(failure, p.Leads.Current().Announced)
	// The daemon may not see a new sandbox at once, so an ADD gets the fast retries.
	refused := p.Leads.Missed(max(c.settings.Retry.Fast, 1))
	if !refused.Empty() {
		c.answer(p, refused, refusal(failure.Err))
	}
	c.visitNext(p, false)
}

func (c *Core) leadFound(p *tracked, o *outcome) {
	last := p.Evidence.Sandbox().Cookie
	moved := last != 0 && last != o.Sandbox.Cookie && !p.Leads.Knows(o.Sandbox)
	refused := p.Leads.Found(o.Sandbox)
	if !refused.Empty() {
		c.answer(p, refused, errMoved)
	}
	p.Evidence.TurnTo(o.Sandbox)
	p.Attempt.GoTo(podstate.Inspect)
	if !moved {
		return
	}
	p.forgetSandbox()
	p.Timing.ForgetFailures()
	if p.checking() {
		c.counters.repairs++
		c.restart(p, reasonNewSandbox)
	}
}

func (c *Core) inspected(p *tracked, o *outcome) {
	report := &o.Report
	if !report.Running {
		p.Leads.SawMarkers(report.Others)
		c.leadNotFound(p, c.failureOf(backend.OpInspect, backend.ErrNoSandbox))
		return
	}
	p.Plan.ApplyLosses(report, p.Evidence.Sandbox().Cookie)
	if !report.Protected() && p.Leads.WouldStripYielded(report.Others) {
		p.Leads.Postpone()
		c.visitNext(p, false)
		return
	}
	if !report.Protected() && p.Leads.WouldStrip(report.Others) {
		if !p.Leads.Current().Yielded {
			p.Leads.Defer(report.Others)
			c.visitNext(p, false)
			return
		}
		p.Leads.TakeBackFirstPlace()
	}
	if p.Leads.Current().Sight == podstate.Unseen {
		p.Evidence.SawFirst(report)
	}
	p.Leads.Saw(report)
	p.Evidence.SawSandbox(report)
	p.Work.Inspected()
	if report.Enforced() {
		c.served(p, o)
		return
	}
	p.Claim.CanInspect()
	switch part, named := p.NextAttach(); {
	case !named:
		c.fail(p, c.failureOf(backend.OpInspect, errors.New("the report lists no part of the pod's plan")))
	case p.checking():
		c.run(partFaulty, firing{pod: p, why: reasonDrifted, part: part.Name})
	case p.Attempt.Step().Stage == podstate.Confirm:
		c.fail(p, c.failureOf(backend.AttachOp(part.Name), fmt.Errorf("%v is %v right after it was set up", part.Name, part.Condition)))
	default:
		p.Attempt.GoTo(podstate.Change)
	}
}

// served ends a visit whose inspection has seen every part in place.
func (c *Core) served(p *tracked, o *outcome) {
	c.noticeWarnings(p, o.Report.Hooks)
	p.Attempt.SawAllParts(o.started)
	if p.sessionDetails == p.details { // or the steps were asked about what no longer holds
		p.Plan.Saw(&o.Report, o.started)
	}
	answered := p.Leads.Served()
	if !answered.Empty() {
		c.answer(p, answered, nil)
	}
	c.visitNext(p, true)
}

// attached takes an attach that has succeeded. That is no evidence: only the
// inspection after the last one is.
func (c *Core) attached(p *tracked, o *outcome) {
	part := o.op.Attaches()
	p.Plan.Attached(part, p.Evidence.Sandbox().Cookie)
	if allDone := c.changed(p, part); !allDone {
		return
	}
	p.Attempt.GoTo(podstate.Confirm)
	// In a burst of new pods, one that has its parts goes to the back of the line
	// to be verified: those that wait there have none.
	switch p.Attempt.Lane() {
	case sched.Ongoing:
		p.Attempt.SetLane(p.firstLane())
		p.Attempt.GoToBackOfLine(c.now)
	case sched.Backlog:
		p.Attempt.GoToBackOfLine(c.now)
	default:
	}
}

// verified is called right after every part was seen in place, in every sandbox.
func (c *Core) verified(p *tracked) {
	p.Evidence.Verify()
	p.Claim.ForgetDoubts()
	if part, surplus := p.NextDetach(); surplus {
		c.foundSurplus(p, part)
		return
	}
	switch p.Attempt.Step().Kind {
	case podstate.LastLook:
		c.beginWithWriterSlot(p, podstate.Write)
	case podstate.Check:
		p.Attempt.End()
		c.scheduleCheck(p)
	default:
		c.fire(p, allPartsSeen)
	}
}
