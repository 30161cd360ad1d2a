package oracle

import (
	"slices"

	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/replay/internal/cluster"
)

// no-first-packet: with a gate, no container of a wanted pod runs before its sandbox is
// enforced, and nothing that a daemon does or suffers uncovers it afterwards. A pod
// that could be enforced is not held for ever.

// Admitted tells that the gate has let a sandbox's containers start.
func (o *Oracle) Admitted(of *cluster.Pod, started *cluster.Sandbox) {
	p := o.pod(of)
	if p.intent.optedOut || o.uninstalling {
		return
	}
	if !p.parts().enforcedIn(&started.Truth) {
		o.violated(p, NoFirstPacket, "its containers start, and "+p.parts().whatIsMissing(&started.Truth))
	}
	p.notesOn(started).guarded = true
}

// Disturbed comes before someone else changes the pod's newest sandbox.
func (o *Oracle) Disturbed(of *cluster.Pod) {
	if s := o.pod(of).notesOn(of.Sandbox(0)); s != nil {
		s.guarded = false
	}
}

// StepDisturbed comes before someone else undoes a step, which the pod's sandboxes may share.
func (o *Oracle) StepDisturbed(of *cluster.Pod) { o.pod(of).unguard() }

// coveredByAPlan reports whether a sandbox has all of some plan that the pod was given.
func (s *sandbox) coveredByAPlan() bool {
	return slices.ContainsFunc(s.pod.everGiven, func(name string) bool { return s.pod.plans.of(name).covers(&s.Truth) })
}

// unguard is for a pod that a daemon has been told to strip.
func (p *pod) unguard() {
	for _, s := range p.living {
		s.guarded = false
	}
}

func (o *Oracle) checkGuardedStayCovered(p *pod) {
	if p.anySandbox(func(s *sandbox) bool { return s.guarded && !s.coveredByAPlan() }) {
		o.violated(p, NoFirstPacket, "it has passed the gate and runs, and its packets are no longer judged")
	}
}

// ExpectNotHeld checks, when the faults have stopped, that a pod waits at the gate only
// if it must: its intent is unknown, or nothing can be attached.
func (o *Oracle) ExpectNotHeld(of *cluster.Pod) {
	p := o.pod(of)
	if o.observing || !p.Truth.Running || !p.Sandbox(0).Held || !p.CanStart() {
		return
	}
	undecided := p.Object.Intent == fsm.Unknown && !p.Static()
	if !undecided && !p.anySandbox((*sandbox).unusable) {
		o.violated(p, NoFirstPacket, "the faults have stopped, and the gate still holds it")
	}
}
