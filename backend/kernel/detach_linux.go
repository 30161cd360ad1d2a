package kernel

import (
	"context"

	"github.com/podenroll/podenroll/backend"
)

// Detach implements [backend.Backend]. It leaves a sandbox alone that is marked
// for another pod.
func (b *Backend) Detach(ctx context.Context, uid string, sandbox backend.Sandbox, part backend.Part) error {
	invalid := backend.Join(checkPart(part), b.checkMayChange())
	return b.call(ctx, uid, invalid, func(p *podSession) error { return p.Detach(ctx, sandbox, part.String()) })
}

// Detach implements [backend.Session].
func (p *podSession) Detach(ctx context.Context, sandbox backend.Sandbox, name string) error {
	part, err := partNamed(name)
	if err != nil {
		return err
	}
	defer p.forgetView()
	return p.retrying(ctx, func() error { return p.detach(ctx, sandbox, part) })
}

func (p *podSession) detach(ctx context.Context, sandbox backend.Sandbox, part partID) error {
	given, others, err := p.sandboxes(sandbox)
	if err != nil {
		return err
	}
	if part.name != "" {
		if err := p.b.store.ForgetCgroupLink(p.uid, part.name); err != nil {
			return err
		}
	}
	var errs []error
	if given != nil {
		errs = append(errs, given.detach(ctx, sandbox.Path, part))
	}
	for _, s := range others {
		errs = append(errs, s.detach(ctx, "", part))
	}
	return backend.Join(errs...)
}

func (s *sandboxSession) detach(ctx context.Context, hint string, part partID) error {
	if err := s.enter(ctx, hint); err != nil {
		return err
	}
	defer s.leave()
	var err error
	if part.kind == backend.Control {
		err = s.clearControl(ctx)
	} else {
		err = s.detachPrograms(ctx, part)
	}
	return backend.Join(err, s.finishRemoval(part.kind))
}

// finishRemoval removes the marker after the last part, and releases the program arrays that the
// sandbox no longer needs. Those may be an earlier pod's, so a part without programs needs it too.
func (s *sandboxSession) finishRemoval(part backend.Part) error {
	unmarkErr := s.unmarkIfEmpty()
	return backend.Join(unmarkErr, s.releaseTailCalls(part))
}

// detachPrograms also serves a sandbox that is gone: that has no devices, so all its
// entries are stale.
func (s *sandboxSession) detachPrograms(ctx context.Context, part partID) error {
	if s.ns != nil {
		if err := s.listDevices(ctx); err != nil {
			return err
		}
	}
	own := s.as(s.plan.setOf(part.name))
	return backend.Join(own.detachHooks(ctx, part.kind), own.forgetCgroupRecord())
}

func (s *sandboxSession) detachHooks(ctx context.Context, part backend.Part) error {
	return s.eachDevice(ctx, part, func(d *device) error {
		var errs []error
		for _, h := range s.hooks(d, part, allHooks) {
			h.Unneeded = true // see session.Detach
			errs = append(errs, s.b.remove(h))
		}
		return backend.Join(errs...)
	})
}

// detachIfGone leaves a sandbox alone that still exists. Nothing tells which of
// a pod's sandboxes it runs in: an ADD for an older one can arrive last.
func (s *sandboxSession) detachIfGone(ctx context.Context, part partID) error {
	exists, err := s.searchForSandbox(ctx)
	if err != nil || exists {
		return err
	}
	return s.detach(ctx, "", part)
}

// searchForSandbox finds out whether a marked sandbox still exists, and is the pod's.
func (s *sandboxSession) searchForSandbox(ctx context.Context) (exists bool, err error) {
	if err := s.enter(ctx, ""); err != nil {
		return false, err
	}
	defer s.leave()
	if s.ns == nil {
		return s.hasLiveLink()
	}
	return s.running(), nil
}
