package fsm

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm/internal/workers"
)

// job is the call that a worker makes. The worker keeps it for its next.
type job struct {
	machine *Machine
	run     *run
	call    Call
	// ctx ends when the call returns or times out, or the machine stops. It is timed on the real
	// clock, and on any other has cancel.
	ctx    context.Context
	timed  *lazyDeadline
	cancel context.CancelCauseFunc
}

// takeCall gives a job the Core's next call, if there is one and the Core is driven. It runs
// under the lock.
func (m *Machine) takeCall(j *job, now time.Time) bool {
	if !m.run.active() || !m.core.next(now, &j.call) {
		return false
	}
	j.machine, j.run = m, m.run
	if m.realClock {
		j.timed = &lazyDeadline{parent: j.run.calls, deadline: now.Add(m.core.settings.Timeout)}
		j.ctx = j.timed
		return true
	}
	// On any other clock, only the Core can tell when the time is up.
	ctx, cancel := context.WithCancelCause(j.run.calls)
	j.ctx, j.cancel = causeAsErr{ctx}, cancel
	m.expirable[j.call.ID] = cancel
	return true
}

// Run makes the call, hands in its result, and returns the call to make next, if any.
func (j *job) Run() workers.Job {
	m := j.machine
	var result Result
	j.call.do(j.ctx, m.dataplane, m.annotator, &result)
	result.Aborted = result.Err != nil && j.run.ctx.Err() != nil

	m.mu.Lock()
	defer m.unlock()
	now := m.clock.Now()
	if timedOut := j.endContext(now); timedOut {
		// A timeout must read the same whichever timer is first:
		//  1. The context's deadline passes, and the call returns its own error.
		//  2. The loop wakes, and would have failed the call with the Core's.
		m.core.Advance(now)
	}
	m.core.done(now, &result)
	if j.run != m.run {
		m.core.endSessions()
		m.dispatch(now)
		return nil
	}
	more := m.takeCall(j, now)
	m.dispatch(now)
	if !more {
		*j = job{}
		m.finished = j
		return nil
	}
	return j
}

func (j *job) endContext(now time.Time) (timedOut bool) {
	if j.timed != nil {
		j.timed.end()
		return !now.Before(j.timed.deadline)
	}
	j.cancel(nil)
	delete(j.machine.expirable, j.call.ID)
	return errors.Is(j.ctx.Err(), context.DeadlineExceeded)
}

// dispatch follows every input, under the lock, which unlock must then release. It starts the calls that the Core
// wants, and passes on its output.
func (m *Machine) dispatch(now time.Time) {
	for m.takeCall(m.spare, now) {
		m.run.pool.Start(m.spare)
		m.spare, m.finished = m.finished, nil
		if m.spare == nil {
			m.spare = &job{}
		}
	}
	if m.run.active() {
		m.run.wakeIfSooner(m.core.Deadline(), m.core.Err())
	}
	m.publish()
}

// unlock releases the lock, and then closes the sessions that have ended under it.
func (m *Machine) unlock() {
	if len(m.ended) == 0 {
		m.mu.Unlock()
		return
	}
	var room [2]backend.Session
	ended := append(room[:0], m.ended...)
	clear(m.ended)
	m.ended = m.ended[:0]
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
