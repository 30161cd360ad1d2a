package fsm

import (
	"context"
	"errors"
	"log/slog"

	"github.com/podenroll/podenroll/fsm/internal/callerr"
)

// publish passes the Core's output on. It runs under the lock.
func (m *Machine) publish() {
	if m.core.hasOutput() {
		m.deliver(m.core.Drain())
	}
	if m.uninstalled != nil && m.core.Uninstalled() {
		close(m.uninstalled)
		m.uninstalled = nil
	}
}

func (m *Machine) deliver(out Output) {
	for _, id := range out.Expired {
		if cancel := m.expirable[id]; cancel != nil {
			cancel(context.DeadlineExceeded)
		}
	}
	for i := range out.Answers {
		m.answerSandbox(&out.Answers[i])
	}
	m.ended = append(m.ended, out.Sessions...)
	m.transitions.Push(out.Transitions)
	m.notices.Push(out.Notices)
	m.logs.Push(out.Notices)
}

func (m *Machine) log(n Notice) {
	level, subject := slog.LevelInfo, "pod"
	var attrs []slog.Attr
	switch {
	case n.Plan != "":
		subject = "plan"
		attrs = append(attrs, slog.String("plan", n.Plan))
	case n.Pod.UID == "":
		subject = "listing leftovers"
	default:
		attrs = append(attrs, slog.String("pod", n.Pod.String()), slog.String("uid", n.Pod.UID))
	}
	if n.Reason != "" {
		attrs = append(attrs, slog.String("reason", n.Reason))
	}
	if n.Kind == NoticeDoubtful || n.Kind == NoticeSkipsOthers {
		level = slog.LevelWarn
	}
	if n.Err != nil {
		level = slog.LevelWarn
		attrs = append(attrs, slog.String("op", string(n.Op)), slog.String("error", n.Err.Error()), slog.Int("failures", n.Failures))
	}
	var recovered *callerr.Panic
	if n.Kind == NoticeStillFailing {
		attrs = append(attrs, slog.Duration("for", n.Time.Sub(n.Since)))
	} else if errors.As(n.Err, &recovered) {
		attrs = append(attrs, slog.String("stack", recovered.Stack))
	}
	m.logger.LogAttrs(context.Background(), level, subject+" "+string(n.Kind), attrs...)
}
