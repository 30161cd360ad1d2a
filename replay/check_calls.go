package replay

import (
	"errors"
	"fmt"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/retry"
)

// change tells which part a call sets up or removes, if it does either.
func change(op backend.Op) (part backend.Part, attaches, detaches bool) {
	for part := backend.Control; part <= backend.TC; part++ {
		if op == part.AttachOp() || op == part.DetachOp() {
			return part, op == part.AttachOp(), op == part.DetachOp()
		}
	}
	return 0, false, false
}

// begun checks that a call may be made at all.
func (c *checker) begun(f *flight) {
	pod := f.pod
	if pod == nil {
		c.listBy = never
		return
	}
	w := c.watch(pod)
	f.watch.withdrawal = f.Op == fsm.OpUnannotate && w.aim == aimWanted
	if guarantee, problem := c.objection(f, w); problem != "" {
		c.violated(pod, guarantee, string(f.Op)+" was called "+problem)
	}
	w.sawAt, w.excused = never, false
	switch _, _, detaches := change(f.Op); {
	case f.watch.withdrawal:
		w.withdrawBy, w.withdrawn = never, w.located()
	case f.lane() == 0:
		w.callBy = never
		w.suspect = w.suspect || detaches
	}
}

// objection returns the guarantee that a call breaks, and how.
func (c *checker) objection(f *flight, w *podWatch) (guarantee, problem string) {
	pod, now := f.pod, c.p.now
	part, attaches, detaches := change(f.Op)
	other := pod.flights[1-f.lane()]
	switch {
	case pod.flights[f.lane()] != nil || other != nil && !other.expired:
		return "isolation", "while another call for the pod was in flight"
	case w.halted():
		return "latest-intent", "for a pod of unknown intent"
	case w.aim == aimUntold:
		return "no-leftovers", "for a pod that the daemon had not been told of, before its pod list was complete"
	case (attaches || f.Op == fsm.OpAnnotate) && w.aim != aimWanted:
		return "latest-intent", "for a pod that is no longer wanted"
	case detaches && w.aim == aimWanted:
		return "no-gap", "for a wanted pod"
	case detaches && w.aim == aimDeleted && !c.uninstalling && holdsParts(&pod.truth):
		return "no-leftovers", "for a deleted pod whose sandbox still runs"
	case now < w.notBefore && !f.watch.withdrawal:
		return "backoff-holds", fmt.Sprintf("%v before the pod's wait was over", w.notBefore-now)
	case attaches && inPlace(&pod.truth, part) && (part != backend.Control || !pod.truth.ControlOpaque):
		return "no-gap", "with nothing to repair"
	case w.converged && c.frozen && !readsOnly(f.Op):
		return "convergence", "after the pod had converged"
	case f.lane() == 1:
		return c.writeObjection(f, w)
	}
	return "", ""
}

func holdsParts(t *backend.Truth) bool {
	return t.Running && (t.Control || t.XDP.Covered > 0 || t.TC.Covered > 0)
}

func (c *checker) writeObjection(f *flight, w *podWatch) (guarantee, problem string) {
	pod, now, set := f.pod, c.p.now, f.Op == fsm.OpAnnotate
	switch {
	case w.aim == aimDeleted:
		return "latest-intent", "for a deleted pod"
	case now < w.writeAfter:
		return "backoff-holds", "before the server's retry-after had passed"
	case w.annotated == set && !w.doubt:
		return "no-gap", "though the daemon knew that it would change nothing"
	case set && !pod.enforced:
		return "honest-annotation", "while the pod was not enforced"
	case set && w.sawAt != now:
		return "honest-annotation", "without an inspection right before it"
	case set:
	case !f.watch.withdrawal:
		if !pod.truth.Clean {
			return "honest-annotation", "before every part was gone"
		}
	case w.withdrawn:
		return "backoff-holds", "twice for one failed attempt"
	case !w.repairFailed && (w.blindFirst == never || now < w.blindFirst+c.fastTime):
		return "no-stale-claim", "for a wanted pod, before a repair had failed or the fast retries' time had passed"
	}
	return "", ""
}

// tookEffect compares what a call did and said with the world's truth.
func (c *checker) tookEffect(f *flight, before *backend.Truth, r *fsm.Result) {
	pod, truth := f.pod, &f.pod.truth
	_, _, detaches := change(f.Op)
	switch {
	case truth.XDP.Foreign != before.XDP.Foreign || truth.TC.Foreign != before.TC.Foreign:
		c.violated(pod, "not-ours-untouched", fmt.Sprintf("someone else's program is gone after %s", f.Op))
	case !detaches:
		c.nothingLost(pod, before, string(f.Op))
	}
	if r.Err != nil || f.Op != backend.OpInspect {
		return
	}
	switch {
	case r.Report.Enforced() && !pod.enforced:
		c.violated(pod, "honest-annotation", "inspect reported every part in place, but "+missing(truth))
	case !r.Report.Owned() && !truth.Clean:
		c.violated(pod, "no-leftovers", "inspect reported nothing of ours, but something is there")
	}
}

