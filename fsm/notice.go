package fsm

import (
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm/internal/callerr"
	"github.com/podenroll/podenroll/fsm/internal/noticelimit"
)

// Notice is something worth a log line or a Kubernetes Event. Unlike
// transitions, notices do not repeat with every retry.
type Notice struct {
	Kind NoticeKind
	// Time is when it happened.
	Time time.Time
	// Pod is the pod as the machine knows it. It is zero if Op is the list of
	// leftovers, or the notice is about a Plan.
	Pod Pod
	// Op and Err are the call that fails.
	Op  backend.Op
	Err error
	// Failures counts the failures in a row, and Since is the time of the first.
	Failures int
	Since    time.Time
	// Reason says what has drifted or would be done, or names a hook and what is wrong with it.
	Reason string
	// Plan is the one that is unused.
	Plan string
}

// NoticeKind tells what a [Notice] is about. More kinds may be added.
type NoticeKind string

const (
	// NoticeFailing tells of a failure that is new for the pod.
	NoticeFailing NoticeKind = "failing"
	// NoticeStillFailing is the hourly summary of a pod that keeps failing.
	NoticeStillFailing NoticeKind = "still failing"
	// NoticeRecovered tells that a failure which was told of has ended.
	NoticeRecovered NoticeKind = "recovered"
	// NoticeDrifted tells that a pod needs a repair, at most once an hour.
	NoticeDrifted NoticeKind = "drifted"
	// NoticePruned tells that an orphan's leftovers were removed.
	NoticePruned NoticeKind = "pruned"
	// NoticeUnprotected tells that a pod which cannot be inspected has turned out
	// to have no marker, and so is no longer [Status.Presumed].
	NoticeUnprotected NoticeKind = "unprotected"
	// NoticeSkipped tells that an uninstall could not look into a pod that has
	// neither marker nor annotation, and has gone on without it.
	NoticeSkipped NoticeKind = "skipped"
	// NoticeDoubtful tells that an enforced pod has a [backend.Doubtful] hook. It comes
	// once for a pod, however the cause changes.
	NoticeDoubtful NoticeKind = "doubtful"
	// NoticeSkipsOthers tells, once for a pod, that a program of ours keeps packets from
	// someone else's: see [backend.Hook.Skipped].
	NoticeSkipsOthers NoticeKind = "skips other programs"
	// NoticePlanUnused tells that the last pod has left a named plan, and has lost those of its
	// parts that it no longer needs. The host may unload the plan.
	NoticePlanUnused NoticeKind = "unused"
	// NoticeWould tells what a machine that only observes would do, whenever that changes.
	NoticeWould NoticeKind = "would be changed"
)

func (c *Core) notice(n Notice) {
	n.Time = c.now
	c.out.Notices = append(c.out.Notices, n)
}

func (p *tracked) noticeLimiter() *noticelimit.Limiter {
	if p.limiter == nil {
		p.limiter = &noticelimit.Limiter{}
	}
	return p.limiter
}

// noticeFailure completes and sends a notice, unless the limiter has heard it all before.
func (c *Core) noticeFailure(limiter *noticelimit.Limiter, failure *callerr.Failure, n Notice) {
	verdict := limiter.Failure(c.now, string(failure.Op)+": "+failure.Err.Error())
	switch verdict {
	case noticelimit.Silent:
		return
	case noticelimit.New:
		n.Kind = NoticeFailing
	case noticelimit.Summary:
		n.Kind = NoticeStillFailing
	}
	n.Op, n.Err = failure.Op, failure.Err
	c.notice(n)
}

func (c *Core) noticeDrift(p *tracked, why string) {
	if limiter := p.noticeLimiter(); limiter.DriftIsNews(c.now) {
		limiter.ToldDrift(c.now)
		c.notice(Notice{Kind: NoticeDrifted, Pod: p.view(), Reason: why})
	}
}
