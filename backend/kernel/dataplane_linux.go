package kernel

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/pins"
	"github.com/podenroll/podenroll/internal/inflight"
	"github.com/podenroll/podenroll/retry"
)

var _ backend.Dataplane = (*Backend)(nil)

// Open implements [backend.Dataplane]. The session holds descriptors of the pod's namespace
// until it is closed, or the Backend is.
func (b *Backend) Open(target backend.Target) backend.Session {
	pod := &podSession{b: b, uid: target.UID, planName: target.Plan, leaving: target.Leaving}
	b.sessions.add(pod)
	return &session{pod: pod, withSteps: b.steps.Open(target, pod)}
}

// session is what the state machine gets. It frames each call, which then goes through
// package plans, where the steps are added, to the podSession.
type session struct {
	pod       *podSession
	withSteps backend.Session
}

func (s *session) Resolve(ctx context.Context, pod backend.Pod) (sandbox backend.Sandbox, err error) {
	err = s.call(ctx, pins.CheckUID(pod.UID), func() (err error) {
		sandbox, err = s.withSteps.Resolve(ctx, pod)
		return err
	})
	return sandbox, err
}

func (s *session) Inspect(ctx context.Context, sandbox backend.Sandbox) (report backend.Report, err error) {
	err = s.call(ctx, nil, func() (err error) {
		if err := s.pod.b.store.Refresh(); err != nil {
			return err
		}
		report, err = s.withSteps.Inspect(ctx, sandbox)
		return err
	})
	return report, err
}

func (s *session) Attach(ctx context.Context, sandbox backend.Sandbox, part string) error {
	return s.call(ctx, s.pod.b.checkMayChange(), func() error { return s.withSteps.Attach(ctx, sandbox, part) })
}

func (s *session) Detach(ctx context.Context, sandbox backend.Sandbox, part string) error {
	return s.call(ctx, s.pod.b.checkMayChange(), func() error {
		s.pod.forgetView() // a removal goes by what is there now
		s.pod.usePlanIfLoaded()
		if s.pod.outlives(part) {
			// A packet may yet need it, or be in a replaced program that reads what a step has set up.
			if err := inflight.Wait(); err != nil {
				return err
			}
		}
		return s.withSteps.Detach(ctx, sandbox, part)
	})
}

// outlives reports whether the pod stays enrolled, on a plan without the part.
func (p *podSession) outlives(part string) bool {
	return !p.leaving && !slices.ContainsFunc(p.currentPlan().specs, func(spec backend.PartSpec) bool { return spec.Name == part })
}

func (s *session) Close() { s.withSteps.Close() }

var errSessionClosed = errors.New("the session is closed")

// call takes the result of checking the call's arguments.
func (s *session) call(ctx context.Context, invalid error, work func() error) (err error) {
	b := s.pod.b
	if err := b.beginCall(ctx, pins.CheckUID(s.pod.uid), invalid); err != nil {
		return err
	}
	defer b.endCall()
	if !b.sessions.has(s.pod) {
		return errSessionClosed
	}
	defer func() { err = backend.Join(err, s.pod.endCall()) }()
	s.pod.beginCall()
	return work()
}

func (b *Backend) checkMayChange() error {
	if b.cfg.Observe {
		return retry.Mark(fmt.Errorf("the backend only observes (Config.Observe): %w", errors.ErrUnsupported), retry.Permanent, 0)
	}
	return nil
}

// openSessions lets the Backend's Close end those that nobody else has.
type openSessions struct {
	mu  sync.Mutex
	all map[*podSession]bool
}

func (o *openSessions) add(p *podSession) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.all == nil {
		o.all = map[*podSession]bool{}
	}
	o.all[p] = true
}

func (o *openSessions) has(p *podSession) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.all[p]
}

// remove reports whether the session was open. Only then may the caller release it.
func (o *openSessions) remove(p *podSession) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	wasOpen := o.all[p]
	delete(o.all, p)
	return wasOpen
}

func (o *openSessions) closeAll() {
	o.mu.Lock()
	all := slices.Collect(maps.Keys(o.all))
	o.mu.Unlock()
	for _, p := range all {
		p.Close()
	}
}
