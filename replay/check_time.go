package replay

import (
	"fmt"
	"slices"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/retry"
)

// transition holds the machine's claims to the truth, and starts the waits that
// the guarantees attach to a failure and to a repair.
func (c *checker) transition(pod *pod, t *fsm.Transition) {
	w, now := c.watch(pod), c.p.now
	if w.converged && c.frozen {
		c.violated(pod, "convergence", fmt.Sprintf("it left %v after it had converged", t.From))
	}
	recent := w.convergedAt != never && now-w.convergedAt < c.settings.Retry.Period
	if (t.From == fsm.Annotated || t.From == fsm.Unmanaged) && !recent {
		w.failures, w.exact = 0, true
	}
	w.attached, w.checking = t.To == fsm.Attached, t.To == fsm.Attached || t.To == fsm.Annotated
	if !w.checking {
		w.checkBy = never
	}
	switch t.To {
	case fsm.Attached:
		if problem := c.unproven(pod); problem != "" {
			c.violated(pod, "honest-annotation", "it is called Attached, but "+problem)
		}
		w.clearClaim()
		w.work, w.lostSince = workCheck, never
	case fsm.Annotated, fsm.Unmanaged:
		if w.convergedAt = now; t.To == fsm.Unmanaged && w.maybeSet && w.aim != aimDeleted {
			c.violated(pod, "no-leftovers", "it is let go, though an annotate that failed may have been applied")
		}
	case fsm.Failed:
		c.failed(pod, t)
	case fsm.Pending:
		overtake(pod)
		if t.From == fsm.Annotated || t.From == fsm.Attached {
			c.drifted(w, t.From == fsm.Annotated && recent)
		}
		if !w.located() && !slices.ContainsFunc(pod.living, c.recalls) {
			w.callBy = never // it waits for a sandbox
		}
	case fsm.Detaching:
		c.detaching(pod, t)
	case fsm.Detached:
		w.callBy = never
	case fsm.Attaching:
	}
}

func (c *checker) drifted(w *podWatch, tooSoon bool) {
	if w.work == workCheck {
		w.work = workOther
	}
	if w.excused {
		return
	}
	w.exact = false
	w.callBy, w.callFor = c.p.now+c.longest(c.settings.Retry.Period), "drift-repaired"
	if tooSoon {
		w.failures++
		w.notBefore = c.p.now + c.shortest(c.wait(w.failures))
	}
}

func (c *checker) detaching(pod *pod, t *fsm.Transition) {
	switch w := &pod.watch; {
	case t.From == fsm.Unmanaged:
		w.exact = false
	case w.aim != aimWanted:
	case !w.reported && w.lost:
		c.aimAt(pod, aimDeleted) // nobody else will say so of a pod that only a CNI add has named
		w.unnamed = true
	default:
		c.violated(pod, "no-gap", "it is wanted, but the machine has begun to tear it down")
	}
}

func (c *checker) failed(pod *pod, t *fsm.Transition) {
	w, now := &pod.watch, c.p.now
	if t.Err == nil {
		c.violated(pod, "never-give-up", "it is Failed without an error")
		return
	}
	if w.unreported == t.Op {
		w.unreported = ""
	}
	w.failures++
	c.backlog.checksBeforeRetry = 0 // a retry behind a stuck call fails without one of its own
	w.withdrawalLateAt = 0          // during the attempt it could not ask for a writer
	w.work = workRetry
	if w.addWaits() {
		w.work = workOther // it may go ahead of checks
	}
	c.failedToFind(pod, t)
	if c.uninstalling && readsOnly(t.Op) && pod.truth.Clean && !w.touchedKernel && !w.annotated && !w.maybeSet {
		c.violated(pod, "no-leftovers", "it was never ours, and holds up the uninstall")
	}
	class, after := retry.Classify(t.Err)
	least, most := c.wait(w.failures), c.settings.Retry.Period
	if class == retry.Permanent {
		least = most
	} else if w.exact {
		most = least
	}
	w.notBefore = now + c.shortest(least)
	w.callBy, w.callFor = now+max(c.longest(most), after), "never-give-up"
	if w.aim != aimWanted || t.Op == fsm.OpAnnotate {
		return
	}
	w.repairFailed, w.withdrawn = w.suspect, false
	w.blindFirst = min(w.blindFirst, now)
	switch _, attaches, _ := change(t.Op); {
	case pod.flights[0] != nil && pod.flights[0].stubborn:
		w.withdrawBy = never // the machine cannot look, and may know less than the checker
	case attaches:
		w.withdrawBy = now
	default:
		w.blindSince = min(w.blindSince, now)
		w.withdrawBy = w.blindSince + c.fastTime
	}
}

