package kernel

import (
	"context"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/pins"
)

// Detach implements [backend.Backend]. It leaves a sandbox alone that is marked
// for another pod.
func (b *Backend) Detach(ctx context.Context, uid string, sandbox backend.Sandbox, part backend.Part) error {
	if err := b.beginCall(ctx, pins.CheckUID(uid), checkPart(part)); err != nil {
		return err
	}
	defer b.endCall()
	return retryInterrupted(ctx, func() error { return b.detach(ctx, uid, sandbox, part) })
}

func (b *Backend) detach(ctx context.Context, uid string, sandbox backend.Sandbox, part backend.Part) error {
	given, others, err := b.sessions(uid, sandbox)
	if err != nil {
		return err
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

func (s *sandboxSession) detach(ctx context.Context, hint string, part backend.Part) error {
	if err := s.enter(ctx, hint); err != nil {
		return err
	}
	defer s.leave()
	var err error
	if part == backend.Control {
		err = s.clearControl(ctx)
	} else {
		err = s.detachHooks(ctx, part)
	}
	unmarkErr := s.unmarkIfEmpty()
	return backend.Join(err, unmarkErr, s.releaseTailCalls(part))
}

// detachHooks also serves a sandbox that is gone: that has no devices, so all its
// entries are stale.
func (s *sandboxSession) detachHooks(ctx context.Context, part backend.Part) error {
	if s.ns != nil {
		if err := s.listDevices(ctx); err != nil {
			return err
		}
	}
	return s.eachDevice(ctx, part, func(d *device) error {
		var errs []error
		for _, h := range s.hooks(d, part, allHooks) {
			errs = append(errs, s.b.remove(h))
		}
		return backend.Join(errs...)
	})
}

// detachIfGone leaves a sandbox alone that still exists. Nothing tells which of
// a pod's sandboxes it runs in: an ADD for an older one can arrive last.
func (s *sandboxSession) detachIfGone(ctx context.Context, part backend.Part) error {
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
