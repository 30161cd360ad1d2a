package fsm

import (
	"context"
	"errors"
	"log/slog"
	"runtime/debug"
)

// publish passes the Core's output on. It runs under the lock.
func (m *Machine) publish(out Output) {
	for _, id := range out.Expired {
		m.expire(id)
	}
	for i := range out.Answers {
		m.answerSandbox(&out.Answers[i])
	}
	m.transitions.push(m, out.Transitions)
	m.notices.push(m, out.Notices)
	m.logs.push(m, out.Notices)
	if m.uninstalled != nil && m.core.Uninstalled() {
		close(m.uninstalled)
		m.uninstalled = nil
	}
}

// backlog is how far an observer may fall behind.
const backlog = 1 << 16

// feed hands items to one observer, in order, on a goroutine that exists only
// while there are some. Its fields are guarded by the machine's lock.
type feed[T Transition | Notice] struct {
	deliver func(T)
	waiting []T
	active  bool
}

func (f *feed[T]) push(m *Machine, items []T) {
	if f.deliver == nil || len(items) == 0 {
		return
	}
	f.waiting = append(f.waiting, items...)
	if excess := len(f.waiting) - backlog; excess > 0 {
		f.waiting = f.waiting[excess:]
		m.dropped += uint64(excess)
	}
	if !f.active {
		f.active = true
		m.goroutines++
		go f.drain(m)
	}
}

func (f *feed[T]) drain(m *Machine) {
	var batch []T
	for {
		m.mu.Lock()
		batch, f.waiting = f.waiting, batch[:0]
		if len(batch) == 0 {
			f.active, f.waiting = false, nil
			m.exit()
			m.mu.Unlock()
			return
		}
		m.mu.Unlock()
		for _, item := range batch {
			f.deliverOne(m, item)
		}
	}
}

func (f *feed[T]) deliverOne(m *Machine, item T) {
	defer func() {
		if value := recover(); value != nil {
			m.logger.Error("an observer panicked", "panic", value, "stack", string(debug.Stack()))
		}
	}()
	f.deliver(item)
}

func (m *Machine) log(n Notice) {
	level, subject := slog.LevelInfo, "pod"
	var attrs []slog.Attr
	if n.Pod.UID == "" {
		subject = "listing leftovers"
	} else {
		attrs = append(attrs, slog.String("pod", n.Pod.String()), slog.String("uid", n.Pod.UID))
	}
	if n.Reason != "" {
		attrs = append(attrs, slog.String("reason", n.Reason))
	}
	if n.Err != nil {
		level = slog.LevelWarn
		attrs = append(attrs, slog.String("op", string(n.Op)), slog.String("error", n.Err.Error()), slog.Int("failures", n.Failures))
	}
	if n.Kind == NoticeStillFailing {
		attrs = append(attrs, slog.Duration("for", n.Time.Sub(n.Since)))
	} else if p := (*panicError)(nil); errors.As(n.Err, &p) {
		attrs = append(attrs, slog.String("stack", p.stack))
	}
	m.logger.LogAttrs(context.Background(), level, subject+" "+string(n.Kind), attrs...)
}
