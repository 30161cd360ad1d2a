package backend

import (
	"context"
	"fmt"
)

// FromBackend returns a Dataplane with only a default plan: control, xdp and tc, each
// after those before it.
func FromBackend(b Backend) Dataplane { return adapter{b} }

type adapter struct{ Backend }

func (a adapter) Open(target Target) Session {
	s := &adapterSession{backend: a.Backend, uid: target.UID}
	if !target.Leaving {
		s.plan = target.Plan
	}
	return s
}

type adapterSession struct {
	backend   Backend
	uid, plan string
}

func (s *adapterSession) Resolve(ctx context.Context, pod Pod) (Sandbox, error) {
	return s.backend.Resolve(ctx, pod)
}

func (s *adapterSession) Inspect(ctx context.Context, sandbox Sandbox) (Report, error) {
	report, err := s.backend.Inspect(ctx, s.uid, sandbox)
	if s.plan != "" && report.Running {
		return Report{}, fmt.Errorf("plan %q: %w: a Backend has none, so give the machine a Dataplane", s.plan, ErrUnknownPlan)
	}
	return report, err
}

func (s *adapterSession) Attach(ctx context.Context, sandbox Sandbox, name string) error {
	part, ok := BuiltIn(name)
	if !ok {
		return errNoSuchPart(name)
	}
	return s.backend.Attach(ctx, s.uid, sandbox, part)
}

func (s *adapterSession) Detach(ctx context.Context, sandbox Sandbox, name string) error {
	part, ok := BuiltIn(name)
	if !ok {
		return errNoSuchPart(name)
	}
	return s.backend.Detach(ctx, s.uid, sandbox, part)
}

func (s *adapterSession) Close() {}

func errNoSuchPart(name string) error {
	return fmt.Errorf("there is no part %q: a Backend has control, xdp and tc", name)
}
