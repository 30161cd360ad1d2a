package kernel

import (
	"slices"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/failure"
	"github.com/podenroll/podenroll/backend/kernel/internal/hook"
	"github.com/podenroll/podenroll/backend/kernel/internal/pins"
	"github.com/podenroll/podenroll/backend/kernel/internal/point"
)

// hookScope says which hooks of an interface get a look.
type hookScope uint8

const (
	// expectedHooks are those that want a program or are in the ledger.
	expectedHooks hookScope = iota
	// allHooks adds all others that could run a program of ours.
	allHooks
)

// hookAt returns one hook of d, without a program.
func (s *sandboxSession) hookAt(d *device, p point.Point) hook.Hook {
	return hook.Hook{
		Part: s.set.name, Chain: s.plan.chains[p], Filterless: d.filterless[p],
		Point: p, Interface: &d.Interface, OnNetkit: d.onNetkit && p == point.PeerIngress, Pod: s.ns, Host: s.b.host, Ledger: s.ledger,
	}
}

// uses reports whether the pod has anything to set up for part.
func (s *sandboxSession) uses(part backend.Part) bool {
	if part == backend.Control {
		return s.b.cfg.hasBuiltIn("control")
	}
	return s.set.uses(part)
}

// controlOnly reports whether the built-in parts have no program.
func (s *sandboxSession) controlOnly() bool { return !s.uses(backend.XDP) && !s.uses(backend.TC) }

// noteSearch notes whether all hooks of a built-in part are known to be free of strays.
func (s *sandboxSession) noteSearch(part backend.Part, clean bool) {
	if s.set.name == "" {
		s.marker.Memo.SearchedAllHooks[part] = clean
	}
}

// hooks returns the hooks of part on d, each with the program that belongs there.
func (s *sandboxSession) hooks(d *device, part backend.Part, scope hookScope) []hook.Hook {
	var hooks []hook.Hook
	for _, p := range point.All {
		if p.Part() != part || !d.has(p) {
			continue
		}
		h := s.hookAt(d, p)
		// An interface that is down keeps its programs, so that it has them when it
		// comes up. They may have to move to other hooks meanwhile.
		if d.eligible || !d.Up && !d.inside && s.wasEnrolled(d) || !d.Up && h.InLedger() {
			h.Want = d.want[p]
		}
		expected := h.Want != nil || h.InLedger()
		couldRunOurs := !d.Loopback && (s.set.name == "" && s.set.mayUse(p) || s.expectsStrays())
		if expected || scope == allHooks && couldRunOurs {
			h.MarkForRemoval = s.markForRemoval
			hooks = append(hooks, h)
		}
	}
	return hooks
}

// wasEnrolled reports whether the ledger has anything for d.
func (s *sandboxSession) wasEnrolled(d *device) bool {
	return slices.ContainsFunc(s.ledger.Entries(), func(e pins.Entry) bool { return e.Index == d.Index })
}

func (b *Backend) driverOf(p point.Point) hook.Driver {
	if p == point.XDP {
		return b.xdp
	}
	return b.tc
}

// look tells what a hook runs, and what it should.
func (b *Backend) look(h hook.Hook) (hook.Observation, error) {
	seen, err := b.driverOf(h.Point).Look(h)
	seen.Part = h.Part
	seen.Interface = h.Interface.Name
	seen.Point = h.Point.String()
	if h.Want != nil {
		seen.Want = h.Want.Describe()
	}
	return seen, err
}

func (b *Backend) ensure(h hook.Hook) error { return atPoint(h.Point, b.driverOf(h.Point).Ensure(h)) }

func (b *Backend) remove(h hook.Hook) error { return atPoint(h.Point, b.driverOf(h.Point).Remove(h)) }

// atPoint names the point in an error, if its part has several.
func atPoint(p point.Point, err error) error {
	if p == point.XDP {
		return err
	}
	return failure.During(p.String(), err)
}
