package fsm

import (
	"context"
	"slices"
	"time"
)

// worker is a goroutine that makes calls for as long as the Core has one ready.
// Its fields are guarded by the machine's lock.
type worker struct {
	run    *run
	ctx    context.Context
	cancel context.CancelCauseFunc
	call   Call // its ID is zero between calls
}

// dispatch follows every input, under the lock. It starts the calls that the
// Core wants, the first on free if that is not nil, and passes on its output.
func (m *Machine) dispatch(now time.Time, free *worker) {
	r := m.run
	for r != nil && r.ctx.Err() == nil {
		call, ok := m.core.Next(now)
		if !ok {
			if deadline := m.core.Deadline(); m.core.Err() != nil || !deadline.IsZero() && (r.armed.IsZero() || deadline.Before(r.armed)) {
				r.armed = deadline
				r.rouse()
			}
			break
		}
		if free != nil && free.run == r && free.ctx.Err() == nil {
			free.call, free = call, nil
			continue
		}
		w := &worker{run: r, call: call}
		w.ctx, w.cancel = context.WithCancelCause(r.ctx)
		m.workers = append(m.workers, w)
		m.goroutines++
		go m.work(w, call)
	}
	m.publish(m.core.Drain())
}

func (m *Machine) work(w *worker, call Call) {
	for call.ID != 0 {
		call = m.finish(w, call.Do(w.ctx, m.backend, m.annotator))
	}
}

// finish hands in a result, and returns the worker's next call. If that is the
// zero Call, the worker has been retired.
func (m *Machine) finish(w *worker, result Result) Call {
	result.Aborted = result.Err != nil && w.run.ctx.Err() != nil
	m.mu.Lock()
	defer m.mu.Unlock()
	w.call.ID = 0
	now := m.clock.Now()
	m.core.Done(now, result)
	m.dispatch(now, w)
	if w.call.ID == 0 {
		w.cancel(nil)
		m.workers = slices.DeleteFunc(m.workers, func(other *worker) bool { return other == w })
		m.exit()
	}
	return w.call
}

// expire ends the context of a call that has timed out.
func (m *Machine) expire(id uint64) {
	for _, w := range m.workers {
		if w.call.ID == id {
			w.cancel(context.DeadlineExceeded)
		}
	}
}
