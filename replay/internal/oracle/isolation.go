package oracle

import "time"

// isolation: one call at a time per pod, no more calls than workers, and a new pod
// goes first. That its first call is due at once is set in startAfresh.

// firstAttemptWithin is how long a new pod goes before every check and retry.
const firstAttemptWithin = 200 * time.Millisecond

// checkOneCallAtATime lets a write pass a backend call that has timed out, and the
// other way round.
func (o *Oracle) checkOneCallAtATime(c *Call) {
	same, other := c.pod.calls.backend, c.pod.calls.api
	if c.kind == callWrite {
		same, other = other, same
	}
	if same != nil || other != nil && !other.timedOut {
		o.forbidden(c, Isolation, "while another call for the pod was in flight")
	}
}

func (o *Oracle) checkAWorkerIsFree(c *Call) {
	workers := o.config.Settings.Workers
	if len(o.inFlight) < workers {
		return
	}
	if load := o.load(); load.workers >= workers+load.hangingChecks {
		o.violated(c.pod, Isolation, "a call has begun while every worker was taken")
	}
}

// checkNewPodsGoFirst is for a pod that has been given a worker.
func (o *Oracle) checkNewPodsGoFirst(served *pod) {
	waiting := o.backlog.pruneToLate(workFirst, o.now)
	if waiting == nil || waiting.nextCall.guarantee != Isolation {
		return
	}
	routine := served.turn.work == workCheck || served.turn.work == workRetry
	switch {
	case routine && o.now-waiting.turn.since <= firstAttemptWithin:
		o.violated(waiting, Isolation, "its first attempt waits for a check or a retry of "+served.Name)
	case waiting.adds.waiting() && served.location.everAdded == nil:
		o.violated(waiting, Isolation, "a CNI plugin waits for it, and "+served.Name+" goes first")
	}
}
