package fsm

import (
	"time"
)

// A pod that is ready for a call waits in one of these queues.
const (
	queueOngoing  = iota // backend: attempts under way, so that each ends soon
	queueUrgent          // backend: pods that may be unenforced
	queueRoutine         // backend: checks and teardown
	queueTurn            // API: pods whose turn it is
	queueWithdraw        // API: false claims
	queueWrite           // API: every other write
	queueCount
)

// schedule is called after anything has happened to a pod. It does what follows
// from the pod's fields, and works out its queue and its timer from them alone.
func (c *Core) schedule(p *tracked) {
	if p.halted() {
		p.awaited = false
		if p.step >= stepLastLook && !p.busy() {
			p.step = stepIdle // it does not keep a turn that it may not use
		}
	} else {
		c.follow(p)
		if c.due(c.startAt(p)) {
			c.begin(p)
			c.follow(p)
		}
	}
	if p.turn && p.step < stepLastLook && !p.calls[laneAPI].live() {
		p.turn = false
		c.turns--
	}
	c.arrange(p)
	if p.state == Unmanaged {
		p.awaited = false
		// A pod that only the annotator calls gone is kept until its deletion is
		// reported, or each late event would bring it back.
		if (p.deleted || p.gone && !p.reported) && p.calls == [laneCount]*flight{} {
			delete(c.pods, p.UID)
		}
	}
}

// arrange sets a pod's queue and timer.
func (c *Core) arrange(p *tracked) {
	wake, write := c.startAt(p), c.writeAt(p)
	switch {
	case p.halted() || p.busy():
		p.place.Remove()
	case p.step != stepIdle:
		c.queues[p.queue()].Set(&p.place, p.began)
	case c.due(write) && p.writeStep():
		c.queues[queueWrite].Set(&p.place, write)
	case c.due(write):
		c.queues[queueWithdraw].Set(&p.place, write)
	default:
		p.place.Remove()
		wake = earliest(wake, write)
	}
	if wake.IsZero() {
		p.timer.Remove()
	} else {
		c.timers.Set(&p.timer, wake)
	}
}

// queue returns the queue for a pod's next step.
func (p *tracked) queue() int {
	switch {
	case p.step == stepWrite:
		return queueTurn
	case p.step == stepLastLook:
		return queueOngoing
	case !p.wanted() || p.checking():
		return queueRoutine
	case p.enrolled:
		return queueOngoing // a CNI plugin is not kept waiting
	case p.step == stepResolve, p.step == stepConfirm:
		// A pod that has its parts goes to the back of the line to be verified:
		// those that wait there have none.
		return queueUrgent
	}
	return queueOngoing
}

// writeStep reports whether a write is the pod's next step in the lifecycle, and
// not a withdrawal on the side.
func (p *tracked) writeStep() bool { return p.state == Attached || p.state == Detached }

// follow makes the transitions that need no call.
func (c *Core) follow(p *tracked) {
	if p.state == Attached && p.step == stepIdle && !p.needsAnnotation() {
		c.converge(p, annotate, reasonAnnotated)
	}
	if p.state == Annotated && p.needsAnnotation() {
		c.drifted(p, reasonAnnotationLost)
	}
	if p.state == Detached && p.step == stepIdle && !p.claimed() {
		c.converge(p, release, reasonReleased)
	}
	if p.state == Unmanaged && p.goal() > goalEnroll && (p.owned || p.claimed()) {
		why := c.purpose(p)
		if p.dueAt = c.now; !p.owned {
			why = reasonAnnotationFound
			c.pace(p)
		}
		c.fire(p, unwant, why)
	}
}

// startAt returns when the pod's next attempt or check begins, or zero.
func (c *Core) startAt(p *tracked) time.Time {
	if p.dueAt.IsZero() || p.step != stepIdle || p.halted() || p.busy() {
		return time.Time{}
	}
	return latest(p.dueAt, c.overdueAt(p.calls[laneBackend]))
}

// writeAt returns from when the pod wants a turn at the API server, or zero.
func (c *Core) writeAt(p *tracked) time.Time {
	if p.step != stepIdle || p.halted() || p.busy() {
		return time.Time{}
	}
	at := p.since
	if !p.writeStep() {
		// A withdrawal waits for an expired write to return, however long that
		// takes: that write may yet set the annotation.
		if at = p.withdrawAt; at.IsZero() || !p.claimed() || p.calls[laneAPI] != nil {
			return time.Time{}
		}
	}
	return latest(latest(at, p.writeAfter), c.overdueAt(p.calls[laneAPI]))
}

// begin starts the attempt or the check that is due.
func (c *Core) begin(p *tracked) {
	p.dueAt, p.began = time.Time{}, c.now
	if p.wanted() {
		c.beginSetup(p)
	} else {
		c.beginTeardown(p)
	}
}

// backoff counts a failure and returns the wait after it.
func (c *Core) backoff(failures *int, permanent bool) time.Duration {
	*failures++
	policy := c.settings.Retry
	wait := policy.Wait(*failures)
	if permanent {
		wait = policy.Period
	}
	return policy.Spread(wait, c.draw())
}

// pace sets the time of a repair: at once if the pod has been steady for a
// period, and otherwise as after a failure, so that a fight slows down.
func (c *Core) pace(p *tracked) {
	c.forgetFailures(p)
	if p.dueAt = c.now; !p.steadySince.IsZero() && !c.steady(p) {
		p.dueAt = c.now.Add(c.backoff(&p.failures, false))
	}
}

func (c *Core) steady(p *tracked) bool {
	return !p.steadySince.IsZero() && c.now.Sub(p.steadySince) >= c.settings.Retry.Period
}

// forgetFailures resets the count of a pod that has stayed converged for a
// period.
func (c *Core) forgetFailures(p *tracked) {
	if (p.state == Annotated || p.state == Unmanaged) && c.steady(p) {
		p.failures = 0
	}
}

// nextCheck returns the time of the check that follows one at the given time.
//
// A check on its own costs four times as much as one among many. So the jitter is
// not spent on spreading them: it buys the slack for all pods to be checked in
// one round, which a pod joins early the first time.
func (c *Core) nextCheck(last time.Time) time.Time {
	verify, jitter := c.settings.Verify, c.settings.Retry.Jitter
	if jitter == 0 {
		return last.Add(verify)
	}
	round := verify - time.Duration(float64(verify)*jitter/2)
	return last.Add(round - last.Sub(c.epoch)%round)
}

// converge ends a pod's way to Annotated or Unmanaged.
func (c *Core) converge(p *tracked, on trigger, why reason) {
	if on == release {
		p.dueAt = time.Time{}
	}
	c.fire(p, on, why)
	p.steadySince = c.now
	c.recovered(p)
}

// recovered clears a pod's errors.
func (c *Core) recovered(p *tracked) {
	p.failure, p.withdrawFail, p.failingSince = nil, nil, time.Time{}
	c.noticeRecovery(p)
}
