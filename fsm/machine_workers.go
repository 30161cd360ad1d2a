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
	ctx    context.Context
	cancel context.CancelCauseFunc
	call   Call          // its ID is zero between calls
	wake   chan struct{} // gets a token when a resting worker is given a call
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
			if free != nil {
				free.call, free = call, nil
			} else {
				m.hire(r).call = call
			}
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
		w.ctx, w.cancel = context.WithCancelCause(r.ctx)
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
			call := w.call
			m.mu.Unlock()
			result := call.Do(w.ctx, m.backend, m.annotator)
			result.Aborted = result.Err != nil && w.run.ctx.Err() != nil
			m.mu.Lock()
			m.finish(w, &result)
		}
		m.mu.Unlock()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	w.cancel(nil)
	m.workers = slices.DeleteFunc(m.workers, func(other *worker) bool { return other == w })
	m.exit()
}

// finish hands in a result, and gives the worker its next call, a rest, or its
// leave.
func (m *Machine) finish(w *worker, result *Result) {
	w.call.ID = 0
	now := m.clock.Now()
	m.core.Done(now, *result)
	if w.ctx.Err() != nil { // its call has expired, or its run has stopped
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
