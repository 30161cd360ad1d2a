package kernel

import (
	"context"
	"errors"
	"slices"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/failure"
	"github.com/podenroll/podenroll/backend/kernel/internal/hook"
	"github.com/podenroll/podenroll/backend/kernel/internal/hook/xdp"
	"github.com/podenroll/podenroll/backend/kernel/internal/point"
	"github.com/podenroll/podenroll/backend/kernel/internal/programs"
)

// Parts are attached one at a time, in the plan's order. A part that changes before a later one
// has taken over its work would leave a gap, so that change is postponed:
//  1. The part's Attach leaves the hook as it is, and succeeds.
//  2. The later part is attached, after all that it depends on.
//  3. That same call goes back to the postponed part.
//
// If step 2 fails or never comes, the old program stays, and the inspection finds the part outdated.

// postpone notes that the part has work left.
func (s *sandboxSession) postpone(kind backend.Part) {
	if !s.isPostponed(kind) {
		s.pod.postponed = append(s.pod.postponed, partID{kind: kind, name: s.set.name})
	}
}

func (s *sandboxSession) isPostponed(kind backend.Part) bool {
	return slices.Contains(s.pod.postponed, partID{kind: kind, name: s.set.name})
}

// finishPostponed goes over the postponed parts for as long as that finishes one, since they may
// wait for each other.
func (p *podSession) finishPostponed(ctx context.Context, sandbox backend.Sandbox) error {
	for len(p.postponed) > 0 {
		waiting := p.postponed
		p.postponed = nil
		for _, part := range waiting {
			p.forgetView()
			if err := p.retrying(ctx, func() error { return p.attach(ctx, sandbox, part) }); err != nil {
				return failure.During("finish a postponed change", err)
			}
		}
		if len(p.postponed) >= len(waiting) {
			break
		}
	}
	return nil
}

// mustWaitToChange reports whether putting the wanted program on h now would take a program
// from packets that it should go on seeing.
func (s *sandboxSession) mustWaitToChange(d *device, h hook.Hook) (bool, error) {
	if len(h.Chain) < 2 || !d.eligible || !h.InLedger() {
		return false, nil
	}
	seen, err := s.b.look(h)
	if err != nil || !seen.Ours || seen.Found.Name == programs.CoverName {
		return false, err
	}
	if wait, err := s.owesProgram(d, h, seen.Found.ID); wait || err != nil {
		return wait, err
	}
	outlook, err := s.foresee(h)
	return outlook.FallsBehind, err
}

// owesProgram reports whether the program that h runs is now another part's, which has yet to get it.
// Parts that exchange programs in a circle would wait for ever, so they do not.
func (s *sandboxSession) owesProgram(d *device, h hook.Hook, running uint32) (bool, error) {
	for steps := range len(h.Chain) {
		i := slices.IndexFunc(h.Chain, func(m hook.Member) bool { return uint32(m.Program.ID) == running })
		if i < 0 {
			return steps > 0, nil
		}
		heir := h.Chain[i]
		if heir.Part == h.Part {
			return false, nil
		}
		theirs := s.hookAt(d, h.Point)
		theirs.Part = heir.Part
		seen, err := s.b.look(theirs)
		if err != nil || seen.Found.ID == running {
			return steps > 0, err
		}
		running = seen.Found.ID
	}
	return false, nil
}

// mustWaitToRemove reports whether h runs the part's only program for a direction, while
// another part that is to judge that direction is not in place.
func (s *sandboxSession) mustWaitToRemove(d *device, h hook.Hook, wanted []hook.Hook) (bool, error) {
	sameDirection := func(other hook.Hook) bool { return other.Point.Inbound() == h.Point.Inbound() }
	if slices.ContainsFunc(wanted, sameDirection) {
		return false, nil
	}
	seen, err := s.b.look(h)
	if err != nil || !seen.Ours || seen.Found.Name == programs.CoverName {
		return false, err
	}
	for _, set := range s.plan.sets {
		for _, kind := range [...]backend.Part{backend.XDP, backend.TC} {
			if !set.uses(kind) || set == s.set && kind == h.Point.Part() {
				continue
			}
			if lacks, err := s.as(set).lacksProgram(d.Index, kind, h.Point.Inbound()); lacks || err != nil {
				return lacks, err
			}
		}
	}
	return false, nil
}

// lacksProgram reports whether the part wants a program for one direction of an interface, and
// that is not in place, or is bypassed.
func (s *sandboxSession) lacksProgram(index int, kind backend.Part, inbound bool) (bool, error) {
	d := &s.devices[slices.IndexFunc(s.devices, func(d device) bool { return d.Index == index })]
	hooks := slices.DeleteFunc(s.hooks(d, kind, expectedHooks), func(h hook.Hook) bool {
		return h.Want == nil || h.Point.Inbound() != inbound
	})
	for _, h := range hooks {
		if h.Point == point.XDP {
			if err := xdp.Refresh(h); err != nil { // it may have been attached since the interfaces were listed
				return false, err
			}
		}
		if seen, err := s.b.look(h); err != nil || seen.Condition != backend.Current {
			return true, err
		}
	}
	err := s.checkVerdicts(d, hooks)
	if errors.Is(err, backend.ErrBypassed) {
		return true, nil
	}
	return false, err
}
