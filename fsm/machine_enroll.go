package fsm

import (
	"context"
	"fmt"
	"slices"

	"github.com/podenroll/podenroll/fsm/internal/podstate"
)

// waiter is a call of Enroll.
type waiter struct {
	sandbox podstate.Location
	done    chan error
}

// Enroll is for a CNI ADD. It makes the pod wanted in the sandbox that its
// NetnsPath and IPs lead to, and returns once every part has been seen there.
// The annotation follows later, unless the pod is RuntimeOnly. The machine need not
// know the pod, and later updates without IPs, with an older sandbox's, or of unknown
// intent do not undo this. The pod's other sandboxes stay enforced for as long as they
// exist, so ADDs may come in any order.
//
// Failures are retried as always. If ctx ends first, the error matches both
// ctx's error and the pod's last failure, and the retries go on. Otherwise the
// error names an invalid field, or matches [ErrNotWanted], [ErrStopped] or, if
// that sandbox is gone or has not shown within the fast retries,
// [backend.ErrNoSandbox].
func (m *Machine) Enroll(ctx context.Context, pod Pod) error {
	w := &waiter{podstate.Location{IPs: slices.Clone(pod.IPs), Path: pod.NetnsPath}, make(chan error, 1)}
	if err := m.startEnroll(pod, w); err != nil {
		return err
	}
	var err error
	select {
	case err = <-w.done:
	case <-ctx.Done():
		err = m.abandonEnroll(pod.UID, w, ctx.Err())
	}
	if err != nil {
		return fmt.Errorf("fsm: enroll %q: %w", pod, err)
	}
	return nil
}

func (m *Machine) startEnroll(pod Pod, w *waiter) error {
	m.mu.Lock()
	defer m.unlock()
	if m.stopped {
		return fmt.Errorf("fsm: enroll %q: %w", pod, ErrStopped)
	}
	now := m.clock.Now()
	if err := m.core.Enroll(now, pod); err != nil {
		return err
	}
	m.waiters[pod.UID] = append(m.waiters[pod.UID], w)
	m.dispatch(now)
	return nil
}

func (m *Machine) abandonEnroll(uid string, w *waiter, err error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(w.done) > 0 {
		return <-w.done
	}
	m.setWaiters(uid, slices.DeleteFunc(m.waiters[uid], func(other *waiter) bool { return other == w }))
	if status, _ := m.core.Status(uid); status.Err != nil {
		return fmt.Errorf("%w; %s failed: %w", err, status.Op, status.Err)
	}
	if p := m.core.pods[uid]; p != nil && p.backendCall != nil {
		return fmt.Errorf("%w; %s has not returned", err, p.backendCall.op)
	}
	return err
}

// answer ends the Enroll calls that wait for a pod.
func (m *Machine) answer(uid string, err error) {
	for _, w := range m.waiters[uid] {
		w.done <- err
	}
	delete(m.waiters, uid)
}

// answerSandbox ends the Enroll calls that named one sandbox.
func (m *Machine) answerSandbox(a *Answer) {
	var others []*waiter
	for _, w := range m.waiters[a.Pod.UID] {
		if w.sandbox.Equal(locationOf(&a.Pod)) {
			w.done <- a.Err
		} else {
			others = append(others, w)
		}
	}
	m.setWaiters(a.Pod.UID, others)
}

func (m *Machine) setWaiters(uid string, waiters []*waiter) {
	if len(waiters) == 0 {
		delete(m.waiters, uid)
	} else {
		m.waiters[uid] = waiters
	}
}
