package replay

import (
	"errors"
	"fmt"
	"slices"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
)

// This file holds the machine to account for each sandbox of a pod: what it must
// know of, what it may take away, and what it answers to an ADD.

// sandboxWatch is what the checker knows about one sandbox under the running daemon.
type sandboxWatch struct {
	added   bool // an ADD has named it, and the pod has been wanted since
	finding finding
	// before is its truth before the call or the restart that is being judged.
	before backend.Truth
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
	case r.Parts[backend.XDP].Condition == backend.Missing || r.Parts[backend.TC].Condition == backend.Missing:
		return findingNoHooks
	}
	return findingNoControl
}

// recalls reports whether the daemon must find a sandbox by its marker. The backend
// of a plain World need not tell of it.
func (c *checker) recalls(s *sandbox) bool { return s.marked && c.p.runtime != nil }

// toldOf reports whether the API or an ADD has named the sandbox to this daemon.
func (w *podWatch) toldOf(s *sandbox) bool { return s == w.shown || s.watch.added }

// answersFor reports whether the daemon must keep a sandbox enforced: it can carry
// packets, and the daemon has been told of it or has left a marker there.
func (w *podWatch) answersFor(s *sandbox) bool {
	return s.truth.Interfaces > 0 && (w.toldOf(s) || s.marked)
}

// unproven returns why the pod may not be called enforced now, or "".
func (c *checker) unproven(pod *pod) string {
	if !pod.hasLingered {
		if pod.enforced {
			return ""
		}
		return missing(&pod.truth)
	}
	// Several sandboxes cannot be seen at one instant.
	for _, s := range pod.living {
		if pod.watch.answersFor(s) && s.watch.finding != findingEnforced {
			return fmt.Sprintf("its sandbox with %v was not seen enforced", s.ips[0])
		}
	}
	if !slices.ContainsFunc(pod.living, func(s *sandbox) bool { return enforces(&s.truth) }) {
		return "none of its sandboxes is enforced"
	}
	return ""
}

func missing(t *backend.Truth) string {
	for part := backend.Control; part <= backend.TC; part++ {
		if t.Running && t.Interfaces > 0 && !inPlace(t, part) {
			return fmt.Sprintf("%v is missing or outdated", part)
		}
	}
	return "the pod has no sandbox or no interface"
}

func holdsParts(s *sandbox) bool {
	return s.truth.Control || s.truth.XDP.Covered > 0 || s.truth.TC.Covered > 0
}

// noteParts comes before something that must take nothing away.
func (c *checker) noteParts(pod *pod) {
	for _, s := range pod.living {
		s.watch.before = s.truth
	}
}

// nothingLost checks that no hook or map, in any sandbox, has lost what it had of
// ours since noteParts.
func (c *checker) nothingLost(pod *pod, after string) {
	for _, s := range pod.living {
		before, now := &s.watch.before, &s.truth
		if before.Control && !now.Control || now.XDP.Covered < before.XDP.Covered || now.TC.Covered < before.TC.Covered {
			c.violated(pod, "no-gap", "a part that was in place is gone after "+after)
		}
	}
}

// tookEffect compares what a call did and said with the world's truth.
func (c *checker) tookEffect(f *flight, r *fsm.Result) {
	pod := f.pod
	_, attaches, detaches := change(f.Op)
	for _, s := range pod.living {
		before := &s.watch.before
		if s.truth.XDP.Foreign != before.XDP.Foreign || s.truth.TC.Foreign != before.TC.Foreign {
			c.violated(pod, "not-ours-untouched", fmt.Sprintf("someone else's program is gone after %s", f.Op))
		}
		s.everAttached = s.everAttached || attaches
		s.marked = !detaches && (s.marked || attaches && holdsParts(s) && s.truth.Interfaces > 0)
	}
	if !detaches {
		c.nothingLost(pod, string(f.Op))
	}
	if r.Err != nil || f.Op != backend.OpInspect {
		return
	}
	enforced := func(s *sandbox) bool { return s != nil && enforces(&s.truth) }
	switch {
	case !r.Report.Owned() && !pod.truth.Clean:
		c.violated(pod, "no-leftovers", "inspect reported nothing of ours, but something is there")
	case c.hidesSandbox(f, &r.Report):
		c.violated(pod, "no-gap", "inspect does not list a marked sandbox of it in Report.Others")
	case !r.Report.Enforced():
	case f.Sandbox.Cookie == 0 && slices.ContainsFunc(pod.living, enforced):
	case !enforced(pod.livingAt(f.Sandbox.Cookie)):
		c.violated(pod, "honest-annotation", "inspect reported every part in place, but "+missing(&pod.truth))
	}
}

// hidesSandbox reports whether an inspection lists fewer other sandboxes than have a
// marker.
func (c *checker) hidesSandbox(f *flight, report *backend.Report) bool {
	marked := 0
	for _, s := range f.pod.living {
		if c.recalls(s) && (f.Sandbox.Cookie == 0 || s != f.pod.livingAt(f.Sandbox.Cookie)) {
			marked++
		}
	}
	return len(report.Others) < marked
}

// answered judges what Enroll says to a CNI plugin.
func (c *checker) answered(pod *pod, a *fsm.Answer) {
	w, about := c.watch(pod), &sandbox{ips: a.Pod.IPs, path: a.Pod.NetnsPath}
	if len(w.adds) > 0 && sameLocation(w.adds[len(w.adds)-1], about) {
		pod.answer = answerRefused
		if a.Err == nil {
			pod.answer = answerEnforced
		}
	}
	// Of several ADDs that say the same, the last stands for all.
	var last *sandbox
	w.adds = slices.DeleteFunc(w.adds, func(waiting *sandbox) bool {
		if !sameLocation(waiting, about) {
			return false
		}
		last = waiting
		return true
	})
	if last == nil {
		return // a concurrent daemon answers each of those by itself
	}
	if problem := c.wrongAnswer(pod, last, a.Err); problem != "" {
		c.violated(pod, "honest-answer", fmt.Sprintf("Enroll for the sandbox with %v %s", about.ips[0], problem))
	}
}

func (c *checker) wrongAnswer(pod *pod, named *sandbox, err error) string {
	exists := named.truth.Running
	switch {
	case errors.Is(err, fsm.ErrNotWanted):
		if pod.watch.aim == aimWanted {
			return "says that the pod is not wanted, and it is"
		}
	case errors.Is(err, backend.ErrNoSandbox):
		if exists {
			return "says that it is gone, and it exists"
		}
	case err != nil:
		return "has failed: " + err.Error()
	case exists && !enforces(&named.truth):
		return "has succeeded, and that is not enforced"
	case !exists && !slices.ContainsFunc(pod.living, func(s *sandbox) bool { return c.passesFor(s, named) }):
		return "has succeeded, and that is gone"
	}
	return ""
}

// passesFor reports whether s is enforced, and no daemon could tell it from the
// sandbox that the ADD named.
func (c *checker) passesFor(s, named *sandbox) bool {
	return enforces(&s.truth) && s.sharesAnIP(named) && (s.path == named.path || c.p.runtime == nil)
}
