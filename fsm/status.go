package fsm

import (
	"cmp"
	"slices"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm/internal/podstate"
)

// Status is what the machine knows about one pod. Its slices are shared with the
// machine: read them, but do not change them.
type Status struct {
	// Pod has the latest intent, IPs and annotation that the machine knows of.
	Pod Pod
	// Deleted tells that the pod has no API object. It is held until its sandbox
	// and our parts are gone.
	Deleted bool
	// State is where the pod stands, and Since for how long.
	State State
	Since time.Time

	// Enforced tells that the last look saw every part, with the current
	// programs.
	Enforced bool
	// Doubtful tells that the pod is wanted and Enforced, and that a hook in Report is
	// [backend.Doubtful].
	Doubtful bool
	// Protected tells that no part was missing at the last inspection that
	// worked. It stays true when an upgrade fails and the old programs run on,
	// unless the new ones lack their control state. It ends when a part that was declared
	// lost cannot be set up again.
	Protected bool
	// Presumed tells that the pod is not known to be Protected, but that if it was,
	// it may well still be: an attempt is about to tell, an earlier daemon's programs
	// run, or this daemon has never been able to inspect it and it has a marker. A
	// readiness gate should be true while Protected, and stay as it is while Presumed.
	Presumed bool
	// Inspected tells that Protected is a finding, and not just the lack of one.
	Inspected bool
	// Sandbox is where the pod was last found, and Report what was there.
	Sandbox backend.Sandbox
	Report  backend.Report
	// FoundBare tells that Sandbox had no program of ours when this machine first
	// inspected it. Unless a gate held it then, its packets have passed unjudged.
	FoundBare bool
	// Would has the changes that a machine with [Config.Observe] would make, in order, going by
	// its last inspection.
	Would []backend.Op

	// Op and Err are the last failure. They stay through the retries, until the
	// call succeeds or the intent changes. If several parts failed in one attempt, this is
	// one of them, and each has had a [Notice].
	Op  backend.Op
	Err error
	// WithdrawErr tells why the annotation of a pod that is not enforced could
	// not be removed.
	WithdrawErr error
	// Failures is the count that the backoff goes by. It is zero while the pod
	// has converged.
	Failures int
	// FailingSince is the time of the first failure in a row, or zero.
	FailingSince time.Time
	// NextRetry is the time of the next attempt, if the pod waits for one.
	NextRetry time.Time
}

// view returns the pod as the machine understands it.
func (p *tracked) view() Pod {
	pod := p.asTold()
	if best := p.Leads.Best(); !best.Empty() {
		pod.IPs, pod.NetnsPath = best.IPs, best.Path
	}
	pod.Annotated = pod.Annotated && p.Writable()
	switch {
	case p.Absent():
		pod.Intent = Unwanted
	case p.Desire.Paused():
		pod.Intent = Unknown
	}
	return pod
}

// Status is [Machine.Status].
func (c *Core) Status(uid string) (Status, bool) {
	if p := c.pods[uid]; p != nil {
		return c.status(p), true
	}
	return Status{}, false
}

// Statuses is [Machine.Statuses].
func (c *Core) Statuses() []Status {
	all := make([]Status, 0, len(c.pods))
	for _, p := range c.roster {
		all = append(all, c.status(p))
	}
	slices.SortFunc(all, func(a, b Status) int {
		return cmp.Or(cmp.Compare(a.Pod.Namespace, b.Pod.Namespace), cmp.Compare(a.Pod.Name, b.Pod.Name), cmp.Compare(a.Pod.UID, b.Pod.UID))
	})
	return all
}

func (c *Core) status(p *tracked) Status {
	evidence := &p.Evidence
	s := Status{
		Pod: p.view(), Deleted: p.Absent(), State: p.state, Since: p.since,
		Enforced: evidence.Enforced(), Protected: p.Protected(), Presumed: c.presumed(p),
		Inspected: evidence.Inspected() || evidence.Lost(), Sandbox: evidence.Sandbox(),
		FoundBare: evidence.FoundBare(), Doubtful: p.doubtful(),
		FailingSince: p.Trouble.Since(), NextRetry: p.nextRetry(),
	}
	if evidence.Inspected() && !evidence.Lost() {
		s.Report = *evidence.Report()
	}
	if c.observing {
		s.Would = c.would(p)
		s.Protected = s.Report.Protected()
	}
	if failure := p.Trouble.Failure(); failure != nil {
		s.Op, s.Err = failure.Op, failure.Err
	}
	if failure := p.Trouble.Withdrawal(); failure != nil {
		s.WithdrawErr = failure.Err
	}
	if !p.atGoal() {
		s.Failures = p.Timing.Failures()
	}
	return s
}

func (p *tracked) nextRetry() time.Time {
	switch {
	case p.checking() || p.Halted() || p.state == Unmanaged && p.Trouble.Failure() == nil:
		return time.Time{}
	case p.Trouble.Withdrawal() != nil && !p.Located():
		return p.Claim.WithdrawAt()
	}
	return p.Timing.DueAt()
}

// failsInItsPlan reports whether a wanted pod's last failure bears on the parts that it should
// have. That of a write does not, nor that of a surplus part's detach, unless the call is stuck.
func (p *tracked) failsInItsPlan() bool {
	failure := p.Trouble.Failure()
	if failure == nil || isWrite(failure.Op) {
		return false
	}
	stuck := p.backendCall != nil && !p.backendCall.awaited()
	return stuck || failure.Op.Detaches() == "" || len(p.Evidence.Report().Named) == 0
}

// presumed is [Status.Presumed].
func (c *Core) presumed(p *tracked) bool {
	failing := p.failsInItsPlan()
	switch {
	case !p.Wanted() || p.Protected() || p.FailsToMakeUpALoss() || c.observing:
		return false
	case p.Leads.Any(podstate.Bare):
		return !failing && p.state == Attaching
	case p.Leads.OldProgramsRun():
		return true
	case !failing || p.Trouble.Overtaken() && p.state != Failed:
		return !p.Attempt.Idle() || !p.Timing.DueAt().IsZero() // the attempt will tell
	}
	// It cannot be inspected. The fault may be this daemon's, and then it is the same
	// for every pod of the node, while its predecessor's programs run on.
	return !p.Evidence.Witnessed() && (p.Evidence.Owned() || !c.listing.tried())
}
