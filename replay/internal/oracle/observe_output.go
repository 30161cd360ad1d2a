package oracle

import (
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/replay/internal/cluster"
)

// Transition holds the machine's claims to the truth, and starts the waits that the
// guarantees attach to a failure and to a repair.
func (o *Oracle) Transition(of *cluster.Pod, t *fsm.Transition) {
	p := o.pod(of)
	if o.observing {
		o.violated(p, OnlyObserves, "it has left Unmanaged under a daemon that only observes")
	}
	o.touch(p)
	o.checkSteadyPodStays(p, t)
	justConverged := p.backoff.convergedWithin(o.now, o.config.Settings.Retry.Period)
	if (p.isEnrolledIn(t.From) || t.From == fsm.Unmanaged) && !justConverged {
		p.backoff.forgetFailures()
	}
	p.checks.enter(t.To)

	switch t.To {
	case fsm.Pending:
		o.becamePending(p, t, justConverged)
	case fsm.Attached:
		o.checkAttachedIsTrue(p)
		o.checkPlanIsMet(p)
		o.keepOnlyPlan(p, p.plan.name)
		p.changes = changes{}
		p.claim.proven()
		p.turn.work = workCheck
		p.evidence.lostSince = never
		p.evidence.news = false
		p.evidence.failed = false
		if p.objectless() {
			p.backoff.convergedAt = o.now
		}
	case fsm.Annotated:
		p.backoff.convergedAt = o.now
	case fsm.Failed:
		o.becameFailed(p, t)
	case fsm.Detaching:
		o.becameDetaching(p, t)
	case fsm.Detached:
		o.keepOnlyPlan(p, "")
		p.nextCall.cancel()
	case fsm.Unmanaged:
		p.backoff.convergedAt = o.now
		o.checkNoAnnotationLeft(p)
	case fsm.Attaching:
	}
}

// isEnrolledIn reports whether nothing more is owed to a wanted pod in that state.
func (p *pod) isEnrolledIn(state fsm.State) bool {
	return state == fsm.Annotated || state == fsm.Attached && p.objectless()
}

func (o *Oracle) becamePending(p *pod, t *fsm.Transition, justConverged bool) {
	p.calls.overtake()
	if t.From == fsm.Annotated || t.From == fsm.Attached {
		o.expectRepair(p, p.isEnrolledIn(t.From) && justConverged)
	}
	if !p.location.known() && !p.anySandbox(o.findableByMarker) {
		p.nextCall.cancel() // it waits for a sandbox
	}
}

func (o *Oracle) becameDetaching(p *pod, t *fsm.Transition) {
	switch {
	case t.From == fsm.Unmanaged:
		p.backoff.exact = false
	case p.intent.wanted() && !p.object.reported && p.evidence.lost:
		o.objectGone(p) // nobody else will say so of a pod that only an ADD has named
	default:
		o.checkTeardownIsOfUnwanted(p)
	}
}

func (o *Oracle) becameFailed(p *pod, t *fsm.Transition) {
	if t.Err == nil {
		o.violated(p, NeverGiveUp, "it is Failed without an error")
		return
	}
	if p.unshown == t.Op {
		p.unshown = ""
	}
	o.checkStrangerDoesNotHoldUpUninstall(p, t)
	o.checkNoPartWasWithheld(p, t)
	o.expectRetry(p, t.Err)
	// A surplus part that will not go says nothing of the others.
	failedToPrune := p.changes.pruning && t.Op.Detaches() != ""
	p.changes = changes{}

	o.backlog.checksInARow = 0   // a retry behind a stuck call fails without a call of its own
	p.turn.clearLateWithdrawal() // during the attempt it could not ask for a writer
	p.turn.work = workRetry
	if p.adds.waiting() {
		p.turn.work = workOther // it may go ahead of checks
	}
	if p.intent.wanted() && t.Op != fsm.OpAnnotate && !failedToPrune {
		o.noteFailedLook(p, t)
		o.expectWithdrawal(p, t.Op)
	}
}

// Notice judges what would become a log line or a Kubernetes Event.
func (o *Oracle) Notice(of *cluster.Pod, n *fsm.Notice) {
	p := o.pod(of)
	if o.observing {
		p.warnings.ever = p.warnings.ever || n.Err != nil
		return
	}
	o.touch(p)
	switch n.Kind {
	case fsm.NoticeFailing:
		o.checkFailureIsNews(p, n)
		o.checkWarningIsNotHasty(p, n)
		p.warnings.warn()
	case fsm.NoticeStillFailing:
		o.checkWarningIsNotHasty(p, n)
		p.warnings.warn()
	case fsm.NoticeRecovered:
		o.checkRecoveryFollowsFailure(p)
		p.warnings.startOver()
	case fsm.NoticeSkipped:
		o.checkMayGiveUp(p)
		p.unshown = ""
	default:
	}
}

// Answer judges what Enroll says to a CNI plugin.
func (o *Oracle) Answer(of *cluster.Pod, a *fsm.Answer) {
	p := o.pod(of)
	o.touch(p)
	about := locationOf(a)
	// A concurrent daemon answers each of several equal ADDs. The first answer is
	// judged, and the others find none waiting.
	if named := p.adds.newestAt(about); named != nil {
		o.checkAnswer(p, named, a.Err)
	}
	p.adds.removeAt(about)
}

// OutputEnded follows the transitions, notices and answers that an input has caused.
func (o *Oracle) OutputEnded() {
	for _, p := range o.unsettled {
		o.checkErrorShows(p)
		p.unshown = ""
	}
	o.unsettled = o.unsettled[:0]
	o.checkUnusedPlansAreTold()
}
