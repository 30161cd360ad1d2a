package replay

import (
	"context"
	"slices"

	"github.com/podenroll/podenroll/backend"
)

// sessions stands between a daemon and its dataplane, and keeps track of what is open.
type sessions struct {
	backend.Dataplane
	misused func(how string)
	open    []*session
	// refusal, while it is set, is the error of each call, which has no effect.
	refusal error
}

func (s *sessions) Open(target backend.Target) backend.Session {
	opened := &session{inner: s.Dataplane.Open(target), all: s}
	s.open = append(s.open, opened)
	return opened
}

// closeAll does what the death of a process does. It takes nil for a daemon without plans.
func (s *sessions) closeAll() {
	for s != nil && len(s.open) > 0 {
		s.open[len(s.open)-1].Close()
	}
}

type session struct {
	inner  backend.Session
	all    *sessions
	closed bool
}

// admit returns why a call may not reach the dataplane.
func (s *session) admit() error {
	if s.closed {
		s.all.misused("a session is used after it was closed")
		return context.Canceled
	}
	return s.all.refusal
}

func (s *session) Resolve(ctx context.Context, pod backend.Pod) (backend.Sandbox, error) {
	if err := s.admit(); err != nil {
		return backend.Sandbox{}, err
	}
	return s.inner.Resolve(ctx, pod)
}

func (s *session) Inspect(ctx context.Context, sandbox backend.Sandbox) (backend.Report, error) {
	if err := s.admit(); err != nil {
		return backend.Report{}, err
	}
	return s.inner.Inspect(ctx, sandbox)
}

func (s *session) Attach(ctx context.Context, sandbox backend.Sandbox, part string) error {
	if err := s.admit(); err != nil {
		return err
	}
	return s.inner.Attach(ctx, sandbox, part)
}

func (s *session) Detach(ctx context.Context, sandbox backend.Sandbox, part string) error {
	if err := s.admit(); err != nil {
		return err
	}
	return s.inner.Detach(ctx, sandbox, part)
}

func (s *session) Close() {
	if s.closed {
		s.all.misused("a session is closed twice")
		return
	}
	s.closed = true
	i := slices.Index(s.all.open, s)
	s.all.open = slices.Delete(s.all.open, i, i+1)
	s.inner.Close()
}

// checkNoSessionIsIdle is for a daemon at rest. With no call in flight no pod waits for a worker,
// so no attempt is under way.
func (p *player) checkNoSessionIsIdle() {
	if p.sessions == nil || p.daemon == nil || p.inFlight > 0 {
		return
	}
	if len(p.sessions.open)+p.daemon.openSessions() > 0 {
		p.violated(lifecycle, "a session stays open between attempts, and would keep a dead sandbox alive")
	}
}
