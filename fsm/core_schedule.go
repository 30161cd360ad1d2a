package fsm

import (
	"time"

	"github.com/podenroll/podenroll/fsm/internal/sched"
)

// A pod that is ready for a write waits in one of these queues.
const (
	queueTurn     = iota // pods whose turn it is
	queueWithdraw        // false claims
	queueWrite           // every other write
	queueCount
)

// schedule is called after anything has happened to a pod. It does what follows
// from the pod's fields, and works out its queue and its timer from them alone.
func (c *Core) schedule(p *tracked) {
	if p.halted() {
		p.awaited = false
		if p.turn && !p.busy() {
			p.step = stepIdle // it does not keep a turn that it may not use
		}
	}
	if p.turn && p.step == stepIdle && !p.calls[laneAPI].live() {
		p.turn = false
		c.turns--
	}
	if !p.halted() {
		c.follow(p)
		if c.due(c.startAt(p)) {
			c.begin(p)
			c.follow(p)
		}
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
	case p.step == stepWrite:
		c.queues[queueTurn].Set(&p.place, p.began)
	case p.step != stepIdle:
		c.lanes.Join(&p.place, p.priority, p.placeInLane())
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

// firstLane returns the priority of a first attempt.
func (p *tracked) firstLane() sched.Lane {
	if p.awaited {
		return sched.Inherited
	}
	return sched.New
}

const (
	// inheritedHandicap puts the pods that a start finds behind those that come after
	// it. They may be thousands.
	inheritedHandicap = time.Hour
	// failureHandicap, for each failure up to maxHandicaps, puts a pod that has failed
	// for long behind one that has just begun to.
	failureHandicap = 5 * time.Minute
	maxHandicaps    = 8
)

// placeInLane returns the time by which a pod stands in line for a worker.
func (p *tracked) placeInLane() time.Time {
	switch {
	case p.priority == sched.Backlog && p.awaited:
		return p.began.Add(inheritedHandicap)
	case p.priority == sched.Retry:
		return p.began.Add(time.Duration(min(p.failures, maxHandicaps)) * failureHandicap)
	}
	return p.lateFrom()
}

// lateFrom returns from when a pod that waits for a worker is late. For a check that
// is its deadline, so repairs and last looks go ahead of checks.
func (p *tracked) lateFrom() time.Time {
	if p.checking() && !p.turn && !p.checkBy.IsZero() {
		return p.checkBy
	}
	return p.began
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
	if p.state == Unmanaged && p.goal() > goalEnroll && (p.mayHaveParts() || p.claimed()) {
		why := c.purpose(p)
		p.dueAt = c.now
		p.priority = sched.Backlog
		if !p.mayHaveParts() {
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

// scheduleCheck sets the time and the deadline of the next check of a pod that has
// just been seen enforced. Both count from the start of that inspection, so that
// its own length does not stretch the interval.
func (c *Core) scheduleCheck(p *tracked) {
	p.priority = sched.Check
	p.checkBy = p.seenAt.Add(c.settings.Verify)
	p.dueAt = c.nextCheck(p.seenAt)
	if c.due(p.dueAt) {
		p.dueAt = c.now.Add(min(c.settings.Retry.Initial, c.settings.Verify))
	}
	if misses := p.leads.FewestMisses(); misses > 0 {
		// An ADD waits for its sandbox to show, though another is enforced.
		p.dueAt = earliest(p.dueAt, c.now.Add(c.settings.Retry.Wait(misses)))
	}
}

// nextCheck returns the time of the check that follows one at the given time.
//
// A check on its own costs four times as much as one among many. So the jitter is
// not spent on spreading them: it buys the slack for all pods to be checked in
// one round, which a pod joins early the first time. If calls are too slow for a
// round to fit in that slack, each check begins as early as it needs to.
func (c *Core) nextCheck(last time.Time) time.Time {
	verify := c.settings.Verify
	slack := time.Duration(float64(verify) * c.settings.Retry.Jitter / 2)
	if slack == 0 && c.managed > c.settings.Workers {
		slack = verify / 20 // checks may have to wait for a worker
	}
	round := verify - slack
	if lead := c.workers.CheckLead(c.checked, round/2); slack == 0 || lead > slack/2 {
		return last.Add(round - lead)
	}
	return last.Add(round - last.Sub(c.epoch)%round)
}

// checkIsLate reports whether a check has missed its deadline, by more than the
// hundredth of the interval that a real timer is allowed.
func (c *Core) checkIsLate(p *tracked) bool {
	return p.checking() && !p.checkBy.IsZero() && c.now.Sub(p.checkBy) > c.settings.Verify/100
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
	p.lostSince = time.Time{}
	c.noticeRecovery(p)
}

// dataplaneRecovered clears the error of a pod that is not enforced, and so may
// still have a withdrawal that fails.
func (c *Core) dataplaneRecovered(p *tracked) {
	if p.withdrawFail == nil {
		c.recovered(p)
	}
	p.failure = nil
}
