package fsm

import (
	"fmt"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/retry"
)

// beginTeardown starts an attempt for a pod that is not wanted.
func (c *Core) beginTeardown(p *tracked) {
	if p.state == Failed {
		c.fire(p, unwant, reasonRetry)
	}
	switch {
	case p.state != Detaching:
	case !p.owned && !p.claimed():
		c.removed(p)
	case p.absent() || p.sandbox.Cookie != 0 || !p.located():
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
	case c.tryReported(p, problem):
	case op == backend.OpResolve && problem == nil:
		p.sandbox, p.step = r.Sandbox, stepInspect
	case op == backend.OpResolve && problem.notFound():
		p.step = stepInspect
	case problem != nil:
		c.failed(p, problem)
	case op == backend.OpInspect:
		c.inspectedRemains(p, r.Report)
	default:
		if p.report.Parts[partOf(op)] = (backend.Finding{}); !p.report.Owned() {
			p.step = stepConfirm
		}
	}
}

func (c *Core) inspectedRemains(p *tracked, report backend.Report) {
	p.report, p.inspected, p.lost = report, report.Running, !report.Running
	p.owned, p.enforced = report.Owned(), report.Enforced()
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
	case p.absent() && report.Running && !c.uninstalling:
		// A force delete: the pod's processes may still be sending.
		p.step, p.dueAt, p.awaited = stepIdle, c.nextCheck(c.now), false
		c.recovered(p)
	default:
		p.step = stepChange
	}
}

// lastOwned returns the last part of which something is left.
func (p *tracked) lastOwned() backend.Part {
	part := backend.TC
	for part > backend.Control && !p.report.Parts[part].Owned {
		part--
	}
	return part
}

// removed is called when nothing of ours is left in the kernel.
func (c *Core) removed(p *tracked) {
	p.step, p.awaited, p.enforced = stepIdle, false, false
	c.fire(p, remove, reasonRemoved)
}

// listing is the search for leftovers, which succeeds once after Synced. From
// then on the Core knows of every marker, since it makes them all.
type listing struct {
	done         bool
	dueAt        time.Time
	call         *flight
	failures     int
	failure      *failure
	failingSince time.Time
	quiet        quiet
}

// listAt returns when the next list is due, or zero.
func (c *Core) listAt() time.Time {
	if c.listing.call != nil {
		return time.Time{}
	}
	return c.listing.dueAt
}

func (c *Core) callList() Call {
	c.listing.dueAt = time.Time{}
	return c.launch(nil, Call{Op: backend.OpList})
}

func (c *Core) listed(r Result, problem *failure) {
	l := &c.listing
	switch {
	case r.Aborted:
		l.dueAt = c.now
		return
	case problem != nil:
		l.failure, l.failingSince = problem, earliest(l.failingSince, c.now)
		l.dueAt = c.now.Add(max(c.backoff(&l.failures, problem.class == retry.Permanent), problem.after))
		c.counters.countFailure(problem)
		c.noticeFailure(&l.quiet, problem, Notice{Failures: l.failures, Since: l.failingSince})
		return
	}
	if l.quiet.failing {
		c.notice(Notice{Kind: NoticeRecovered, Op: backend.OpList})
	}
	*l = listing{done: true}
	for _, uid := range r.UIDs {
		if uid == "" {
			continue
		}
		p := c.pods[uid]
		if p == nil {
			p = c.track(uid)
			p.deleted, p.orphan = true, true
		}
		p.owned = true
		c.schedule(p)
	}
}
