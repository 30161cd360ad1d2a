package fsm

import (
	"errors"
	"fmt"
	"time"

	"github.com/podenroll/podenroll/backend"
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
	c.fire(p, fail, reasonError)
	c.report(p, f)
	if p.wanted() && laneOf(f.op) == laneBackend {
		c.setupFailed(p, f)
	}
}

// report counts a failure and tells of it, unless it has been told.
func (c *Core) report(p *tracked, f *failure) {
	p.failingSince = earliest(p.failingSince, c.now)
	c.counters.countFailure(f)
	if p.quiet == nil {
		p.quiet = &quiet{}
	}
	c.noticeFailure(p.quiet, f, Notice{Pod: p.view(), Failures: p.failures, Since: p.failingSince})
}
