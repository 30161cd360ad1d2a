package oracle

import (
	"context"
	"errors"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/replay/internal/cluster"
	"github.com/podenroll/podenroll/retry"
)

// CallBegan checks that a call may be made at all, and that it is its turn.
func (o *Oracle) CallBegan(c *Call) {
	o.callsBegun++
	c.number = o.callsBegun
	c.began = o.now
	c.kind, c.part = classify(c.Op)
	if c.For != nil {
		c.pod = o.pod(c.For)
	}
	switch {
	case c.For == nil:
		o.listing.dueBy = never
	case o.observing:
		o.checkObserverOnlyReads(c)
	default:
		o.podCallBegan(c)
	}
	o.addInFlight(c)
}

// BeganTogether comes before CallBegan for each of several calls that a concurrent
// daemon has begun at once. Their order cannot be seen, so none has waited for another.
func (o *Oracle) BeganTogether(of *cluster.Pod, op backend.Op) {
	if kind, _ := classify(op); kind != callWrite {
		o.pod(of).turn.overdue = false
	}
}

func (o *Oracle) podCallBegan(c *Call) {
	p := c.pod
	o.touch(p)
	c.withdrawal = c.Op == fsm.OpUnannotate && (p.intent.wanted() || p.intent.finished() && !p.Truth.Clean)

	c.sweeps = c.kind == callDetach && p.intent.wanted() && !builtIn.has(c.part) && p.changes.foundNoSandbox && !p.anySandbox(o.findableByMarker)

	o.checkOneCallAtATime(c)
	o.checkCallFollowsIntent(c)
	o.checkCallFollowsPlan(c)
	o.checkDependenciesGoFirst(c)
	o.checkDependentsWentFirst(c)
	o.checkFailedChangesShow(c)
	o.checkTrustIsTimely(c)
	o.checkNothingPrunedEarly(c)
	o.checkWaitIsOver(c)
	o.checkChangeIsNeeded(c)
	o.checkSteadyPodIsOnlyRead(c)
	if c.kind == callWrite {
		o.writeBegan(c)
	} else {
		o.backendCallBegan(c)
	}
	p.lastLook.enforcedAt = never
	p.backoff.excused = false
}

func (o *Oracle) writeBegan(c *Call) {
	p := c.pod
	o.checkRetryAfterHasPassed(c)
	o.checkWriteIsNeeded(c)
	if c.withdrawal {
		o.checkWithdrawalIsDue(c)
		p.claim.withdraw(p.location.known() || p.intent.finished())
		p.turn.clearLateWithdrawal()
		return
	}
	o.checkWriteIsTrue(c)
	o.checkWithdrawalsGoFirst(c)
}

func (o *Oracle) backendCallBegan(c *Call) {
	p := c.pod
	p.turn.overdue = false
	o.checkAWorkerIsFree(c)
	o.checkLatenessShows(p)
	o.checkNewPodsGoFirst(p)
	o.backlog.countCall(p.turn.work)
	o.checkChecksAreNotStarved()
	o.checkRetriesAreNotStarved()

	c.check = p.checks.running()
	c.beforeWrite = p.checks.state == fsm.Attached
	p.nextCall.cancel()
	p.checks.hinted = false
	switch {
	case c.kind == callAttach:
		p.evidence.touchedKernel = true
	case c.kind == callDetach && p.intent.wanted():
		c.prunes = true
		p.changes.pruning = !c.sweeps
	case c.kind == callDetach:
		p.claim.suspect = true
	case c.Op == backend.OpInspect && !p.mayHaveSeveralLeads():
		p.lastLook.number = c.number
	}
}

// CallTookEffect compares what a pod's call did and said with the truth. Exactly
// one [Oracle.Looked] must lie between the effect and this.
func (o *Oracle) CallTookEffect(c *Call, r *fsm.Result) {
	o.checkForeignProgramsRemain(c)
	for _, s := range c.pod.living {
		s.noteCall(c, r.Err)
	}
	switch {
	case c.kind != callDetach:
		o.checkNothingLostBut("", c.pod, string(c.Op))
	case c.prunes:
		o.checkNothingLostBut(c.part, c.pod, string(c.Op))
	}
	if c.Op == backend.OpInspect && r.Err == nil {
		o.checkReportShowsLeftovers(c, &r.Report)
		o.checkReportListsSandboxes(c, &r.Report)
		o.checkReportIsTrue(c, &r.Report)
	}
}

// CallTimedOut tells that the daemon has given up waiting for a call, which is in
// flight until it returns.
func (o *Oracle) CallTimedOut(c *Call) {
	o.heard(c, &fsm.Result{Err: context.DeadlineExceeded}, 0)
	c.timedOut = true
}

// CallReturned comes before the daemon gets a call's result. If the call was made to
// fail, cause may be a number other than zero that stands for how: the same cause
// in the same world must give the same text.
func (o *Oracle) CallReturned(c *Call, r *fsm.Result, cause int) {
	o.removeInFlight(c)
	o.heard(c, r, cause)
}

