package fsm

import (
	"time"

	"github.com/podenroll/podenroll/fsm/internal/sched"
)

// Next returns a call to start now, if there is one and a place is free for it.
// Intent is read here, so a call must not be put aside for later.
func (c *Core) Next(now time.Time) (Call, bool) {
	c.open(now)
	c.workers.Expire(c.now)
	// A step can end without a call, and the next pod then gets its chance.
	call, stepped := c.takeNextStep()
	if !stepped {
		return Call{}, false
	}
	for stepped && call.ID == 0 {
		call, stepped = c.takeNextStep()
	}
	c.recordCall(&call)
	return call, call.ID != 0
}

// takeNextStep lets whoever is next take a step, if anyone can. The Call is zero if the
// step ended without one.
func (c *Core) takeNextStep() (call Call, stepped bool) {
	if next := c.writers.Next(); next != nil {
		return c.callWrite(next.Value), true
	}
	if !c.workerFree() {
		return Call{}, false
	}
	for late := c.lanes.Late(c.now); late != nil; late = c.lanes.Late(c.now) {
		late.Value.Attempt.SetLane(sched.Backlog)
		c.enqueue(late.Value)
	}
	if next := c.lanes.NextUrgent(c.now); next != nil {
		return c.callBackend(next.Value), true
	}
	if c.due(c.listAt()) {
		return c.callList(), true
	}
	next := c.lanes.NextRoutine(c.now, &c.workers)
	if next == nil {
		return Call{}, false
	}
	return c.callBackend(next.Value), true
}

func (c *Core) workerFree() bool { return c.workers.Free(c.lanes.Waiting(sched.Check)) }

// nextBackendCall returns when Next will have a backend call that no pod's timer
// announces: a list, or one that waits for a slow call to give up its place.
func (c *Core) nextBackendCall() time.Time {
	at := c.listAt()
	if !c.lanes.Empty() {
		at = c.now
	}
	if !at.IsZero() && !c.workerFree() {
		at = latest(at, c.workers.NextExpiry())
	}
	return at
}

// callBackend returns the call for a pod's next step, or the zero Call if the
// step ended without one.
func (c *Core) callBackend(p *tracked) Call {
	defer c.schedule(p)
	stuck := p.backendCall
	// To ask the markers is no attempt yet: the pod may have no sandbox.
	if p.state == Pending && (p.Located() || stuck != nil) {
		c.fire(p, attemptBegan)
	}
	if stuck != nil {
		c.failOrSkip(p, c.failureOf(stuck.op, c.timeoutError()))
		return Call{}
	}
	if lane := p.Attempt.Lane(); lane == sched.New || lane == sched.Inherited {
		p.Attempt.SetLane(sched.Ongoing)
	}
	if c.checkIsLate(p) {
		c.counters.lateChecks++
		p.Timing.MissDeadline()
	}
	call := stepOf(p).call(c, p)
	c.lendSession(p, &call)
	return c.launch(p, call)
}
