package fake

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/internal/plans"
)

var _ backend.PlanWorld = (*Kernel)(nil)

// StartPlans is [Kernel.Start] for a daemon with plans, by name; "" is the default, and without
// it that is control, xdp and tc. A part that is none of those three must be among the steps.
// [Kernel.Fail] and [Kernel.Hold] also reach the steps' calls.
func (k *Kernel) StartPlans(program string, byName map[string][]backend.PartSpec, steps map[string]backend.Step) (backend.Dataplane, error) {
	runner, err := plans.New(plans.Config{Steps: steps, Store: noteStore{k}})
	if err != nil {
		return nil, fmt.Errorf("fake: %w", err)
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		if err := runner.Check(byName[name], nil); err != nil {
			return nil, fmt.Errorf("fake: plan %q: %w", name, err)
		}
	}
	return &dataplane{daemon: k.start(program), runner: runner, plans: maps.Clone(byName)}, nil
}

// dataplane is the Dataplane of one process on a Kernel.
type dataplane struct {
	daemon *daemon
	runner *plans.Runner
	plans  map[string][]backend.PartSpec
}

func (p *dataplane) Open(target backend.Target) backend.Session {
	builtIn := backend.FromBackend(p.daemon).Open(backend.Target{UID: target.UID})
	base := &baseSession{Session: builtIn, dataplane: p, uid: target.UID, plan: target.Plan}
	return &faultySession{Session: p.runner.Open(target, base), daemon: p.daemon, uid: target.UID}
}

func (p *dataplane) List(ctx context.Context) ([]string, error) {
	marked, err := p.daemon.List(ctx)
	if err != nil {
		return nil, err
	}
	return p.runner.List(ctx, marked)
}

// faultySession puts the calls of steps under holds and faults, as those of the built-in
// parts are.
type faultySession struct {
	backend.Session
	daemon *daemon
	uid    string
}

func (s *faultySession) Attach(ctx context.Context, sandbox backend.Sandbox, part string) error {
	return s.call(ctx, part, backend.AttachOp(part), func(ctx context.Context) error { return s.Session.Attach(ctx, sandbox, part) })
}

func (s *faultySession) Detach(ctx context.Context, sandbox backend.Sandbox, part string) error {
	return s.call(ctx, part, backend.DetachOp(part), func(ctx context.Context) error { return s.Session.Detach(ctx, sandbox, part) })
}

func (s *faultySession) call(ctx context.Context, part string, op backend.Op, work func(context.Context) error) error {
	if _, builtIn := backend.BuiltIn(part); builtIn {
		return work(ctx)
	}
	return s.daemon.call(ctx, op, s.uid, func(ctx context.Context) error {
		// A step is the user's code, which may block, and may call the Kernel.
		s.daemon.kernel.mu.Unlock()
		defer s.daemon.kernel.mu.Lock()
		return work(ctx)
	})
}

// baseSession is a [plans.Base].
type baseSession struct {
	backend.Session
	dataplane *dataplane
	uid, plan string
}

func (s *baseSession) Plan(context.Context) ([]backend.PartSpec, error) {
	plan, known := s.dataplane.plans[s.plan]
	if !known && s.plan != "" {
		return nil, fmt.Errorf("plan %q: %w", s.plan, backend.ErrUnknownPlan)
	}
	return plan, nil
}

// locked runs work under the kernel's lock, unless the daemon has crashed.
func (s *baseSession) locked(work func(k *Kernel) error) error {
	k := s.dataplane.daemon.kernel
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.daemon != s.dataplane.daemon {
		return errCrashed
	}
	return work(k)
}

func (s *baseSession) Visit(_ context.Context, sandbox backend.Sandbox, fn func(plans.Place) error) error {
	var place plans.Place
	err := s.locked(func(k *Kernel) error {
		ns := k.byCookie.get(sandbox.Cookie)
		if ns == nil {
			return backend.ErrNoSandbox
		}
		place = plans.Place{Sandbox: ns.sandbox(), Netns: noNetns{}, Addresses: ns.ips, HasInterface: len(ns.interfaces) > 0}
		return k.checkOwner(s.uid, ns)
	})
	if err != nil {
		return err
	}
	return fn(place)
}

func (s *baseSession) Exists(_ context.Context, cookie uint64) (exists bool, err error) {
	err = s.locked(func(k *Kernel) error {
		exists = k.owners[cookie] == s.uid && k.byCookie.get(cookie) != nil
		return nil
	})
	return exists, err
}

func (s *baseSession) Mark(_ context.Context, sandbox backend.Sandbox) error {
	return s.locked(func(k *Kernel) error {
		ns := k.byCookie.get(sandbox.Cookie)
		if ns == nil {
			return backend.ErrNoSandbox
		}
		k.mark(s.uid, ns)
		return nil
	})
}

func (s *baseSession) Unmark(_ context.Context, cookie uint64) error {
	return s.locked(func(k *Kernel) error {
		k.dropMarkers(s.uid, func(m *marker) bool { return m.cookie == cookie && k.isBare(s.uid, m) })
		return nil
	})
}

// noNetns stands for a namespace that no thread can enter.
type noNetns struct{}

func (noNetns) Do(fn func() error) error { return fn() }
func (noNetns) FD() int                  { return -1 }
