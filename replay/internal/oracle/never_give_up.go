package oracle

import (
	"fmt"

	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/retry"
)

// never-give-up: every error reaches the pod's status, and is followed by a retry.

// maxChecksBeforeRetry is the most calls of checks in a row while a retry is late.
const maxChecksBeforeRetry = 16

// expectRetry sets the earliest and the latest time of the attempt after a failure.
func (o *Oracle) expectRetry(p *pod, err error) {
	class, retryAfter := retry.Classify(err)
	wait := p.backoff.fail(o.now, &o.waits, class)
	p.nextCall.owe(o.now+max(o.waits.longest(wait), retryAfter), NeverGiveUp)
}

// expectAnotherLook follows a look that has found no sandbox, or the failure of one part among
// several. The machine must fail the pod, or go on in another way at once.
func (o *Oracle) expectAnotherLook(p *pod) { p.nextCall.owe(o.now, NeverGiveUp) }

func (o *Oracle) expectErrorToShow(c *Call) {
	c.pod.unshown = c.Op
	o.unsettled = append(o.unsettled, c.pod)
}

// checkErrorShows lets a failed withdrawal show in the status, with no transition.
func (o *Oracle) checkErrorShows(p *pod) {
	if p.unshown == "" || p.unshown == fsm.OpUnannotate && o.status(p).WithdrawErr != nil {
		return
	}
	o.violated(p, NeverGiveUp, fmt.Sprintf("%s failed, and the pod's status does not say so", p.unshown))
}

// checkMayGiveUp lets only an uninstall skip a pod, and only one with no annotation.
func (o *Oracle) checkMayGiveUp(p *pod) {
	if !o.uninstalling || p.annotation.set && !p.intent.deleted() {
		o.violated(p, NeverGiveUp, "its teardown was given up")
	}
}

func (o *Oracle) checkRetriesAreNotStarved() {
	waiting := o.backlog.pruneToLate(workRetry, o.now)
	switch {
	case waiting == nil || o.load().nonChecks > 0:
		o.backlog.checksInARow = 0
	case o.backlog.checksInARow > maxChecksBeforeRetry:
		o.violated(waiting, NeverGiveUp, "its retry is late, and checks of other pods take every call")
	}
}
