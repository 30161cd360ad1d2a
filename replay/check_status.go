package replay

import (
	"slices"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
)

// This file judges Status.Protected, and the readiness condition that a host keeps
// by it.

// worldChanged follows each look at a pod's truth.
func (c *checker) worldChanged(pod *pod) {
	if len(pod.living) != 1 || !covered(&pod.truth) || pod.truth.ControlOpaque {
		pod.unharmed = false
	}
}

// covered reports whether programs of ours, of any age, see all of a sandbox's
// packets, and its control state is set.
func covered(t *backend.Truth) bool {
	hooked := func(h *backend.HookTruth) bool { return h.Unused || h.Covered == t.Interfaces }
	return t.Running && t.Interfaces > 0 && t.Control && hooked(&t.XDP) && hooked(&t.TC)
}

// judgeStatus is called for a pod that something has happened to, once the daemon
// is at rest.
func (c *checker) judgeStatus(pod *pod) {
	w := &pod.watch
	if w.halted() || w.aim == aimUntold {
		return
	}
	if w.aim != aimWanted {
		pod.ready = false
		if len(w.adds) > 0 {
			c.violated(pod, "honest-answer", "it is not wanted, and an Enroll still waits")
		}
		return
	}
	status := c.p.status(pod)
	if problem := c.unprotected(pod); status.Protected && problem != "" {
		c.violated(pod, "honest-readiness", "it is called protected, but "+problem)
	}
	wasReady := pod.ready
	pod.ready = status.Protected || wasReady && status.Presumed
	switch {
	case pod.ready:
		if problem := c.unready(pod, &status); problem != "" {
			c.violated(pod, "honest-readiness", "its condition stays true, but "+problem)
		}
	case wasReady && pod.unharmed && w.oneLocation() && !w.announced && !c.listFailed:
		c.violated(pod, "honest-readiness", "its condition turns false, though it has had all its parts throughout")
	}
	if status.Protected && len(pod.living) == 1 && covered(&pod.truth) && !pod.truth.ControlOpaque {
		pod.unharmed = true
	}
}

// unprotected returns what the daemon has seen that forbids it to call the pod
// protected, or "".
func (c *checker) unprotected(pod *pod) string {
	w := &pod.watch
	for _, s := range pod.living {
		switch s.watch.finding {
		case findingNone:
			if w.toldOf(s) {
				return "a sandbox that it was told of has had no inspection"
			}
		case findingNoHooks, findingNoControl:
			if w.answersFor(s) {
				return "the last inspection found a part missing"
			}
		default:
		}
	}
	if !w.sawProtected && !slices.ContainsFunc(pod.living, func(s *sandbox) bool { return pod.hasLingered && s.watch.finding >= findingOutdated }) {
		return "no inspection has shown that since its sandbox was found to be gone"
	}
	return ""
}

// unready returns why a pod's condition must be false by now, or "".
func (c *checker) unready(pod *pod, status *fsm.Status) string {
	w := &pod.watch
	failed := status.State == fsm.Failed
	noHooks := func(s *sandbox) bool { return w.answersFor(s) && s.watch.finding == findingNoHooks }
	switch {
	case failed && slices.ContainsFunc(pod.living, noHooks):
		return "a program is missing, and the repair has failed"
	case failed && pod.truth.Clean && c.listEnds > 0 && !w.touchedKernel:
		return "its attempt has failed, and it has no marker"
	case failed && w.blindLookups > 1 && !w.inspected:
		return "its lookups fail, and the sandbox that has its marker is gone"
	case failed && w.lostInspected:
		return "the sandbox that was inspected is gone"
	}
	return ""
}
