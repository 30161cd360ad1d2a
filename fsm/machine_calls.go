package fsm

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm/internal/workers"
)

// job is one call, as a worker makes it.
type job struct {
	machine *Machine
	run     *run
	call    Call
	// ctx ends when the call returns or times out, or the machine stops.
	ctx    context.Context
	cancel context.CancelCauseFunc
}

// newJob runs under the machine's lock.
func (m *Machine) newJob(r *run, call *Call, now time.Time) *job {
	j := &job{machine: m, run: r, call: *call}
	if m.realClock {
		ctx, cancel := context.WithDeadline(r.calls, now.Add(m.core.settings.Timeout))
		j.ctx, j.cancel = ctx, func(error) { cancel() }
		return j
	}
	// On any other clock, only the Core can tell when the time is up.
	ctx, cancel := context.WithCancelCause(r.calls)
	j.ctx, j.cancel = causeAsErr{ctx}, cancel
	m.expirable[call.ID] = cancel
	return j
}

// causeAsErr lets a context that was cancelled for its timeout say DeadlineExceeded.
type causeAsErr struct{ context.Context }

func (c causeAsErr) Err() error {
	if c.Context.Err() == nil {
		return nil
	}
	return context.Cause(c.Context)
}

// Run makes the call, hands in its result, and returns the call to make next, if any.
func (j *job) Run() workers.Job {
	m := j.machine
	result := j.call.DoOn(j.ctx, m.dataplane, m.annotator)
	timedOut := errors.Is(j.ctx.Err(), context.DeadlineExceeded)
	j.cancel(nil)
	result.Aborted = result.Err != nil && j.run.ctx.Err() != nil

	m.mu.Lock()
	defer m.unlock()
	now := m.clock.Now()
	if timedOut {
		// A timeout must read the same whichever timer is first:
		//  1. The context's deadline passes, and the call returns its own error.
		//  2. The loop wakes, and would have failed the call with the Core's.
		m.core.Advance(now)
	}
	delete(m.expirable, result.ID)
	m.core.Done(now, result)
	if j.run != m.run {
		m.core.endSessions()
		m.dispatch(now)
		return nil
	}
	next := m.nextJob(now)
	m.dispatch(now)
	return next
}

// nextJob returns nil if the Core wants no call, or nothing drives it.
func (m *Machine) nextJob(now time.Time) workers.Job {
	if !m.run.active() {
		return nil
	}
	call, ok := m.core.Next(now)
	if !ok {
		return nil
	}
	return m.newJob(m.run, &call, now)
}

// dispatch follows every input, under the lock, which unlock must then release. It starts the calls that the Core
// wants, and passes on its output.
func (m *Machine) dispatch(now time.Time) {
	for job := m.nextJob(now); job != nil; job = m.nextJob(now) {
		m.run.pool.Start(job)
	}
	if m.run.active() {
		m.run.wakeIfSooner(m.core.Deadline(), m.core.Err())
	}
	m.publish(m.core.Drain())
}

// unlock releases the lock, and then closes the sessions that have ended under it.
func (m *Machine) unlock() {
	ended := m.ended
	m.ended = nil
	m.mu.Unlock()
	for _, session := range ended {
		m.closeSession(session)
	}
}

func (m *Machine) closeSession(session backend.Session) {
	defer func() {
		if value := recover(); value != nil {
			m.logger.Error("a session's Close has panicked", "error", fmt.Sprint(value))
		}
	}()
	session.Close()
}
