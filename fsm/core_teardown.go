package fsm

import (
	"fmt"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm/internal/sched"
)

// beginTeardown starts an attempt for a pod that is not wanted.
func (c *Core) beginTeardown(p *tracked) {
	if p.state == Failed {
		c.fire(p, unwant, reasonRetry)
	}
	switch {
	case p.state != Detaching:
	case !p.mayHaveParts() && !p.claimed():
		c.removed(p)
	case p.ended() || p.sandbox.Cookie != 0 || p.leads.Best().Empty():
		p.step = stepInspect
	default:
		// Programs that a daemon's earlier code attached have no marker, and can
		// be seen only from the sandbox.
		p.step = stepResolve
	}
}

// continueTeardown takes the result of an unwanted pod's backend call.
func (c *Core) continueTeardown(p *tracked, op backend.Op, r Result, problem *failure) {
	switch {
	case op == backend.OpResolve && problem == nil:
		p.sandbox, p.step = r.Sandbox, stepInspect
	case op == backend.OpResolve && problem.notFound():
		p.step = stepInspect
	case problem != nil:
		c.failOrSkip(p, problem)
	case op == backend.OpInspect:
		c.inspectedRemains(p, &r.Report)
	default:
		p.changed[partOf(op)] = true
		if !p.stillOwned(p.lastOwned()) {
			p.step = stepConfirm
		}
	}
}

// failOrSkip fails an attempt, unless it is an uninstall's look at a pod of which
// nothing says that it was ever ours. One that cannot be entered would otherwise hold
// the uninstall up for ever.
func (c *Core) failOrSkip(p *tracked, problem *failure) {
	if !c.uninstalling || p.owned || p.claimed() {
		c.failed(p, problem)
		return
	}
	p.suspected = false
	c.notice(Notice{Kind: NoticeSkipped, Pod: p.view(), Op: problem.op, Err: problem.err, Failures: 1, Since: c.now})
	c.removed(p)
}

func (c *Core) inspectedRemains(p *tracked, report *backend.Report) {
	p.leads.ForgetSights()
	p.noteInspection(report)
	p.suspected = false
	p.enforced = report.Enforced()
	p.broken = report.Running && !p.enforced
	switch {
	case !p.owned:
		if p.orphan && p.step == stepConfirm {
			c.counters.pruned++
			c.notice(Notice{Kind: NoticePruned, Pod: p.view()})
		}
		c.removed(p)
	case p.step == stepConfirm:
		part := p.lastOwned()
		c.failed(p, c.failureOf(part.DetachOp(), fmt.Errorf("%v is still there right after it was removed", part)))
	case p.ended() && report.Running && !c.uninstalling:
		c.awaitSandboxEnd(p)
	default:
		p.step = stepChange
	}
}

// awaitSandboxEnd leaves a pod its programs while its processes may still be
// sending. That is so after a force delete, and in phase Failed, which the control
// plane also sets on pods that it merely cannot reach.
func (c *Core) awaitSandboxEnd(p *tracked) {
	p.step = stepIdle
	p.dueAt = c.nextCheck(c.now)
	p.priority = sched.Retry
	p.awaited = false
	c.dataplaneRecovered(p)
	p.withdrawAt = time.Time{}
	if p.broken {
		p.withdrawAt = c.now // it will not be repaired
	}
}

// stillOwned reports whether something was left of a part, and it has had no
// detach since.
func (p *tracked) stillOwned(part backend.Part) bool {
	return p.report.Parts[part].Owned && !p.changed[part]
}

// lastOwned returns the last part that still needs a detach, or else the first.
func (p *tracked) lastOwned() backend.Part {
	for _, part := range [...]backend.Part{backend.TC, backend.XDP} {
		if p.stillOwned(part) {
			return part
		}
	}
	return backend.Control
}

// removed is called when nothing of ours is left in the kernel.
func (c *Core) removed(p *tracked) {
	p.step, p.awaited, p.enforced = stepIdle, false, false
	p.withdrawAt = time.Time{}
	c.fire(p, remove, reasonRemoved)
}
