package fsm

import (
	"time"

	"github.com/podenroll/podenroll/fsm/internal/sched"
)

// Next returns a call to start now, if there is one and a place is free for it.
// Intent is read here, so a call must not be put aside for later.
func (c *Core) Next(now time.Time) (Call, bool) {
	if !c.next(now, &c.nextCall) {
		return Call{}, false
	}
	return c.nextCall, true
}

// next is Next into a Call, which is large. It leaves that alone if nobody can take a step.
func (c *Core) next(now time.Time, call *Call) bool {
	c.open(now)
	c.workers.Expire(c.now)
	// A step can end without a call, and the next pod then gets its chance.
	stepped := c.takeNextStep(call)
	if !stepped {
		return false
	}
	for stepped && call.ID == 0 {
		stepped = c.takeNextStep(call)
	}
	c.recordCall(call)
	return call.ID != 0
}

// takeNextStep lets whoever is next take a step, if anyone can. The Call is then zero if the
// step ended without one.
func (c *Core) takeNextStep(call *Call) (stepped bool) {
	if next := c.writers.Next(); next != nil {
		*call = Call{}
		c.callWrite(next.Value, call)
		return true
	}
	if c.lanes.Empty() && !c.due(c.listAt()) || !c.workerFree() {
		return false
	}
	for late := c.lanes.Late(c.now); late != nil; late = c.lanes.Late(c.now) {
		late.Value.Attempt.SetLane(sched.Backlog)
		c.enqueue(late.Value)
	}
	next := c.lanes.NextUrgent(c.now)
	if next == nil && c.due(c.listAt()) {
		c.callList(call)
		return true
	}
	if next == nil {
		next = c.lanes.NextRoutine(c.now, &c.workers)
	}
	if next == nil {
		return false
	}
	*call = Call{}
	c.callBackend(next.Value, call)
	return true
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

// callBackend fills in the call for a pod's next step, unless the step ends without one.
func (c *Core) callBackend(p *tracked, call *Call) {
	defer c.schedule(p)
	stuck := p.backendCall
	// To ask the markers is no attempt yet: the pod may have no sandbox.
	if p.state == Pending && (p.Located() || stuck != nil) {
		c.fire(p, attemptBegan)
	}
	if stuck != nil {
		c.failOrSkip(p, c.failureOf(stuck.op, c.timeoutError()))
		return
	}
	if lane := p.Attempt.Lane(); lane == sched.New || lane == sched.Inherited {
		p.Attempt.SetLane(sched.Ongoing)
	}
	if c.checkIsLate(p) {
		c.counters.lateChecks++
		p.Timing.MissDeadline()
	}
	p.tellAsTold(&call.Pod)
	stepOf(p).call(c, p, call)
	c.lendSession(p, call)
	c.launch(p, call)
}