// failedToFind takes note of a failure that shows the pod's sandbox to be gone.
func (c *checker) failedToFind(pod *pod, t *fsm.Transition) {
	w := &pod.watch
	if w.aim != aimWanted || t.Op == fsm.OpAnnotate {
		return
	}
	w.lost = w.lost || notFound(t.Err)
	w.blindLookups++
	if t.Op != backend.OpResolve || pod.flights[0] != nil || slices.ContainsFunc(pod.living, func(s *sandbox) bool { return s.everAttached }) {
		w.blindLookups = 0
	}
	if !notFound(t.Err) {
		w.lostSince = never
		return
	}
	w.lostSince = min(w.lostSince, c.p.now)
	// With several ways to look, an attach that fails does not show all to be lost.
	if t.Op == backend.OpResolve || !w.mayHaveSeveral(pod) {
		w.sawProtected = false
		w.lostInspected = w.lostInspected || w.inspected
	}
}

// absorbed checks that the errors which the daemon has heard of show.
func (c *checker) absorbed() {
	for _, pod := range c.unsettled {
		op := pod.watch.unreported
		if pod.watch.unreported = ""; op != "" && (op != fsm.OpUnannotate || c.p.status(pod).WithdrawErr == nil) {
			c.violated(pod, "never-give-up", fmt.Sprintf("%s failed, and the pod's status does not say so", op))
		}
	}
	c.unsettled = c.unsettled[:0]
}

// obligations returns the times by which the machine must have made a call for a
// pod, and withdrawn its annotation.
func (c *checker) obligations(pod *pod) (call, withdraw time.Duration) {
	w := &pod.watch
	if w.halted() || pod.flights != [2]*flight{} {
		return never, never
	}
	if w.aim != aimWanted || !w.annotated && !w.maybeSet || w.withdrawBy == never {
		return w.callBy, never
	}
	return w.callBy, max(w.withdrawBy, w.writeAfter)
}

// atRest checks, once all that is due has run, that the machine has let no
// deadline pass.
func (c *checker) atRest() {
	for _, pod := range c.touched {
		c.judgeStatus(pod)
		pod.watch.touched = false
		if call, withdraw := c.obligations(pod); min(call, withdraw) == never {
			pod.watch.deadline.Remove()
		} else {
			c.deadlines.Set(&pod.watch.deadline, epoch.Add(min(call, withdraw)))
		}
	}
	c.touched = c.touched[:0]
	c.nextReview = never
	if c.backlog.empty() && c.nextOwnDeadline() > c.p.now {
		return
	}
	now, taken := c.p.now, c.places()
	for first := c.deadlines.First(); first != nil && first.Deadline().Sub(epoch) <= now; first = c.deadlines.First() {
		first.Remove()
		pod := first.Value
		c.passed(pod, taken)
		call, withdraw := c.obligations(pod)
		if later := max(call, withdraw); later > now && later != never {
			c.deadlines.Set(first, epoch.Add(later))
		}
	}
	c.reviewBacklog(taken)
	if c.listBy <= now && taken.workers < c.settings.Workers {
		c.violated(nil, "no-leftovers", "the pod list is complete, and the machine does not look for leftovers")
	}
}

func (c *checker) nextOwnDeadline() time.Duration {
	if first := c.deadlines.First(); first != nil {
		return min(first.Deadline().Sub(epoch), c.listBy)
	}
	return c.listBy
}

// nextDeadline returns when the checker must look again, if that is before limit.
func (c *checker) nextDeadline(limit time.Duration) time.Duration {
	if first := c.deadlines.First(); first != nil {
		limit = min(limit, first.Deadline().Sub(epoch))
	}
	for _, at := range [...]time.Duration{c.listBy, c.nextReview} {
		if at > c.p.now {
			limit = min(limit, at)
		}
	}
	return limit
}
