package fsm

import (
	"context"
	"slices"
	"time"
)

// worker is a goroutine that makes calls. Between them it rests, since starting
// one costs more than most calls. Its fields are guarded by the machine's lock.
type worker struct {
	run    *run
	call   Call        // its ID is zero between calls
	ctx    callContext // of the call
	cancel context.CancelCauseFunc
	wake   chan struct{} // gets a token when a resting worker is given a call
}

// callContext ends when its call returns or times out, or the machine stops.
type callContext struct {
	context.Context
	deadline time.Time // zero unless the clock is the real one
}

func (c callContext) Deadline() (time.Time, bool) { return c.deadline, !c.deadline.IsZero() }

func (c callContext) Err() error {
	if c.Context.Err() == nil {
		return nil
	}
	return context.Cause(c.Context)
}

func (m *Machine) assign(w *worker, call *Call, now time.Time) {
	w.call = *call
	// The stop cancels each call itself, which spares the run's context a lock.
	w.ctx.Context, w.cancel = context.WithCancelCause(w.run.values)
	if m.realClock {
		w.ctx.deadline = now.Add(m.core.settings.Timeout)
	}
}

// dispatch follows every input, under the lock. It starts the calls that the
// Core wants, the first on free if that is not nil, and passes on its output.
func (m *Machine) dispatch(now time.Time, free *worker) {
	if r := m.run; r != nil && r.ctx.Err() == nil {
		for {
			call, ok := m.core.Next(now)
			if !ok {
				break
			}
			if free == nil {
				free = m.hire(r)
			}
			m.assign(free, &call, now)
			free = nil
		}
		if deadline := m.core.Deadline(); m.core.Err() != nil || !deadline.IsZero() && (r.armed.IsZero() || deadline.Before(r.armed)) {
			r.armed = deadline
			r.rouse()
		}
	}
	m.publish(m.core.Drain())
}

// hire returns a worker that will look for its call once the lock is free.
func (m *Machine) hire(r *run) (w *worker) {
	if n := len(r.resting); n > 0 {
		w, r.resting = r.resting[n-1], r.resting[:n-1]
	} else {
		w = &worker{run: r, wake: make(chan struct{}, 1)}
		m.workers = append(m.workers, w)
		m.goroutines++
		go m.work(w)
	}
	w.wake <- struct{}{}
	return w
}

func (m *Machine) work(w *worker) {
	for range w.wake {
		m.mu.Lock()
		for w.call.ID != 0 {
			call, ctx, cancel := w.call, w.ctx, w.cancel
			m.mu.Unlock()
			result := call.Do(ctx, m.backend, m.annotator)
			cancel(nil)
			result.Aborted = result.Err != nil && w.run.ctx.Err() != nil
			m.mu.Lock()
			m.finish(w, &result)
		}
		m.mu.Unlock()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.workers = slices.DeleteFunc(m.workers, func(other *worker) bool { return other == w })
	m.exit()
}

// finish hands in a result, and gives the worker its next call, a rest, or its
// leave.
func (m *Machine) finish(w *worker, result *Result) {
	w.call.ID = 0
	now := m.clock.Now()
	m.core.Done(now, *result)
	if w.run.ctx.Err() != nil {
		m.dispatch(now, nil)
		close(w.wake)
		return
	}
	switch m.dispatch(now, w); {
	case w.call.ID != 0:
	case len(w.run.resting) < m.core.settings.Workers:
		w.run.resting = append(w.run.resting, w)
	default:
		close(w.wake)
	}
}

// expire ends the context of a call that has timed out.
func (m *Machine) expire(id uint64) {
	for _, w := range m.workers {
		if w.call.ID == id {
			w.cancel(context.DeadlineExceeded)
		}
	}
}
