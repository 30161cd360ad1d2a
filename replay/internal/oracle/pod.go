package oracle

import (
	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/clock"
	"github.com/podenroll/podenroll/replay/internal/cluster"
)

// pod is a pod of the cluster, with the oracle's notes on it.
type pod struct {
	*cluster.Pod
	podNotes
	plans Plans

	// These outlive a daemon.
	living    []*sandbox // Pod.Living, with notes
	condition condition
	everGiven []string // the names of plans

	calls    podCalls
	touched  bool // it is in Oracle.touched
	deadline clock.Entry[*pod]
}

// podNotes last as long as one daemon holds the pod.
type podNotes struct {
	// What the daemon has been told, and has seen.
	intent     intent     // latest_intent.go
	plan       planning   // plan_followed.go
	object     object     // told.go
	location   location   // told.go
	annotation annotation // honest_annotation.go
	adds       adds       // honest_answer.go
	evidence   evidence   // honest_readiness.go

	// What it owes.
	nextCall nextCall // deadlines.go
	backoff  backoff  // backoff_holds.go
	checks   checks   // drift_repaired.go
	claim    claim    // no_stale_claim.go
	changes  changes  // independent_parts.go
	turn     turn     // backlog.go

	lastLook  lastLook   // honest_annotation.go
	warnings  warnings   // quiet_failure.go
	unshown   backend.Op // never_give_up.go: it has failed, and no transition has said so
	converged bool       // convergence.go
}

func newPodNotes() podNotes {
	return podNotes{
		evidence: evidence{lostSince: never},
		nextCall: nextCall{by: never},
		backoff:  backoff{exact: true, convergedAt: never},
		checks:   checks{dueBy: never},
		claim:    claim{firstUninspectable: never, uninspectableSince: never, withdrawBy: never},
		lastLook: lastLook{enforcedAt: never},
	}
}

// pod returns the oracle's record of a pod.
func (o *Oracle) pod(of *cluster.Pod) *pod {
	for len(o.pods) < of.Number {
		o.pods = append(o.pods, nil)
	}
	p := o.pods[of.Number-1]
	if p == nil {
		p = &pod{Pod: of, podNotes: newPodNotes(), plans: o.config.Plans}
		p.deadline.Value = p
		p.deadline.Rank = uint64(of.Number)
		o.pods[of.Number-1] = p
	}
	return p
}

// touch has a pod's status and deadlines looked at when the daemon is next at rest.
func (o *Oracle) touch(p *pod) {
	if !p.touched {
		p.touched = true
		o.touched = append(o.touched, p)
	}
}

// forget starts over for a pod that the daemon no longer holds.
func (p *pod) forget() {
	p.deadline.Remove()
	p.podNotes = newPodNotes()
	for _, s := range p.living {
		s.added = false
		s.finding = findingNone
	}
}

// forgetIfDropped starts over for a deleted pod, if the daemon has let it go.
func (o *Oracle) forgetIfDropped(p *pod) {
	if p.intent.deleted() && o.status(p).Pod.UID == "" {
		p.forget()
	}
}

// unheardOf reports whether the daemon has been told nothing of the pod.
func (p *pod) unheardOf() bool { return p.intent.untold() && !p.object.reported }

// mayHaveSeveralLeads reports whether the daemon may have several ways to the pod's
// sandboxes, and so several calls to make for one look.
func (p *pod) mayHaveSeveralLeads() bool { return !p.location.single() || p.SandboxesMade > 1 }