// heard takes note of what the daemon is about to hear of a call.
func (o *Oracle) heard(c *Call, r *fsm.Result, cause int) {
	if r.Err != nil {
		_, after := retry.Classify(r.Err)
		o.retryAfter = max(o.retryAfter, o.now+after)
	}
	p := c.pod
	if o.observing {
		return
	}
	if p == nil {
		o.listEnded(c, r)
		return
	}
	o.touch(p)
	if c.kind == callWrite && c.Pod.MirrorUID == p.object.mirrorUID {
		o.writeEnded(c, r)
	}
	switch {
	case c.timedOut || c.overtaken:
		// The attempt is over, and the daemon must ignore the result.
	case r.Err != nil:
		o.callFailed(c, r.Err, cause)
	case c.Op == backend.OpResolve:
		p.resolved(r.Sandbox.Cookie)
	case c.Op == backend.OpInspect && p.intent.wanted():
		o.inspectedWanted(c, p.plan.asBelieved(&r.Report, c.Sandbox.Cookie))
	case c.Op == backend.OpInspect:
		p.inspectedUnwanted(&r.Report)
	case c.part != "":
		p.changed(c)
	}
}

// writeEnded is for a write to the API object that the pod still has.
func (o *Oracle) writeEnded(c *Call, r *fsm.Result) {
	p := c.pod
	switch {
	case r.Err == nil:
		p.annotation.written(c.Op == fsm.OpAnnotate, r.Version)
	case errors.Is(r.Err, fsm.ErrPodGone) && p.objectless():
		// That is no news, and the pod runs all the same.
	case errors.Is(r.Err, fsm.ErrPodGone):
		o.setAim(p, aimDeleted)
		c.overtaken = true
	default:
		p.annotation.writeFailed(c.Op == fsm.OpAnnotate)
		if _, after := retry.Classify(r.Err); after > 0 {
			p.backoff.writeAfter = o.now + after
		}
		if c.withdrawal && !p.location.known() {
			p.backoff.exact = false
		}
	}
}

func (o *Oracle) callFailed(c *Call, err error, cause int) {
	if cause != 0 {
		o.checkSameFailureSameText(c, err, cause)
	}
	switch {
	case c.sweeps, c.pod.changes.mayGoOnAfter(c, err):
		o.expectAnotherLook(c.pod)
	case c.Op != backend.OpResolve || !notFound(err):
		o.expectErrorToShow(c)
	case c.pod.intent.wanted():
		o.expectAnotherLook(c.pod)
	}
}

// resolved follows a lookup. If that has led to another sandbox than the last one,
// and this is new to the daemon, it starts the pod afresh.
func (p *pod) resolved(cookie uint64) {
	if p.evidence.isAnother(cookie) && p.intent.wanted() {
		p.backoff.foundAnotherSandbox(p.HasLingered)
		p.claim.cancelWithdrawal()
		p.evidence.newSandbox()
	}
	p.evidence.cookie = cookie
}

// changed follows an attach or a detach that has succeeded.
func (p *pod) changed(c *Call) {
	if len(p.changes.found) > 0 {
		p.changes.succeeded = append(p.changes.succeeded, c.part)
	}
	if c.kind == callAttach {
		p.plan.attached(c.part, c.Sandbox.Cookie)
	}
}

func (p *pod) inspectedUnwanted(report *backend.Report) {
	p.changes.inspected(report)
	p.evidence.touchedKernel = report.Owned()
	p.evidence.sawProtected = false
	for _, s := range p.living {
		s.finding = findingNone
	}
	if !report.Enforced() {
		p.claim.suspect = true
	}
	if p.intent.finished() {
		// It will not be repaired, so a missing part is as good as a failed repair.
		p.claim.repairFailed = !report.Enforced()
		p.claim.allowWithdrawal()
	}
}

func (o *Oracle) inspectedWanted(c *Call, report *backend.Report) {
	p, cookie := c.pod, c.Sandbox.Cookie
	if report.Owned() {
		p.evidence.touchedKernel = true
	}
	p.changes.foundNoSandbox = cookie == 0 && !report.Running
	if report.Running {
		p.condition.noteSteps(report)
	}
	if cookie == 0 && len(report.Others) > 0 && len(p.living) == 1 && findingOf(report) == findingNoHooks {
		p.living[0].finding = findingNoHooks // the marker can only have led there
	}
	if cookie == 0 || !report.Running {
		// It asked the markers, or the sandbox has gone since the lookup.
		if p.location.known() || len(report.Others) > 0 || cookie != 0 {
			o.expectAnotherLook(p)
		}
		return
	}
	if s := p.livingAt(cookie); s != nil {
		s.finding = findingOf(report)
		s.proven = report.Enforced()
	}
	p.changes.inspected(report)
	p.plan.forgetLossesBeyond(report)
	p.checks.noteLooks(report, c.Trusted, o.now)
	if p.evidence.isAnother(cookie) {
		p.backoff.exact = false
	}
	p.evidence.inspect(cookie, report.Protected())
	if p.checks.late(o.now) {
		o.lateChecks++
	}
	p.checks.dueBy = never
	if !report.Enforced() {
		p.claim.foundFaulty()
		return
	}
	nextCheck := o.now + p.parts().shortestInterval(o.config.Settings.Verify)
	if len(c.Trusted) == 0 {
		p.lastLook.enforcedAt = o.now
	}
	p.nextCall.owe(nextCheck, DriftRepaired)
	if p.checks.hinted && !p.adds.waiting() {
		p.nextCall.owe(min(nextCheck, o.now+hintedCheckWithin), DriftRepaired)
	}
	if p.whyUnproven() == "" {
		p.checks.dueBy = nextCheck
		p.claim.cancelWithdrawal()
	}
}
