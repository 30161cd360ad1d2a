package kernel

import (
	"context"
	"slices"

	"github.com/cilium/ebpf"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/failure"
	"github.com/podenroll/podenroll/backend/kernel/internal/hook"
	"github.com/podenroll/podenroll/backend/kernel/internal/programs"
)

// Attach implements [backend.Backend].
func (b *Backend) Attach(ctx context.Context, uid string, sandbox backend.Sandbox, part backend.Part) error {
	invalid := backend.Join(checkPart(part), b.checkMayChange(), b.checkIsBackend())
	return b.call(ctx, uid, invalid, func(p *podSession) error { return p.Attach(ctx, sandbox, part.String()) })
}

// Attach implements [backend.Session].
func (p *podSession) Attach(ctx context.Context, sandbox backend.Sandbox, name string) error {
	part, err := partNamed(name)
	if err != nil {
		return err
	}
	if slices.Contains(p.attached, name) {
		p.forgetView() // it does not show what the first attach did
	}
	err = p.retrying(ctx, func() error { return p.attach(ctx, sandbox, part) })
	p.attached = append(p.attached, name)
	if err == nil {
		p.finishPostponed(ctx, sandbox)
	}
	return err
}

func (p *podSession) attach(ctx context.Context, sandbox backend.Sandbox, part partID) error {
	given, earlier, err := p.sandboxes(sandbox)
	if err != nil {
		return err
	}
	if err := p.enterRunning(ctx, given, sandbox); err != nil {
		return err
	}
	defer given.leave()
	if err := given.mark(); err != nil {
		return err
	}

	if part.kind == backend.Control {
		// Old control state goes first, to make room for the new.
		clearErr := clearEarlier(ctx, earlier, part)
		return backend.Join(clearErr, given.attachControl(ctx))
	}
	// Old hooks are slow to remove, and can wait until the pod is covered.
	if err := given.listDevices(ctx); err != nil {
		return err
	}
	if part.name != "" {
		if err := given.as(given.plan.setOf(part.name)).attachNamed(ctx, earlier); err != nil {
			return err // an earlier sandbox may have the only record of a cgroup link
		}
		return clearEarlier(ctx, earlier, part)
	}
	attachErr := given.attachPrograms(ctx, part.kind)
	return backend.Join(attachErr, clearEarlier(ctx, earlier, part))
}

// clearEarlier detaches part from those of the pod's other sandboxes that are gone.
func clearEarlier(ctx context.Context, earlier []*sandboxSession, part partID) error {
	var errs []error
	for _, s := range earlier {
		errs = append(errs, failure.During("in an earlier sandbox", s.detachIfGone(ctx, part)))
	}
	return backend.Join(errs...)
}

func (s *sandboxSession) attachControl(ctx context.Context) error {
	if s.controlOnly() {
		if err := s.listDevices(ctx); err != nil {
			return err
		}
		if err := s.checkHasInterface(backend.Control); err != nil {
			return err
		}
	}
	return s.setControl(ctx)
}

func (s *sandboxSession) attachPrograms(ctx context.Context, part backend.Part) error {
	if part == backend.XDP && !s.uses(backend.XDP) && s.uses(backend.TC) {
		if err := s.attachTCInPlaceOfXDP(ctx); err != nil {
			return err
		}
	}
	return s.attachHooks(ctx, part)
}

// attachTCInPlaceOfXDP closes a gap for a daemon that has moved from XDP to TC.
// Parts are set up in order, so without it:
//  1. Attach for XDP removes the old program, which is no longer wanted.
//  2. Packets pass unjudged.
//  3. Attach for TC adds the new program.
func (s *sandboxSession) attachTCInPlaceOfXDP(ctx context.Context) error {
	runsOurs, err := s.runsOurXDP()
	if err != nil || !runsOurs {
		return err
	}
	return failure.During("attach TC in place of XDP", s.attachHooks(ctx, backend.TC))
}

func (s *sandboxSession) runsOurXDP() (bool, error) {
	for _, d := range s.devices {
		if d.XDP.Program == 0 {
			continue
		}
		found, err := s.b.identifier.Identify(ebpf.ProgramID(d.XDP.Program))
		if err != nil || found.Ours {
			return found.Ours, err
		}
	}
	return false, nil
}

func (s *sandboxSession) attachHooks(ctx context.Context, part backend.Part) error {
	err := s.eachDevice(ctx, part, func(d *device) error { return s.attachToDevice(d, part) })
	s.noteSearch(part, err == nil && !s.isPostponed(part))
	return backend.Join(err, s.releaseTailCalls(part), s.checkHasInterface(part))
}

// attachToDevice adds before it removes, so that a program that moves to another
// hook leaves no gap.
func (s *sandboxSession) attachToDevice(d *device, part backend.Part) error {
	var wanted, unwanted []hook.Hook
	for _, h := range s.hooks(d, part, allHooks) {
		want, err := s.programFor(d, h)
		if err != nil {
			return err
		}
		h.Want = want
		if want != nil {
			wanted = append(wanted, h)
		} else {
			unwanted = append(unwanted, h)
		}
	}
	waits := false
	for _, h := range wanted {
		wait, err := s.ensureUnlessTooEarly(d, h)
		if err != nil {
			return err
		}
		waits = waits || wait
	}
	if waits {
		s.postpone(part)
		return nil
	}
	// While packets get past the new hooks, the old ones may still see them.
	if err := s.checkVerdicts(d, wanted); err != nil {
		return err
	}
	for _, h := range unwanted {
		if err := s.removeUnlessTooEarly(d, h, wanted); err != nil {
			return err
		}
	}
	return s.checkCoverable(d, part)
}

func (s *sandboxSession) ensureUnlessTooEarly(d *device, h hook.Hook) (waits bool, err error) {
	if wait, err := s.mustWaitToChange(d, h); wait || err != nil {
		return wait, atPoint(h.Point, err)
	}
	if err := s.checkMove(d, h); err != nil {
		return false, err
	}
	return false, s.ensure(d, h)
}

func (s *sandboxSession) removeUnlessTooEarly(d *device, h hook.Hook, wanted []hook.Hook) error {
	wait, err := s.mustWaitToRemove(d, h, wanted)
	if err != nil {
		return atPoint(h.Point, err)
	}
	if wait {
		s.postpone(h.Point.Part())
		return nil
	}
	return s.b.remove(h)
}

// programFor returns what belongs on a hook, or nil. Beyond h.Want, it knows of an
// interface that is down and runs a program of ours without an entry: one of
// earlier code, or one whose entry was lost. That keeps its program too.
func (s *sandboxSession) programFor(d *device, h hook.Hook) (*programs.Program, error) {
	if h.Want != nil || h.Interface.Up {
		return h.Want, nil
	}
	seen, err := s.b.look(h)
	if err != nil || !seen.Ours {
		return nil, err
	}
	return d.want[h.Point], nil
}
