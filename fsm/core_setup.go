package fsm

import (
	"fmt"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm/internal/podstate"
	"github.com/podenroll/podenroll/fsm/internal/sched"
)

// An attempt or a check of a wanted pod is one pass through its leads. Each visit
// finds a sandbox, inspects it, and unless this is a check gives it what it lacks.

// beginSetup starts an attempt or a check for a wanted pod.
func (c *Core) beginSetup(p *tracked) {
	if p.state == Failed {
		c.fire(p, retryDue, reasonRetry)
	}
	c.beginPass(p)
	if !p.located() {
		c.blind(p)
	}
}

func (c *Core) beginPass(p *tracked) {
	p.leads.BeginPass()
	p.miss = nil
	p.seenAt = time.Time{}
	if p.located() && !p.enforced {
		p.exposedSince = earliest(p.exposedSince, c.now)
	}
	if p.located() && p.failure != nil && p.failure.op == backend.OpResolve && !p.witnessed && c.mayBeMarked(p) {
		// Only a marker keeps it presumed protected. See whether that sandbox exists.
		p.step = stepRecall
		return
	}
	c.visitNext(p, false)
}

// visitNext turns to the next lead, or ends the pass. JustSeen tells that the last
// call saw a sandbox enforced.
func (c *Core) visitNext(p *tracked, justSeen bool) {
	if p.leads.VisitNext() {
		lead := p.leads.Current()
		// A last look saves the lookup, unless there are sandboxes to tell apart.
		if lead.Location.Empty() || p.turn && !p.leads.Several() {
			p.sandbox = lead.Sandbox
			p.step = stepInspect
		} else {
			p.step = stepResolve
		}
		return
	}
	switch lost := p.leads.Lost(); {
	case lost && !p.leads.MarkersKnown() && c.mayBeMarked(p):
		p.step = stepRecall
	case lost && p.state == Pending:
		c.awaitSandbox(p)
	case !lost && justSeen:
		c.verified(p)
	case !lost && p.leads.Revisit():
		// Nothing is claimed but right after an inspection.
		p.sandbox = p.leads.Current().Sandbox
		p.step = stepInspect
	case p.miss != nil:
		c.failed(p, p.miss)
	default:
		c.failed(p, c.failureOf(backend.OpInspect, backend.ErrNoSandbox))
	}
}

// mayBeMarked reports whether a marker may lead to a sandbox of the pod.
func (c *Core) mayBeMarked(p *tracked) bool { return p.owned || !c.listing.done }

// awaitSandbox leaves a pod in Pending that has no sandbox yet. That is no failure.
func (c *Core) awaitSandbox(p *tracked) {
	p.step = stepIdle
	p.awaited = false
	c.dataplaneRecovered(p)
}

// continueSetup takes the result of a wanted pod's backend call.
func (c *Core) continueSetup(p *tracked, f *flight, r Result, problem *failure) {
	switch {
	case p.step == stepRecall:
		c.recalled(p, &r.Report, problem)
	case problem != nil && f.op == backend.OpResolve && problem.notFound():
		c.missed(p, problem)
	case problem != nil:
		c.failed(p, problem)
	case f.op == backend.OpResolve:
		c.resolved(p, r.Sandbox)
	case f.op == backend.OpInspect:
		c.inspected(p, &r.Report, f.started)
	default:
		c.attached(p, partOf(f.op))
	}
}

// recalled takes what the markers say of a pod that nothing else leads to.
func (c *Core) recalled(p *tracked, report *backend.Report, problem *failure) {
	if p.state == Pending && (problem != nil || len(report.Others) > 0) {
		c.fire(p, start, reasonAttempt)
	}
	if problem != nil {
		c.failed(p, problem)
		return
	}
	p.owned = p.owned || report.Owned()
	p.witnessed = p.witnessed || !report.Running
	if p.leads.Lost() {
		p.leads.SawMarkers(report.Others)
	}
	c.visitNext(p, false)
}

// missed ends a visit that has found no sandbox. That fails the pass only if the
// other leads do not make up for it.
func (c *Core) missed(p *tracked, problem *failure) {
	lead := p.leads.Current()
	if p.miss == nil || lead.Announced {
		p.miss = problem
	}
	// The daemon may not see a new sandbox at once, so an ADD gets the fast retries.
	if p.leads.Missed(max(c.settings.Retry.Fast, 1)) {
		c.answer(p, lead.Location, refusal(problem.err))
	}
	c.visitNext(p, false)
}

