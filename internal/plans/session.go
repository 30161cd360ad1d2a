package plans

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"slices"

	"github.com/podenroll/podenroll/backend"
)

// session adds the steps to a Base, whose Resolve and Close it keeps.
type session struct {
	Base
	runner *Runner
	target backend.Target
}

// plan returns the pod's plan. It is empty, and not nil, for a pod that is leaving with one
// that is not known.
func (s *session) plan(ctx context.Context) ([]backend.PartSpec, error) {
	plan, err := s.Plan(ctx)
	if s.target.Leaving && errors.Is(err, backend.ErrUnknownPlan) {
		return []backend.PartSpec{}, nil
	}
	return plan, err
}

// notesOn returns the pod's notes on one step, oldest first.
func (s *session) notesOn(step string) (notes []*Note) {
	for _, n := range s.runner.notes.of(s.target.UID) {
		if n.Step == step {
			notes = append(notes, n)
		}
	}
	return notes
}

// view is one step in one open sandbox.
type view struct {
	pod backend.StepPod
	// here has the step's notes about this sandbox, and elsewhere its others.
	here, elsewhere []*Note
}

func (s *session) view(step string, place *Place) view {
	t := &s.target
	v := view{pod: backend.StepPod{
		UID: t.UID, Namespace: t.Namespace, Name: t.Name, Plan: t.Plan, IPs: s.ipsIn(place), Sandbox: place.Sandbox, Netns: place.Netns,
	}}
	if t.Details != nil {
		v.pod.Details = *t.Details
	}
	for _, n := range s.notesOn(step) {
		if !n.isAbout(place) {
			v.elsewhere = append(v.elsewhere, n)
			continue
		}
		v.here = append(v.here, n)
		// After a restart the host may know less of the pod than it did.
		v.pod.Namespace = cmp.Or(v.pod.Namespace, n.Namespace)
		v.pod.Name = cmp.Or(v.pod.Name, n.Name)
		v.pod.ServiceAccount = cmp.Or(v.pod.ServiceAccount, n.ServiceAccount)
		v.pod.IPs = union(n.IPs, v.pod.IPs)
	}
	return v
}

// isAbout reports whether a note is about an open sandbox. One that was adopted may be from
// before a reboot, and have the same cookie by chance.
func (n *Note) isAbout(place *Place) bool {
	sameAddresses := n.stored() || len(place.Addresses) == 0 || holdsAll(place.Addresses, n.IPs)
	return n.Cookie == place.Sandbox.Cookie && sameAddresses
}

// note returns all that a teardown would need to know.
func (v *view) note(step string, plan []backend.PartSpec) *Note {
	n := noteOf(step, &v.pod)
	for _, part := range plan {
		if part.Name == step {
			n.After = part.After
		}
		if slices.Contains(part.After, step) {
			n.NeededBy = append(n.NeededBy, part.Name)
		}
	}
	return n
}

// noted reports whether a stored note says that.
func (v *view) noted(wanted *Note) bool {
	return len(v.here) == 1 && v.here[0].stored() && v.here[0].saysAllOf(wanted)
}

// ipsIn returns those of the pod's IPs that a sandbox holds. The host's word may be about an
// older sandbox, and a pod may give itself any address, so neither is enough alone. A stack in
// user space leaves the sandbox with none.
func (s *session) ipsIn(place *Place) []netip.Addr {
	if len(place.Addresses) == 0 {
		return s.target.IPs
	}
	return slices.DeleteFunc(slices.Clone(s.target.IPs), func(ip netip.Addr) bool { return !slices.Contains(place.Addresses, ip) })
}

func union(first, second []netip.Addr) []netip.Addr {
	all := slices.Clip(first)
	for _, ip := range second {
		if !slices.Contains(all, ip) {
			all = append(all, ip)
		}
	}
	return all
}

// sortOut splits the notes that are not about an open sandbox into those of sandboxes that
// exist, and those of sandboxes that are gone.
func (s *session) sortOut(ctx context.Context, notes []*Note, open uint64) (living, gone []*Note, err error) {
	for _, n := range notes {
		exists := false
		if n.Cookie != open {
			exists, err = s.Exists(ctx, n.Cookie)
			if err != nil {
				return nil, nil, err
			}
		}
		if exists {
			living = append(living, n)
		} else {
			gone = append(gone, n)
		}
	}
	return living, gone, nil
}

func notFound(err error) bool {
	return errors.Is(err, backend.ErrNoSandbox) || errors.Is(err, backend.ErrConflict)
}

// visitIfThere calls fn with a sandbox, or with nil if that is gone or another pod's.
func (s *session) visitIfThere(ctx context.Context, sandbox backend.Sandbox, fn func(*Place) error) error {
	if sandbox.Cookie == 0 {
		return fn(nil)
	}
	entered := false
	err := s.Visit(ctx, sandbox, func(place Place) error {
		entered = true
		return fn(&place)
	})
	if !entered && notFound(err) {
		return fn(nil)
	}
	return err
}
