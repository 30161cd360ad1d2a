package fsm

import (
	"errors"
	"fmt"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm/internal/sched"
	"github.com/podenroll/podenroll/retry"
)

// failure is a classified error.
type failure struct {
	op    backend.Op
	err   error
	class retry.Class
	after time.Duration
}

// notFound reports whether a lookup has shown that the pod has no such sandbox.
func (f *failure) notFound() bool {
	return errors.Is(f.err, backend.ErrNoSandbox) || errors.Is(f.err, backend.ErrConflict)
}

func (c *Core) failureOf(op backend.Op, err error) (f *failure) {
	if err == nil {
		return nil
	}
	// The classifier and the error's methods are the host's code too.
	defer func() {
		if value := recover(); value != nil {
			f = &failure{op: op, err: newPanicError(fmt.Sprint(value)), class: retry.Unclassified}
		}
	}()
	_ = err.Error()
	if sorted := backend.Join(err); sorted != nil {
		err = sorted
	}
	class, after := c.classify(err)
	return &failure{op: op, err: err, class: class, after: after}
}

// failed ends an attempt or a check, and sets the time of the retry.
func (c *Core) failed(p *tracked, f *failure) {
	c.forgetFailures(p)
	after := f.after
	if laneOf(f.op) == laneAPI {
		// The rest of a long retry-after holds back the write alone, and the
		// pod's dataplane is looked after meanwhile.
		after = min(after, c.settings.Retry.Period)
	}
	p.step, p.awaited, p.failure = stepIdle, false, f
	p.dueAt = c.now.Add(max(c.backoff(&p.failures, f.class == retry.Permanent), after))
	p.priority = sched.Retry
	if p.leads.Waiting() && p.failures <= c.settings.Retry.Fast {
		p.priority = sched.Check // a CNI plugin waits, if not for much longer
	}
	c.fire(p, fail, reasonError)
	inSetup := p.wanted() && laneOf(f.op) == laneBackend
	if inSetup {
		c.setupFailed(p, f)
	}
	c.report(p, f)
	if inSetup && c.abandoned(p) {
		p.deleted = true
		c.redirect(p)
	}
}

// report counts a failure and tells of it, unless it has been told.
func (c *Core) report(p *tracked, f *failure) {
	p.failingSince = earliest(p.failingSince, c.now)
	c.counters.countFailure(f)
	if f.notFound() && c.mayBeEnding(p) {
		return
	}
	if p.quiet == nil {
		p.quiet = &quiet{}
	}
	c.noticeFailure(p.quiet, f, Notice{Pod: p.view(), Failures: p.failures, Since: p.failingSince})
}

// endingGrace is how long the API server gets to tell why a sandbox is gone.
const endingGrace = 15 * time.Second

// mayBeEnding reports whether the loss of a pod's sandbox may be its ordinary end:
//  1. The pod is deleted, or its containers exit.
//  2. The kubelet destroys its sandbox.
//  3. A check finds none.
//  4. Only now does the API show the pod as finished, or gone.
func (c *Core) mayBeEnding(p *tracked) bool {
	return !p.lostSince.IsZero() && (p.Terminating || c.now.Sub(p.lostSince) < endingGrace)
}
