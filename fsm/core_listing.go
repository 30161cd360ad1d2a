package fsm

import (
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm/internal/callerr"
	"github.com/podenroll/podenroll/fsm/internal/noticelimit"
	"github.com/podenroll/podenroll/internal/backoff"
)

// listing is the search for leftovers, which succeeds once after Synced. From
// then on the Core knows of every marker, since it makes them all.
type listing struct {
	done         bool
	dueAt        time.Time
	call         *inflightCall
	backoff      backoff.Backoff
	failure      *callerr.Failure
	failingSince time.Time
	limiter      noticelimit.Limiter
}

// tried reports whether a list has ended, well or not.
func (l *listing) tried() bool { return l.done || l.backoff.Failures() > 0 }

// listAt returns when the next list is due, or zero.
func (c *Core) listAt() time.Time {
	if c.listing.call != nil {
		return time.Time{}
	}
	return c.listing.dueAt
}

func (c *Core) callList(call *Call) {
	c.listing.dueAt = time.Time{}
	*call = Call{Op: backend.OpList}
	c.launch(nil, call)
}

func (c *Core) listEnded(r *Result, failure *callerr.Failure) {
	if r.Aborted {
		c.listing.dueAt = c.now
		return
	}
	var presumed []*tracked
	if !c.listing.tried() {
		presumed = c.presumedPods()
	}
	if failure != nil {
		c.listFailed(failure)
	} else {
		c.listed(r.UIDs)
	}
	// No transition tells of these.
	for _, p := range presumed {
		if !c.presumed(p) {
			c.notice(Notice{Kind: NoticeUnprotected, Pod: p.view()})
		}
	}
}

func (c *Core) listFailed(failure *callerr.Failure) {
	l := &c.listing
	l.failure = failure
	l.failingSince = earliest(l.failingSince, c.now)
	wait := l.backoff.Next(c.settings.Retry, backoff.Failure{Permanent: failure.Permanent(), RetryAfter: failure.After}, c.draw())
	l.dueAt = c.now.Add(wait)
	c.counters.countFailure(failure)
	c.noticeFailure(&l.limiter, failure, Notice{Failures: l.backoff.Failures(), Since: l.failingSince})
}

func (c *Core) listed(uids []string) {
	if c.listing.limiter.Failing() {
		c.notice(Notice{Kind: NoticeRecovered, Op: backend.OpList})
	}
	c.listing = listing{done: true}
	for _, uid := range uids {
		if uid == "" {
			continue
		}
		p := c.pods[uid]
		if p == nil {
			p = c.track(uid)
			p.Presence.SeenOnlyByMarker()
		}
		p.Evidence.SawMarker()
		c.schedule(p)
	}
}

// presumedPods returns the pods that fail, and are presumed to be protected.
func (c *Core) presumedPods() (pods []*tracked) {
	for _, p := range c.sortedPods() {
		if p.Trouble.Failure() != nil && c.presumed(p) {
			pods = append(pods, p)
		}
	}
	return pods
}
