package fsm

import (
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/retry"
)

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

// tried reports whether a list has ended, well or not.
func (l *listing) tried() bool { return l.done || l.failures > 0 }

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
	if r.Aborted {
		l.dueAt = c.now
		return
	}
	if !l.tried() {
		defer c.noticeUnprotected(c.presumedPods())
	}
	if problem != nil {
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

// presumedPods returns the pods that fail, and are presumed to be protected.
func (c *Core) presumedPods() (pods []*tracked) {
	for _, p := range c.sortedPods() {
		if p.failure != nil && c.presumed(p) {
			pods = append(pods, p)
		}
	}
	return pods
}

// noticeUnprotected tells of those among the pods that no longer are. No
// transition does.
func (c *Core) noticeUnprotected(presumed []*tracked) {
	for _, p := range presumed {
		if !c.presumed(p) {
			c.notice(Notice{Kind: NoticeUnprotected, Pod: p.view()})
		}
	}
}
