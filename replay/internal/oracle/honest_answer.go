package oracle

import (
	"errors"
	"fmt"
	"slices"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/replay/internal/cluster"
)

// honest-answer: Enroll succeeds only for a sandbox that is enforced, and is refused
// only if that is gone or the pod is not wanted.

// adds has the sandboxes named by the ADDs that have no answer yet, oldest first.
type adds []*cluster.Sandbox

func (a *adds) waiting() bool { return len(*a) > 0 }

// newestAt returns the sandbox of the last ADD that named a location, or nil. It
// stands for all that said the same.
func (a *adds) newestAt(location *cluster.Sandbox) *cluster.Sandbox {
	for _, named := range slices.Backward(*a) {
		if sameLocation(named, location) {
			return named
		}
	}
	return nil
}

func (a *adds) removeAt(location *cluster.Sandbox) {
	*a = slices.DeleteFunc(*a, func(named *cluster.Sandbox) bool { return sameLocation(named, location) })
}

func locationOf(a *fsm.Answer) *cluster.Sandbox {
	return &cluster.Sandbox{IPs: a.Pod.IPs, Path: a.Pod.NetnsPath}
}

// IsForLastAdd reports whether an answer that has yet to go to [Oracle.Answer] is
// for the newest ADD that waits.
func (o *Oracle) IsForLastAdd(of *cluster.Pod, a *fsm.Answer) bool {
	adds := o.pod(of).adds
	return adds.waiting() && sameLocation(adds[len(adds)-1], locationOf(a))
}

func (o *Oracle) checkAnswer(p *pod, named *cluster.Sandbox, err error) {
	if fault := o.faultOfAnswer(p, named, err); fault != "" {
		o.violated(p, HonestAnswer, fmt.Sprintf("Enroll for the sandbox with %v %s", named.IPs[0], fault))
	}
}

// faultOfAnswer returns what is wrong with an answer, or "".
func (o *Oracle) faultOfAnswer(p *pod, named *cluster.Sandbox, err error) string {
	exists := named.Truth.Running
	switch {
	case errors.Is(err, fsm.ErrNotWanted):
		if p.intent.wanted() {
			return "says that the pod is not wanted, and it is"
		}
	case errors.Is(err, backend.ErrNoSandbox):
		if exists {
			return "says that it is gone, and it exists"
		}
	case err != nil:
		return "has failed: " + err.Error()
	case exists && !p.parts().enforcedIn(&named.Truth):
		return "has succeeded, and that is not enforced"
	case !exists && !p.anySandbox(func(s *sandbox) bool { return o.passesFor(s, named) }):
		return "has succeeded, and that is gone"
	}
	return ""
}

// passesFor reports whether s is enforced, and no daemon could tell it from the
// sandbox that the ADD named.
func (o *Oracle) passesFor(s *sandbox, named *cluster.Sandbox) bool {
	return s.enforced() && s.SharesAnIP(named) && (s.Path == named.Path || !o.config.RuntimeWorld)
}

func (o *Oracle) checkNoAddWaitsInVain(p *pod) {
	if p.adds.waiting() && !p.intent.wanted() && !p.intent.halted() && !p.intent.untold() {
		o.violated(p, HonestAnswer, "it is not wanted, and an Enroll still waits")
	}
}

// checkAddsAreAnswered is for a pod that has converged.
func (o *Oracle) checkAddsAreAnswered(p *pod) {
	if slices.ContainsFunc(p.adds, func(named *cluster.Sandbox) bool { return named.Truth.Running }) {
		o.violated(p, HonestAnswer, "it is enforced, and an Enroll still waits")
	}
}
