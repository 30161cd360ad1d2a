package kernel

import (
	"context"
	"errors"
	"slices"

	"github.com/podenroll/podenroll/backend"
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

// finishPostponed goes over the postponed parts for as long as that ends one, since they may
// wait for each other. A part's failure here is not that of the call, which is about another:
// the inspection finds the part outdated, and its own next Attach tells why.
func (p *podSession) finishPostponed(ctx context.Context, sandbox backend.Sandbox) {
	for len(p.postponed) > 0 {
		waiting := p.postponed
		p.postponed = nil
		for _, part := range waiting {
			p.forgetView()
			_ = p.retrying(ctx, func() error { return p.attach(ctx, sandbox, part) })
		}
		if len(p.postponed) >= len(waiting) {
			return
		}
	}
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
		heir := s.heirOf(h, running)
		switch {
		case heir == nil:
			return steps > 0, nil
		case heir.name == h.Part:
			return false, nil
		case steps == 0 && d.programAt(heir, h.Point) == nil: // its place is on another hook
			return s.as(heir).lacksProgram(d.Index, backend.TC, h.Point.Inbound())
		}
		theirs := s.hookAt(d, h.Point)
		theirs.Part = heir.name
		seen, err := s.b.look(theirs)
		if err != nil || seen.Found.ID == running {
			return steps > 0, err
		}
		running = seen.Found.ID
	}
	return false, nil
}

// heirOf returns the part to which the plan gives a program that can go on h's point, or nil.
func (s *sandboxSession) heirOf(h hook.Hook, program uint32) *programSet {
	for _, m := range h.Chain {
		if uint32(m.Program.ID) == program {
			return s.plan.setOf(m.Part)
		}
	}
	return nil
}

// mustWaitToRemove reports whether another part is to do the work of the program on h, and is
// not in place. If this part still has a hook for that direction, only the heir of the very
// program counts. Otherwise it could be any part that judges the direction.
func (s *sandboxSession) mustWaitToRemove(d *device, h hook.Hook, wanted []hook.Hook) (bool, error) {
	onlyMoves := slices.ContainsFunc(wanted, func(other hook.Hook) bool { return other.Point.Inbound() == h.Point.Inbound() })
	if onlyMoves && len(s.plan.sets) == 1 {
		return false, nil
	}
	seen, err := s.b.look(h)
	if err != nil || !seen.Ours || seen.Found.Name == programs.CoverName {
		return false, err
	}
	for _, set := range s.plan.sets {
		for _, kind := range [...]backend.Part{backend.XDP, backend.TC} {
			isThisPart := set == s.set && kind == h.Point.Part()
			if !set.uses(kind) || isThisPart || onlyMoves && set != s.heirOf(h, seen.Found.ID) {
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
