package fsm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/podenroll/podenroll/clock"
	"github.com/podenroll/podenroll/fsm/internal/workers"
)

// stopGrace is how long a stop waits for calls and observers that ignore it. It
// is real time: nobody moves a fake clock for a machine that is stopping.
const stopGrace = time.Second

// run is one spell of driving the Core.
type run struct {
	ctx context.Context
	// calls is the parent of each call's context. It has ctx's values and not its
	// deadline, and is cancelled when the run stops.
	calls context.Context
	pool  *workers.Pool
	wake  chan struct{}
	armed time.Time // the deadline that the loop sleeps for; zero is for ever
}

// active reports whether the run exists, and may start calls.
func (r *run) active() bool { return r != nil && r.ctx.Err() == nil }

// Run makes the calls that the pods need until ctx ends, and then returns nil.
// The dataplane and the annotations stay as they are. Calls in flight are
// cancelled, and Run waits up to a second for them and for the observers, so it
// leaves no goroutine behind but one that ignores its context.
//
// It returns an error if it is already running, or on a bug in the state machine.
func (m *Machine) Run(ctx context.Context) error {
	m.mu.Lock()
	if m.running {
		m.mu.Unlock()
		return errors.New("fsm: Run is already running")
	}
	m.running, m.stopped = true, false
	m.mu.Unlock()

	defer func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.running, m.stopped = false, true
		for uid := range m.waiters {
			m.answer(uid, ErrStopped)
		}
	}()
	return m.drive(ctx, nil)
}

// Uninstall removes every part and every annotation, also of pods whose intent
// is unknown, of deleted pods that still run, and of orphans, and returns when
// nothing is left. From then on the machine enrolls no pod.
//
// It works with or without Run, but finishes only after [Machine.Synced]. So a
// program that only uninstalls calls Update for each pod, Synced, and Uninstall.
// If ctx ends first, the error says what is left.
func (m *Machine) Uninstall(ctx context.Context) error {
	if m.core.observing {
		return errors.New("fsm: uninstall: the machine only observes")
	}
	m.mu.Lock()
	now := m.clock.Now()
	m.core.Uninstall(now)
	if m.uninstalled == nil {
		m.uninstalled = make(chan struct{})
	}
	uninstalled := m.uninstalled
	m.dispatch(now)
	m.unlock()

	if err := m.drive(ctx, uninstalled); err != nil {
		return err
	}
	select {
	case <-uninstalled:
		return nil
	default:
		return fmt.Errorf("fsm: uninstall: %w; %w", ctx.Err(), m.remaining())
	}
}

// remaining says why an uninstall has not finished.
func (m *Machine) remaining() error {
	left := slices.DeleteFunc(m.Statuses(), func(s Status) bool { return s.State == Unmanaged })
	if i := slices.IndexFunc(left, func(s Status) bool { return s.Err != nil }); i >= 0 {
		return fmt.Errorf("%d pods are left, among them %q, where %s failed: %w", len(left), left[i].Pod, left[i].Op, left[i].Err)
	}
	switch stats := m.Stats(); {
	case !stats.Synced:
		return errors.New("the pod list was never declared complete: call Synced")
	case stats.ListErr != nil:
		return fmt.Errorf("leftovers cannot be listed: %w", stats.ListErr)
	}
	return fmt.Errorf("%d pods are left", len(left))
}

// drive runs the Core, once nobody else does, until ctx ends or until is closed.
func (m *Machine) drive(ctx context.Context, until <-chan struct{}) error {
	select {
	case m.driver <- struct{}{}:
		defer func() { <-m.driver }()
	case <-ctx.Done():
		return nil
	case <-until:
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	calls, cancelCalls := context.WithCancel(context.WithoutCancel(ctx))
	r := &run{ctx: ctx, calls: calls, pool: workers.NewPool(&m.goroutines, m.core.settings.Workers), wake: make(chan struct{}, 1)}
	defer func() {
		cancel() // first, so that a call which is cut short counts as aborted
		cancelCalls()
		m.stop(r)
	}()
	if m.watcher != nil && until == nil {
		m.goroutines.Go(func() { m.watch(ctx) })
	}
	for {
		deadline, err := m.tick(r)
		if err != nil {
			return err
		}
		if !m.sleep(r, deadline, until) {
			return nil
		}
	}
}

// tick does what is due, and returns the next deadline.
func (m *Machine) tick(r *run) (time.Time, error) {
	m.mu.Lock()
	defer m.unlock()
	m.run = r
	now := m.clock.Now()
	r.armed = now // the loop is awake, and needs no waking
	m.core.Advance(now)
	m.dispatch(now)
	r.armed = m.core.Deadline()
	return r.armed, m.core.Err()
}

// sleep reports whether the loop should go on.
func (m *Machine) sleep(r *run, deadline time.Time, until <-chan struct{}) bool {
	var alarm <-chan time.Time
	if !deadline.IsZero() {
		timer := clock.TimerAt(m.clock, deadline)
		if timer == nil {
			r.wakeLoop()
		} else {
			defer timer.Stop()
			alarm = timer.C()
		}
	}
	select {
	case <-alarm:
	case <-r.wake:
	case <-r.ctx.Done():
	case <-until:
		return false
	}
	return r.ctx.Err() == nil
}

// wakeIfSooner wakes the loop if it sleeps past the Core's deadline, or the Core is broken.
func (r *run) wakeIfSooner(deadline time.Time, broken error) {
	sooner := !deadline.IsZero() && (r.armed.IsZero() || deadline.Before(r.armed))
	if sooner || broken != nil {
		r.armed = deadline
		r.wakeLoop()
	}
}

func (r *run) wakeLoop() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

// stop waits for the machine's goroutines, once their calls have been cancelled.
func (m *Machine) stop(r *run) {
	m.mu.Lock()
	m.run = nil
	m.core.endSessions()
	m.publish()
	m.unlock()
	r.pool.Close()
	m.goroutines.Wait(stopGrace)
}
