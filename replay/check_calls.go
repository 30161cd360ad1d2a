package replay

import (
	"errors"
	"fmt"
	"slices"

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
	f.watch.withdrawal = f.Op == fsm.OpUnannotate && (w.aim == aimWanted || w.aim == aimFinished && !pod.truth.Clean)
	if guarantee, problem := c.objection(f, w); problem != "" {
		c.violated(pod, guarantee, string(f.Op)+" was called "+problem)
	}
	w.sawAt, w.excused = never, false
	if f.lane() == 1 {
		c.tookWriter(f)
	} else {
		c.tookWorker(f)
		f.watch.check, f.watch.beforeWrite = w.checking, w.attached
		w.noteLook(f, w.mayHaveSeveral(pod))
	}
	switch _, attaches, detaches := change(f.Op); {
	case f.watch.withdrawal:
		w.withdrawBy, w.withdrawn = never, w.located() || w.aim == aimFinished
	case f.lane() == 0:
		w.callBy = never
		w.suspect = w.suspect || detaches
		w.touchedKernel = w.touchedKernel || attaches
	}
}

// mayHaveSeveral reports whether the daemon may have several ways to the pod's
// sandboxes, and so several calls to make for one look.
func (w *podWatch) mayHaveSeveral(pod *pod) bool {
	return w.everAdded || !w.oneLocation() || pod.sandboxesMade > 1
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
	case detaches && w.aim >= aimFinished && !c.uninstalling && slices.ContainsFunc(pod.living, holdsParts):
		return "no-leftovers", "for a deleted or finished pod whose sandbox still runs"
	case now < w.notBefore && !f.watch.withdrawal:
		return "backoff-holds", fmt.Sprintf("%v before the pod's wait was over", w.notBefore-now)
	case attaches && nothingToRepair(pod, pod.livingAt(f.Sandbox.Cookie), part):
		return "no-gap", "with nothing to repair"
	case w.converged && c.frozen && !readsOnly(f.Op):
		return "convergence", "after the pod had converged"
	case f.lane() == 1:
		return c.writeObjection(f, w)
	}
	return "", ""
}

func nothingToRepair(pod *pod, s *sandbox, part backend.Part) bool {
	if s == nil || pod.hasLingered && pod.truth.Stale {
		return false // the attach also clears what a sandbox that lingered has left
	}
	return inPlace(&s.truth, part) && (part != backend.Control || !pod.truth.ControlOpaque)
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
	case set && c.unproven(pod) != "":
		return "honest-annotation", "while the pod was not enforced: " + c.unproven(pod)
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

// errorKey is all that the text of a call's error may depend on.
type errorKey struct {
	op                backend.Op
	cause             int
	truth             backend.Truth
	cookie            uint64
	sandboxes, living int
	target            string // of a lookup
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
		key, text := errorKey{f.Op, cause, pod.truth, f.Sandbox.Cookie, pod.sandboxesMade, len(pod.living), f.Pod.NetnsPath}, r.Err.Error()
		if key == w.lastError && text != w.lastText {
			c.violated(pod, "quiet-failure", fmt.Sprintf("the same failure of %s read %q, and now reads %q", f.Op, w.lastText, text))
		}
		w.lastError, w.lastText = key, text
	}
	switch {
	case f.Op != backend.OpResolve || !notFound(r.Err):
		w.unreported, c.unsettled = f.Op, append(c.unsettled, pod)
	case w.aim == aimWanted:
		c.missed(pod)
	}
}

// missed is for a look that has found no sandbox. The machine must fail the pod, or
// look for it in another way at once.
func (c *checker) missed(pod *pod) {
	pod.watch.callBy, pod.watch.callFor = c.p.now, "never-give-up"
}

func (c *checker) listEnded(f *flight, r *fsm.Result) {
	c.listEnds++
	for _, pod := range c.p.present {
		if pod.ready {
			c.watch(pod) // its condition may depend on the list
		}
	}
	switch {
	case f.expired:
	case r.Err != nil:
		c.listFailed = true
		if !f.stubborn {
			c.listBy = max(c.p.now+c.longest(c.settings.Retry.Period), c.retryAfter)
		}
	case c.synced:
		// Whatever the daemon has not been told of by now is an orphan.
		for _, uid := range r.UIDs {
			pod := c.p.byUID[uid]
			if pod == nil {
				continue
			}
			c.forgetIfDropped(pod)
			c.watch(pod).touchedKernel = true
			if pod.watch.aim == aimUntold && !pod.watch.reported {
				c.aimAt(pod, aimDeleted)
			}
		}
	}
}

func (c *checker) writeEnded(f *flight, r *fsm.Result) {
	w := &f.pod.watch
	switch {
	case f.Pod.MirrorUID != w.mirror:
		// It was for an API object that has been replaced.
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
	w := &f.pod.watch
	switch {
	case f.Op == backend.OpResolve:
		if w.cookie != 0 && w.cookie != r.Sandbox.Cookie && w.aim == aimWanted {
			c.foundAnother(f.pod)
		}
		w.cookie = r.Sandbox.Cookie
	case f.Op != backend.OpInspect:
	case w.aim != aimWanted:
		c.inspectedUnwanted(f.pod, &r.Report)
	default:
		c.inspectedWanted(f, &r.Report)
	}
}

// foundAnother is for a lookup that has led to another sandbox than the last one.
// If that is new to the daemon, it starts the pod afresh.
func (c *checker) foundAnother(pod *pod) {
	w := &pod.watch
	w.failures, w.excused, w.blindSince, w.withdrawBy = 0, true, never, never
	w.exact = w.exact && !pod.hasLingered
	w.lostInspected, w.inspected = false, false
}

func (c *checker) inspectedUnwanted(pod *pod, report *backend.Report) {
	w := &pod.watch
	w.suspect = w.suspect || !report.Enforced()
	w.touchedKernel = report.Owned()
	w.sawProtected = false
	for _, s := range pod.living {
		s.watch.finding = findingNone
	}
	if w.aim == aimFinished {
		// It will not be repaired, so a missing part is as good as a failed repair.
		w.repairFailed, w.withdrawn = !report.Enforced(), false
	}
}

func (c *checker) inspectedWanted(f *flight, report *backend.Report) {
	pod, w, now := f.pod, &f.pod.watch, c.p.now
	w.touchedKernel = w.touchedKernel || report.Owned()
	if f.Sandbox.Cookie == 0 || !report.Running {
		// It asked the markers, or the sandbox has gone since the lookup.
		if w.located() || len(report.Others) > 0 || f.Sandbox.Cookie != 0 {
			c.missed(pod)
		}
		return
	}
	if s := pod.livingAt(f.Sandbox.Cookie); s != nil {
		s.watch.finding = findingOf(report)
	}
	if w.cookie != f.Sandbox.Cookie && w.cookie != 0 {
		w.exact = false
	}
	w.cookie = f.Sandbox.Cookie
	w.inspected, w.lostInspected, w.lost = true, false, false
	w.sawProtected = w.sawProtected || report.Protected()
	if now > w.checkBy {
		c.p.lateChecks++
	}
	w.checkBy = never
	if !report.Enforced() {
		w.suspect, w.blindFirst, w.blindSince, w.withdrawBy = true, never, never, never
		return
	}
	w.sawAt = now
	w.callBy, w.callFor = now+c.settings.Verify, "drift-repaired"
	if c.unproven(pod) == "" {
		w.checkBy = w.callBy
		w.blindSince, w.withdrawBy = never, never
	}
}
