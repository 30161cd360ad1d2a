package replay

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/replay/internal/recorded"
)

// Unenforced is a pod of a recording that was wanted, had an address, and was not enforced, as
// far as the daemon knew. Drift counts from the check that found it. A pod that a new daemon
// has only had to inspect or to upgrade does not count.
type Unenforced struct {
	Pod, UID string
	// Spells counts how often it was so, and Total sums them up.
	Spells int
	Total  time.Duration
	// Since is the virtual time at which the last spell began. It is negative if that was before
	// the recording.
	Since time.Duration
	// Still tells that the last spell had not ended when the recording did.
	Still bool
	// Cause is the last spell's last failure, or else how it began.
	Cause string
	// Routine tells that its only spell was like that of every new pod: it ended with the pod
	// enforced, no call failed, and the recording shows no enforcement or annotation before it.
	Routine bool
}

// exposures finds the spells in a recording's moments.
type exposures struct {
	open map[string]*spell      // by UID
	pods map[string]*Unenforced // likewise, with the spells that have ended
}

type spell struct {
	since time.Duration
	cause string
	// proven tells that a part was missing or a call has failed.
	proven bool
	// troubled tells that a call has failed, or that the pod had been enforced or annotated.
	troubled bool
	// enforced tells that this is how it has ended.
	enforced bool
	// unheard tells that a daemon has started, at restart, and has not yet wanted the pod.
	unheard bool
	restart time.Duration
}

// add takes a moment at a virtual time.
func (x *exposures) add(m *recorded.Moment, at time.Duration) {
	if m.Started {
		for _, s := range x.open {
			if !s.unheard {
				s.unheard, s.restart = true, at
			}
		}
	}
	for i := range m.Transitions {
		t := &m.Transitions[i]
		if s := x.follow(&t.Pod, at); s != nil {
			s.take(t)
		}
	}
	s := x.follow(&m.Pod, at)
	if s == nil {
		return
	}
	s.proven = s.proven || m.LacksAPart
	if m.Found != "" {
		s.cause = "a check found " + m.Found
	}
	if !m.FailingSince.IsZero() {
		s.troubled = true
		s.since = min(s.since, at-m.Time.Sub(m.FailingSince))
	}
}

func (s *spell) take(t *recorded.Transition) {
	if t.To == fsm.Failed || t.From == fsm.Attached || t.From == fsm.Annotated {
		s.troubled = true
	}
	switch {
	case t.To == fsm.Failed && t.Err != nil:
		s.proven = true
		s.cause = string(t.Op) + " failed: " + t.Err.Error()
	case s.cause == "" && t.To == fsm.Pending:
		s.cause = t.Reason
	}
}

// follow begins or ends a pod's spell, and returns the one that is open, or nil.
func (x *exposures) follow(pod *recorded.Pod, at time.Duration) *spell {
	s := x.open[pod.UID]
	hasLeft := pod.Terminating && errors.Is(pod.Err, backend.ErrNoSandbox)
	switch {
	case pod.Wanted && pod.Located && !pod.Enforced && !hasLeft:
		if s == nil {
			s = &spell{since: at, troubled: pod.Annotated}
			x.open[pod.UID] = s
		}
		s.unheard = false
		return s
	case s != nil:
		s.enforced = pod.Enforced
		x.end(pod.UID, at, false)
	}
	return nil
}

func (x *exposures) end(uid string, at time.Duration, still bool) {
	s := x.open[uid]
	delete(x.open, uid)
	if !s.proven && !still {
		return
	}
	if x.pods[uid] == nil {
		x.pods[uid] = &Unenforced{UID: uid}
	}
	u := x.pods[uid]
	u.Spells++
	u.Total += at - s.since
	u.Routine = u.Spells == 1 && s.enforced && !s.troubled
	u.Since, u.Still, u.Cause = s.since, still, cmp.Or(s.cause, "it was being set up")
	if !s.proven {
		u.Cause = "not inspected yet"
	}
}

// finish returns the pods that still are unenforced, and then the others, each by their totals.
func (x *exposures) finish(at time.Duration, logs map[string]*podLog) []Unenforced {
	for uid, s := range x.open {
		if s.unheard {
			x.end(uid, s.restart, false)
		} else {
			x.end(uid, at, true)
		}
	}
	var still, past []Unenforced
	for uid, u := range x.pods {
		u.Pod = logs[uid].name
		if u.Still {
			still = append(still, *u)
		} else {
			past = append(past, *u)
		}
	}
	longestFirst := func(a, b Unenforced) int {
		return cmp.Or(cmp.Compare(b.Total, a.Total), cmp.Compare(a.Pod, b.Pod), cmp.Compare(a.UID, b.UID))
	}
	slices.SortFunc(still, longestFirst)
	slices.SortFunc(past, longestFirst)
	return append(still, past...)
}
