package kernel

import (
	"context"

	"github.com/podenroll/podenroll/backend"
)

// Attach implements [backend.Backend].
func (b *Backend) Attach(ctx context.Context, uid string, sandbox backend.Sandbox, part backend.Part) error {
	if err := b.begin(ctx, checkUID(uid), checkPart(part)); err != nil {
		return err
	}
	defer b.end()
	given, earlier, err := b.sites(uid, sandbox)
	if err != nil {
		return err
	}
	if given == nil {
		if owner := b.store.owner(sandbox.Cookie); owner != nil {
			return conflict(owner)
		}
		return backend.ErrNoSandbox
	}
	if err := given.enter(ctx, sandbox.Path); err != nil {
		return err
	}
	defer given.leave()
	if given.ns == nil || given.mistaken {
		return backend.ErrNoSandbox
	}
	if err := given.mark(); err != nil {
		return err
	}
	clearEarlier := func() (err error) {
		for _, s := range earlier {
			err = backend.Join(err, during("in an earlier sandbox", s.detachIfGone(ctx, part)))
		}
		return err
	}
	// Old control state makes room for the new. Old hooks are slow to remove, and
	// can wait until the pod is covered.
	if part == backend.Control {
		return backend.Join(clearEarlier(), given.attach(ctx, part))
	}
	return backend.Join(given.attach(ctx, part), clearEarlier())
}

// Detach implements [backend.Backend]. It leaves a sandbox alone that is marked
// for another pod.
func (b *Backend) Detach(ctx context.Context, uid string, sandbox backend.Sandbox, part backend.Part) error {
	if err := b.begin(ctx, checkUID(uid), checkPart(part)); err != nil {
		return err
	}
	defer b.end()
	given, others, err := b.sites(uid, sandbox)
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

func (s *site) attach(ctx context.Context, part backend.Part) error {
	if part != backend.Control || s.b.controlOnly() {
		if err := s.listDevices(); err != nil {
			return err
		}
	}
	if part == backend.Control {
		if err := s.nothingToAttachTo(part); err != nil {
			return err
		}
		return s.setControl(ctx)
	}
	// XDP comes before TC, so a daemon that has moved from the one to the other
	// would remove its old program before the new one is there.
	if part == backend.XDP && !s.b.uses(backend.XDP) && s.b.uses(backend.TC) {
		if runs, err := s.runsOurXDP(); err != nil {
			return err
		} else if runs {
			if err := s.attachHooks(ctx, backend.TC); err != nil {
				return during("attach TC in place of XDP", err)
			}
		}
	}
	return s.attachHooks(ctx, part)
}

func (s *site) runsOurXDP() (bool, error) {
	for _, d := range s.devices {
		if d.xdp == 0 {
			continue
		}
		if _, ours, err := s.b.identify(d.xdp); ours || err != nil {
			return ours, err
		}
	}
	return false, nil
}

func (s *site) attachHooks(ctx context.Context, part backend.Part) error {
	// Adding comes before removing, so that a program that moves to another hook
	// leaves no gap.
	err := s.eachDevice(ctx, part, func(d *device) error {
		hooks := s.hooks(d, part, true)
		for i := range hooks {
			if err := hooks[i].keepWhileDown(); err != nil {
				return err
			}
		}
		for _, wanted := range [...]bool{true, false} {
			for _, h := range hooks {
				if (h.want != nil) != wanted {
					continue
				}
				if err := h.converge(); err != nil {
					return err
				}
			}
		}
		return s.uncoverable(d, part)
	})
	s.marker.swept[part] = err == nil
	return backend.Join(err, s.nothingToAttachTo(part))
}

// detachIfGone leaves a sandbox alone that still exists. Nothing tells which of
// a pod's sandboxes it runs in: an ADD for an older one can arrive last.
func (s *site) detachIfGone(ctx context.Context, part backend.Part) error {
	if lives, err := s.lives(ctx); lives || err != nil {
		return err
	}
	return s.detach(ctx, "", part)
}

func (s *site) detach(ctx context.Context, hint string, part backend.Part) error {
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
	return backend.Join(err, s.unmarkIfEmpty())
}

func (s *site) detachHooks(ctx context.Context, part backend.Part) error {
	if s.ns != nil {
		if err := s.listDevices(); err != nil {
			return err
		}
	}
	return s.eachDevice(ctx, part, func(d *device) error {
		var errs []error
		for _, h := range s.hooks(d, part, true) {
			h.want = nil
			errs = append(errs, h.converge())
		}
		return backend.Join(errs...)
	})
}

// eachDevice calls work for every interface, the eligible ones first, and then
// removes the entries of interfaces that are gone.
func (s *site) eachDevice(ctx context.Context, part backend.Part, work func(*device) error) error {
	var names []string
	var eligible, others []*device
	for i := range s.devices {
		if d := &s.devices[i]; d.eligible {
			names, eligible = append(names, d.Name), append(eligible, d)
		} else {
			others = append(others, d)
		}
	}
	errs := []error{backend.EachInterface(ctx, names, func(i int) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return work(eligible[i])
	})}
	for _, d := range others {
		errs = append(errs, during(d.Name, work(d)))
	}
	for _, e := range s.strays(part) {
		errs = append(errs, s.forget(e))
	}
	return backend.Join(errs...)
}