func (c *Core) resolved(p *tracked, sandbox backend.Sandbox) {
	moved := p.sandbox.Cookie != 0 && p.sandbox.Cookie != sandbox.Cookie && !p.leads.Knows(sandbox)
	if p.leads.Found(sandbox) {
		c.answer(p, p.leads.Current().Location, errMoved)
	}
	p.sandbox = sandbox
	p.step = stepInspect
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

func (c *Core) inspected(p *tracked, report *backend.Report, started time.Time) {
	if !report.Running {
		p.leads.SawMarkers(report.Others)
		c.missed(p, c.failureOf(backend.OpInspect, backend.ErrNoSandbox))
		return
	}
	if !report.Protected() && p.leads.DeferIfItWouldStrip(report.Others) {
		c.visitNext(p, false)
		return
	}
	p.leads.Saw(report)
	p.noteInspection(report)
	p.witnessed = true
	if report.Enforced() {
		c.served(p, started)
		return
	}
	p.enforced = false
	p.broken = true
	p.endBlindness()
	switch part := p.firstFaulty(); {
	case p.checking():
		c.drifted(p, partDrifted(part))
	case p.step == stepConfirm:
		c.failed(p, c.failureOf(part.AttachOp(), fmt.Errorf("%v is %v right after it was set up", part, report.Parts[part].Condition)))
	default:
		p.step = stepChange
	}
}

// served ends a visit whose inspection has seen every part in place.
func (c *Core) served(p *tracked, started time.Time) {
	p.seenAt = earliest(p.seenAt, started)
	at := p.leads.Current().Location
	if p.leads.Served() {
		c.answer(p, at, nil)
	}
	c.visitNext(p, true)
}

// attached takes an attach that has succeeded. That is no evidence: only the
// inspection after the last one is.
func (c *Core) attached(p *tracked, part backend.Part) {
	p.changed[part] = true
	if p.stillFaulty(p.firstFaulty()) {
		return
	}
	p.step = stepConfirm
	// In a burst of new pods, one that has its parts goes to the back of the line
	// to be verified: those that wait there have none.
	switch p.priority {
	case sched.Ongoing:
		p.priority = p.firstLane()
		p.began = c.now
	case sched.Backlog:
		p.began = c.now
	default:
	}
}

// stillFaulty reports whether a part was not current, and has had no attach since.
func (p *tracked) stillFaulty(part backend.Part) bool {
	return p.report.Parts[part].Condition != backend.Current && !p.changed[part]
}

// firstFaulty returns the first part that still needs an attach, or else the last.
func (p *tracked) firstFaulty() backend.Part {
	for _, part := range [...]backend.Part{backend.Control, backend.XDP} {
		if p.stillFaulty(part) {
			return part
		}
	}
	return backend.TC
}

// nextChange returns the attach or detach that comes next.
func (p *tracked) nextChange() backend.Op {
	if p.wanted() {
		return p.firstFaulty().AttachOp()
	}
	return p.lastOwned().DetachOp()
}

// verified is called right after every part was seen in place, in every sandbox.
func (c *Core) verified(p *tracked) {
	p.enforced = true
	p.broken = false
	p.endBlindness()
	p.withdrawAt = time.Time{}
	if p.turn {
		c.takeTurn(p, stepWrite)
		return
	}
	p.step = stepIdle
	wasChecking := p.checking()
	if !wasChecking {
		c.fire(p, verify, reasonVerified)
	}
	c.scheduleCheck(p)
	if wasChecking {
		return
	}
	p.steadySince = c.now
	p.awaited = false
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
	p.priority = sched.Check
	if !p.enforced {
		p.exposedSince = earliest(p.exposedSince, c.now)
	}
	c.pace(p)
	c.fire(p, drift, why)
	c.counters.repairs++
	c.noticeDrift(p, why)
}

// setupFailed takes what a dataplane error shows about a wanted pod's sandbox.
func (c *Core) setupFailed(p *tracked, f *failure) {
	p.enforced = false
	p.leads.Failed(f.notFound())
	if f.notFound() && p.leads.Lost() {
		p.lost = true
		p.lostSince = earliest(p.lostSince, c.now)
	} else {
		p.lostSince = time.Time{}
	}
	if p.broken {
		p.withdrawAt = earliest(p.withdrawAt, c.now)
	} else {
		c.blind(p)
	}
}

// abandoned reports whether a pod that only Enroll has named has lost its sandbox
// for good. Nobody will report the deletion of such a pod.
func (c *Core) abandoned(p *tracked) bool {
	return !p.reported && c.synced && p.lost && !p.claimed() && p.failures > c.settings.Retry.Fast
}

// blind gives a pod that cannot be inspected the time of the fast retries before
// its annotation goes.
func (c *Core) blind(p *tracked) {
	p.blindSince = earliest(p.blindSince, c.now)
	p.withdrawAt = p.blindSince.Add(c.fastTime)
}

// endBlindness is for a pod that could be inspected. From then on only a repair
// that fails withdraws its annotation.
func (p *tracked) endBlindness() {
	if !p.blindSince.IsZero() {
		p.blindSince = time.Time{}
		p.withdrawAt = time.Time{}
	}
}

// protected is [Status.Protected].
func (p *tracked) protected() bool {
	if p.wanted() {
		return !p.lost && p.leads.Protected()
	}
	return p.inspected && !p.lost && !p.broken && p.report.Protected()
}

// presumed is [Status.Presumed].
func (c *Core) presumed(p *tracked) bool {
	switch {
	case !p.wanted() || p.protected():
		return false
	case p.leads.Any(podstate.Bare):
		return p.failure == nil && p.state == Attaching
	case p.leads.OldProgramsRun():
		return true
	case p.failure == nil:
		return p.step != stepIdle || !p.dueAt.IsZero() // the attempt will tell
	}
	// It cannot be inspected. The fault may be this daemon's, and then it is the same
	// for every pod of the node, while its predecessor's programs run on.
	return !p.witnessed && (p.owned || !c.listing.tried())
}
