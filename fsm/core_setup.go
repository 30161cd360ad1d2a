package fsm

import (
	"errors"
	"fmt"
	"time"

	"github.com/podenroll/podenroll/backend"
)

// beginSetup starts an attempt or a check for a wanted pod.
func (c *Core) beginSetup(p *tracked) {
	if p.state == Failed {
		c.fire(p, retryDue, reasonRetry)
	}
	if !p.located() {
		p.awaited = false
		c.blind(p)
		return
	}
	if !p.enforced {
		p.exposedSince = earliest(p.exposedSince, c.now)
	}
	p.step = stepResolve
}

// continueSetup takes the result of a wanted pod's backend call.
func (c *Core) continueSetup(p *tracked, op backend.Op, r Result, problem *failure) {
	switch {
	case c.tryReported(p, problem):
	case problem != nil:
		c.failed(p, problem)
	case op == backend.OpResolve:
		c.resolved(p, r.Sandbox)
	case op == backend.OpInspect:
		c.inspected(p, r.Report)
	default:
		p.report.Parts[partOf(op)] = backend.Finding{Condition: backend.Current, Owned: true}
		if p.report.Enforced() {
			p.step, p.began = stepConfirm, c.now
		}
	}
}

// tryReported turns to the reported IPs if the sandbox that Enroll named is gone
// and they say something else. They are only second best, because the API shows
// a dead sandbox's IPs for seconds. A sandbox that was never found gets the fast
// retries first.
func (c *Core) tryReported(p *tracked, problem *failure) bool {
	if problem == nil || p.step != stepResolve || p.added == nil || p.location().empty() || p.added.covers(p.location()) {
		return false
	}
	if !problem.notFound() || p.wanted() && !p.sighted && p.failures < max(c.settings.Retry.Fast, 1) {
		return false
	}
	p.step = stepResolveReported
	return true
}

func (c *Core) resolved(p *tracked, sandbox backend.Sandbox) {
	if p.step == stepResolveReported {
		p.added = nil
	}
	p.sighted = true
	moved := p.sandbox.Cookie != 0 && p.sandbox.Cookie != sandbox.Cookie
	p.sandbox, p.step = sandbox, stepInspect
	if !moved {
		return
	}
	p.forgetInspection()
	p.failures = 0
	if p.checking() {
		c.counters.repairs++
		c.restart(p, reasonNewSandbox)
	}
}

func (c *Core) inspected(p *tracked, report backend.Report) {
	if !report.Running {
		c.failed(p, c.failureOf(backend.OpInspect, backend.ErrNoSandbox))
		return
	}
	if !p.blindSince.IsZero() {
		p.withdrawAt = time.Time{} // it can be inspected again
	}
	p.report, p.inspected, p.lost, p.blindSince = report, true, false, time.Time{}
	p.owned, p.enforced = report.Owned(), report.Enforced()
	switch {
	case p.enforced:
		c.verified(p)
	case p.checking():
		c.drifted(p, reasonControlLost+reason(p.firstFaulty()))
	case p.step == stepConfirm:
		part := p.firstFaulty()
		c.failed(p, c.failureOf(part.AttachOp(), fmt.Errorf("%v is %v right after it was set up", part, report.Parts[part].Condition)))
	default:
		p.step = stepChange
	}
}

// firstFaulty returns the first part that is not current.
func (p *tracked) firstFaulty() backend.Part {
	part := backend.Control
	for part < backend.TC && p.report.Parts[part].Condition == backend.Current {
		part++
	}
	return part
}

// nextChange returns the attach or detach that comes next.
func (p *tracked) nextChange() backend.Op {
	if p.wanted() {
		return p.firstFaulty().AttachOp()
	}
	return p.lastOwned().DetachOp()
}

// verified is called right after every part was seen in place.
func (c *Core) verified(p *tracked) {
	p.withdrawAt = time.Time{}
	if p.step == stepLastLook {
		c.takeTurn(p, stepWrite)
		return
	}
	p.step = stepIdle
	if p.checking() {
		// Counted from the check's start, so that its own length does not
		// stretch the interval. One that took longer than that gets a pause.
		if p.dueAt = c.nextCheck(p.began); c.due(p.dueAt) {
			p.dueAt = c.now.Add(min(c.settings.Retry.Initial, c.settings.Verify))
		}
		return
	}
	p.dueAt, p.steadySince, p.awaited = c.nextCheck(c.now), c.now, false
	c.fire(p, verify, reasonVerified)
	if !p.exposedSince.IsZero() {
		c.counters.enforcement.add(c.now.Sub(p.exposedSince))
		p.exposedSince = time.Time{}
	}
	if p.failure != nil && p.failure.op != OpAnnotate {
		c.recovered(p)
	}
	// If nobody is ahead, it is the pod's turn now, and this inspection is the
	// last look.
	if p.needsAnnotation() && c.due(c.writeAt(p)) && c.turns < c.settings.Writers && c.firstOf(queueWithdraw, queueWrite) == nil {
		c.takeTurn(p, stepWrite)
	}
}

// drifted sends a pod that had converged back for a repair.
func (c *Core) drifted(p *tracked, why reason) {
	p.step = stepIdle
	if !p.enforced {
		p.exposedSince = earliest(p.exposedSince, c.now)
	}
	c.pace(p)
	c.fire(p, drift, why)
	c.counters.repairs++
	c.noticeDrift(p, why)
}

// setupFailed decides what a dataplane error means for the pod's annotation.
func (c *Core) setupFailed(p *tracked, f *failure) {
	p.enforced = false
	p.lost = p.lost || errors.Is(f.err, backend.ErrNoSandbox)
	if p.broken() {
		p.withdrawAt = earliest(p.withdrawAt, c.now)
	} else {
		c.blind(p)
	}
	// Nobody will report the deletion of a pod that only Enroll has named.
	if !p.reported && c.synced && p.lost && !p.claimed() && p.failures > c.settings.Retry.Fast {
		p.deleted = true
		c.redirect(p)
	}
}

// blind gives a pod that cannot be inspected the time of the fast retries before
// its annotation goes.
func (c *Core) blind(p *tracked) {
	p.blindSince = earliest(p.blindSince, c.now)
	p.withdrawAt = p.blindSince.Add(c.fastTime)
}
