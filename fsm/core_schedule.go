package fsm

import (
	"time"

	"github.com/podenroll/podenroll/fsm/internal/podstate"
	"github.com/podenroll/podenroll/fsm/internal/sched"
)

// schedule is called after anything has happened to a pod. It does what follows from
// the pod's state, and works out its queue and its timer from that alone.
func (c *Core) schedule(p *tracked) {
	c.releaseWriterSlot(p)
	if !p.Halted() {
		c.settle(p)
	}
	c.releaseSession(p)
	if c.due(c.startAt(p)) {
		c.begin(p)
		c.settle(p)
	}
	c.enqueue(p)
	if p.Halted() || p.state == Unmanaged && !c.observing {
		p.Startup.HadItsTurn()
	}
	if p.forgettable() {
		c.forget(p)
	}
}

// releaseWriterSlot gives back a slot that the pod has used, or may not use.
func (c *Core) releaseWriterSlot(p *tracked) {
	if !p.Attempt.HoldsWriterSlot() {
		return
	}
	if p.Halted() && !p.busy() {
		p.Attempt.End()
	}
	if p.Attempt.Idle() && !p.writeCall.awaited() {
		p.Attempt.ReleaseWriterSlot()
		c.writers.Release()
	}
}

// settle makes the transitions that need no call.
func (c *Core) settle(p *tracked) {
	if c.observing {
		c.settleObserved(p)
		return
	}
	for permits(p, settling) && c.err == nil {
		c.fire(p, settling)
	}
}

// begin starts the attempt or the check that is due.
func (c *Core) begin(p *tracked) {
	p.Timing.ClearDue()
	if p.state == Failed {
		c.fire(p, retryDue)
	}
	switch {
	case c.observing:
		c.beginObservation(p)
	case p.Wanted():
		c.beginSetup(p)
	case p.state == Detaching:
		c.beginTeardown(p)
	}
}

// enqueue sets a pod's place in line, and its timer.
func (c *Core) enqueue(p *tracked) {
	wake, write := c.startAt(p), c.writeAt(p)
	switch {
	case p.Halted() || p.busy():
		p.place.Remove()
	case p.Attempt.Step().Kind == podstate.Write:
		c.writers.Join(&p.place, sched.HasSlot, p.Attempt.Began())
	case !p.Attempt.Idle():
		c.lanes.Join(&p.place, p.Attempt.Lane(), p.placeInLane())
	case c.due(write) && p.writeIsNext():
		c.writers.Join(&p.place, sched.Write, write)
	case c.due(write):
		c.writers.Join(&p.place, sched.Withdrawal, write)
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

// atRest reports whether the pod may begin something.
func (p *tracked) atRest() bool { return p.Attempt.Idle() && !p.Halted() && !p.busy() }

// startAt returns when the pod's next attempt or check begins, or zero.
func (c *Core) startAt(p *tracked) time.Time {
	if p.Timing.DueAt().IsZero() || !p.atRest() {
		return time.Time{}
	}
	return latest(p.Timing.DueAt(), c.overdueAt(p.backendCall))
}

// writeAt returns from when the pod wants a turn at the API server, or zero.
func (c *Core) writeAt(p *tracked) time.Time {
	if !p.atRest() || p.Presence.Objectless() {
		return time.Time{}
	}
	at := p.since
	if !p.writeIsNext() {
		at = p.Claim.WithdrawAt()
		// A withdrawal waits for an expired write to return, however long that takes:
		// that write may yet set the annotation.
		if at.IsZero() || !p.Claimed() || p.writeCall != nil {
			return time.Time{}
		}
	}
	return latest(latest(at, p.Claim.WriteAfter()), c.overdueAt(p.writeCall))
}

// firstLane returns the priority of a first attempt.
func (p *tracked) firstLane() sched.Lane {
	if p.Startup.BlocksReadiness() {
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
	switch lane := p.Attempt.Lane(); {
	case lane == sched.Backlog && p.Startup.BlocksReadiness():
		return p.Attempt.Began().Add(inheritedHandicap)
	case lane == sched.Retry:
		return p.Attempt.Began().Add(time.Duration(min(p.Timing.Failures(), maxHandicaps)) * failureHandicap)
	}
	return p.lateFrom()
}

// lateFrom returns from when a pod that waits for a worker is late. For a check that
// is its deadline, so repairs and last looks go ahead of checks.
func (p *tracked) lateFrom() time.Time {
	if p.Attempt.Step().Kind == podstate.Check && !p.Timing.CheckBy().IsZero() {
		return p.Timing.CheckBy()
	}
	return p.Attempt.Began()
}
