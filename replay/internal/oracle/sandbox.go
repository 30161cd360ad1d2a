package oracle

import (
	"slices"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/replay/internal/cluster"
)

// sandbox is a sandbox that exists, with the oracle's notes on it.
type sandbox struct {
	*cluster.Sandbox
	pod *pod

	// before and latest are its truth at the last two looks.
	before, latest cluster.Truth
	// marked tells that a daemon has attached something here, and begun no teardown.
	marked bool
	// attachTried tells that a daemon has called an attach for the pod while it existed.
	attachTried bool
	// guarded tells that it has passed a gate as wanted, and nobody has had cause or
	// occasion to strip it since.
	guarded bool

	// These are about the running daemon.
	added   bool // an ADD has named it, and the pod has been wanted since
	finding finding
	// proven tells that an inspection has found it enforced since the pod's intent last changed.
	proven bool
}

// finding is what the daemon's last inspection of a sandbox said.
type finding uint8

const (
	findingNone finding = iota
	findingNoHooks
	findingNoControl
	findingOutdated
	findingEnforced
)

func findingOf(r *backend.Report) finding {
	switch {
	case r.Enforced():
		return findingEnforced
	case r.Protected():
		return findingOutdated
	}
	for _, part := range findingsOf(r, &[3]backend.PartReport{}) {
		if !part.Surplus && part.Name != "control" && part.Condition == backend.Missing {
			return findingNoHooks
		}
	}
	return findingNoControl
}

func (s *sandbox) seenProtected() bool {
	return s.finding == findingOutdated || s.finding == findingEnforced
}

func (s *sandbox) seenIncomplete() bool {
	return s.finding == findingNoHooks || s.finding == findingNoControl
}

func (s *sandbox) enforced() bool { return s.pod.parts().enforcedIn(&s.Truth) }

// unusable reports whether no daemon could enforce it.
func (s *sandbox) unusable() bool {
	return s.Truth.Interfaces == 0 || s.Truth.XDP.Foreign > 0 || len(s.pod.parts()) == 0
}

func (s *sandbox) holdsParts() bool {
	return s.Truth.Control || s.Truth.XDP.Covered > 0 || s.Truth.TC.Covered > 0 || len(s.Truth.Steps) > 0
}

// noteCall follows a call for the sandbox's pod that has taken effect. An attach that
// has found its own sandbox gone says nothing of this one.
func (s *sandbox) noteCall(c *Call, err error) {
	switch c.kind {
	case callAttach:
		s.attachTried = true
		if s.holdsParts() && s.Truth.Interfaces > 0 && !notFound(err) {
			s.marked = true
		}
	case callDetach:
		s.marked = s.marked && c.prunes && s.holdsParts()
	}
}

// followSandboxes brings the notes into line with the sandboxes that exist now.
func (p *pod) followSandboxes() {
	p.living = slices.DeleteFunc(p.living, func(s *sandbox) bool { return !s.Truth.Running })
	for _, made := range p.Living[len(p.living):] {
		p.living = append(p.living, &sandbox{Sandbox: made, pod: p})
	}
	for _, s := range p.living {
		s.before = s.latest
		s.latest = s.Truth
	}
}

// notesOn returns the notes on a sandbox of the pod, or nil if that is gone.
func (p *pod) notesOn(of *cluster.Sandbox) *sandbox {
	for _, s := range p.living {
		if s.Sandbox == of {
			return s
		}
	}
	return nil
}

// livingAt returns the sandbox that a backend means by a cookie. Unless that
// lingers it is taken for the current one, and is nil if there is none.
func (p *pod) livingAt(cookie uint64) *sandbox {
	var current *sandbox
	for _, s := range p.living {
		switch s.Cookie {
		case cookie:
			return s
		case 0:
			current = s
		}
	}
	return current
}

// anySandbox reports whether something holds for a sandbox of the pod that exists.
func (p *pod) anySandbox(holds func(*sandbox) bool) bool { return slices.ContainsFunc(p.living, holds) }

// toldOf reports whether the API or an ADD has named the sandbox to this daemon.
func (p *pod) toldOf(s *sandbox) bool { return s.Sandbox == p.location.shown || s.added }

// answersFor reports whether the daemon must keep a sandbox enforced: it can carry
// packets, and the daemon has been told of it or has left a marker there.
func (p *pod) answersFor(s *sandbox) bool {
	return s.Truth.Interfaces > 0 && (p.toldOf(s) || s.marked)
}

// findableByMarker reports whether the daemon must find a sandbox by its marker. The
// backend of a plain World need not tell of it.
func (o *Oracle) findableByMarker(s *sandbox) bool { return s.marked && o.config.RuntimeWorld }