func missing(t *backend.Truth) string {
	for part := backend.Control; part <= backend.TC; part++ {
		if t.Running && t.Interfaces > 0 && !inPlace(t, part) {
			return fmt.Sprintf("%v is missing or outdated", part)
		}
	}
	return "the pod has no sandbox or no interface"
}

// nothingLost checks that no hook or map has lost what it had of ours.
func (c *checker) nothingLost(pod *pod, before *backend.Truth, after string) {
	if t := &pod.truth; before.Control && !t.Control || t.XDP.Covered < before.XDP.Covered || t.TC.Covered < before.TC.Covered {
		c.violated(pod, "no-gap", "a part that was in place is gone after "+after)
	}
}

// errorKey is all that the text of a call's error may depend on.
type errorKey struct {
	op        backend.Op
	cause     int
	truth     backend.Truth
	cookie    uint64
	sandboxes int
}

// ended takes note of what the daemon is about to hear of a call: its result, or
// that it has timed out.
func (c *checker) ended(f *flight, r *fsm.Result, cause int) {
	pod, now := f.pod, c.p.now
	if r.Err != nil {
		_, after := retry.Classify(r.Err)
		c.retryAfter = max(c.retryAfter, now+after)
	}
	if pod == nil {
		c.listEnded(f, r)
		return
	}
	w := c.watch(pod)
	if f.lane() == 1 {
		c.writeEnded(f, r)
	}
	if f.expired || f.watch.stale {
		return
	}
	if r.Err == nil {
		c.succeeded(f, r)
		return
	}
	if cause != 0 {
		key, text := errorKey{f.Op, cause, pod.truth, f.Sandbox.Cookie, pod.sandboxes}, r.Err.Error()
		if key == w.lastError && text != w.lastText {
			c.violated(pod, "quiet-failure", fmt.Sprintf("the same failure of %s read %q, and now reads %q", f.Op, w.lastText, text))
		}
		w.lastError, w.lastText = key, text
	}
	notFound := f.Op == backend.OpResolve && (errors.Is(r.Err, backend.ErrNoSandbox) || errors.Is(r.Err, backend.ErrConflict))
	if !notFound || w.aim == aimWanted && w.added == [4]byte{} {
		w.unreported, c.unsettled = f.Op, append(c.unsettled, pod)
	}
}

func (c *checker) listEnded(f *flight, r *fsm.Result) {
	switch {
	case f.expired:
	case r.Err != nil:
		if !f.stubborn {
			c.listBy = max(c.p.now+c.longest(c.settings.Retry.Period), c.retryAfter)
		}
	case c.synced:
		// Whatever the daemon has not been told of by now is an orphan.
		for _, uid := range r.UIDs {
			if pod := c.p.byUID[uid]; pod != nil && pod.watch.aim == aimUntold && !pod.watch.reported {
				c.aimAt(pod, aimDeleted)
			}
		}
	}
}

func (c *checker) writeEnded(f *flight, r *fsm.Result) {
	w := &f.pod.watch
	switch {
	case r.Err == nil:
		w.doubt, w.maybeSet = false, false
		w.learn(f.Op == fsm.OpAnnotate, r.Version)
	case errors.Is(r.Err, fsm.ErrPodGone):
		c.aimAt(f.pod, aimDeleted)
		f.watch.stale = true
	default:
		w.doubt, w.maybeSet = true, w.maybeSet || f.Op == fsm.OpAnnotate
		if _, after := retry.Classify(r.Err); after > 0 {
			w.writeAfter = c.p.now + after
		}
		if f.watch.withdrawal && !w.located() {
			w.exact = false
		}
	}
}

func (c *checker) succeeded(f *flight, r *fsm.Result) {
	w, now := &f.pod.watch, c.p.now
	switch {
	case f.Op == backend.OpResolve:
		if w.cookie != 0 && w.cookie != r.Sandbox.Cookie && w.aim == aimWanted {
			w.failures, w.excused, w.blindSince, w.withdrawBy = 0, true, never, never
		}
		w.cookie = r.Sandbox.Cookie
	case f.Op != backend.OpInspect:
	case w.aim != aimWanted:
		w.suspect = w.suspect || !f.pod.enforced || f.pod.truth.ControlOpaque
	case r.Report.Enforced():
		w.clearClaim()
		w.sawAt = now
		w.callBy, w.callFor = now+c.settings.Verify, "drift-repaired"
	case r.Report.Running:
		w.suspect, w.blindFirst, w.blindSince, w.withdrawBy = true, never, never, never
	}
}
