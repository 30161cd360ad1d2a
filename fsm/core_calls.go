package fsm

import (
	"context"
	"fmt"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/clock"
	"github.com/podenroll/podenroll/fsm/internal/sched"
)

// freshFor is how long an inspection vouches for a write. A driver takes the write
// at once, unless it has been stopped in between.
const freshFor = 100 * time.Millisecond

// lane tells whom a call goes to.
type lane uint8

const (
	laneBackend lane = iota
	laneAPI
	laneCount
)

func laneOf(op backend.Op) lane {
	if op == OpAnnotate || op == OpUnannotate {
		return laneAPI
	}
	return laneBackend
}

// flight is a call whose result is not in.
type flight struct {
	id      uint64
	op      backend.Op
	pod     *tracked // nil for a list
	mirror  string   // the MirrorUID that a write was for
	version uint64   // the API object's, when the call began
	started time.Time
	expired bool
	undone  bool // an event since its start has changed the annotation the other way

	timeout clock.Entry[*flight]
	slot    sched.Slot
}

// live reports whether the call exists and the Core still waits for it.
func (f *flight) live() bool { return f != nil && !f.expired }

type flights struct {
	lastID   uint64
	byID     map[uint64]*flight
	timeouts clock.Queue[*flight]
	spare    []*flight
}

// Next returns a call to start now, if there is one and a place is free for it.
// Intent is read here, so a call must not be put aside for later.
func (c *Core) Next(now time.Time) (Call, bool) {
	c.open(now)
	c.workers.Expire(c.now)
	changed := false
	for {
		call, ok := c.nextStep()
		if !ok {
			break
		}
		changed = true
		if call.ID != 0 {
			c.recordCall(call)
			return call, true
		}
	}
	if changed {
		c.recordCall(Call{})
	}
	return Call{}, false
}

// nextStep lets whoever is next take a step, if anyone can. The Call is zero if
// the step ended without one.
func (c *Core) nextStep() (Call, bool) {
	if p := c.nextWriter(); p != nil {
		return c.callWrite(p), true
	}
	if !c.workerFree() {
		return Call{}, false
	}
	for late := c.lanes.Late(c.now); late != nil; late = c.lanes.Late(c.now) {
		late.Value.priority = sched.Backlog
		c.arrange(late.Value)
	}
	if next := c.lanes.NextUrgent(c.now); next != nil {
		return c.callBackend(next.Value), true
	}
	if c.due(c.listAt()) {
		return c.callList(), true
	}
	if next := c.lanes.NextRoutine(c.now, &c.workers); next != nil {
		return c.callBackend(next.Value), true
	}
	return Call{}, false
}

// firstOf returns the first pod of the first queue in a range that has one.
func (c *Core) firstOf(from, to int) *tracked {
	for q := from; q <= to; q++ {
		if first := c.queues[q].First(); first != nil {
			return first.Value
		}
	}
	return nil
}

func (c *Core) nextWriter() *tracked {
	if c.turns < c.settings.Writers {
		return c.firstOf(queueTurn, queueWrite)
	}
	return c.firstOf(queueTurn, queueTurn)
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
	stuck := p.calls[laneBackend]
	// To ask the markers is no attempt yet: the pod may have no sandbox.
	if p.state == Pending && (p.located() || stuck != nil) {
		c.fire(p, start, reasonAttempt)
	}
	if stuck != nil {
		c.failOrSkip(p, c.failureOf(stuck.op, c.timeoutError()))
		return Call{}
	}
	if p.priority == sched.New || p.priority == sched.Inherited {
		p.priority = sched.Ongoing
	}
	if c.checkIsLate(p) {
		c.counters.lateChecks++
		p.checkBy = time.Time{}
	}
	call := Call{Op: backend.OpInspect, Pod: p.Pod}
	if !p.ended() && p.step != stepRecall {
		call.Sandbox = p.sandbox
	}
	switch p.step {
	case stepResolve:
		call = p.lookup()
		call.queued = c.now.Sub(p.began)
	case stepChange:
		call.Op = p.nextChange()
		p.owned, p.enforced, p.broken = true, false, true
	default:
	}
	return c.launch(p, call)
}

// lookup returns the call that finds the sandbox which the pod's attempt is about.
func (p *tracked) lookup() Call {
	call := Call{Op: backend.OpResolve, Pod: p.Pod}
	at := p.leads.Best()
	if p.wanted() {
		lead := p.leads.Current()
		at = lead.Location
		call.Added = lead.Waiting && lead.Sandbox.Cookie == 0
	}
	call.Pod.IPs, call.Pod.NetnsPath = at.IPs, at.Path
	return call
}

func (c *Core) launch(p *tracked, call Call) Call {
	c.calls.lastID++
	call.ID = c.calls.lastID
	var f *flight
	if n := len(c.calls.spare); n > 0 {
		f, c.calls.spare = c.calls.spare[n-1], c.calls.spare[:n-1]
	} else {
		f = &flight{}
	}
	*f = flight{id: call.ID, op: call.Op, pod: p, mirror: call.Pod.MirrorUID, version: call.Pod.Version, started: c.now}
	c.board(f, slotKind(p))
	return call
}

// slotKind takes nil for the list.
func slotKind(p *tracked) sched.SlotKind {
	switch {
	case p == nil:
		return sched.Plain
	case p.checking():
		return sched.ForCheck
	case p.priority == sched.Backlog || p.priority == sched.Retry:
		return sched.Background
	}
	return sched.Plain
}

// board enters a flight in every index.
func (c *Core) board(f *flight, kind sched.SlotKind) {
	c.calls.byID[f.id] = f
	if f.pod == nil {
		c.listing.call = f
	} else {
		f.pod.calls[laneOf(f.op)] = f
	}
	if f.expired {
		return
	}
	f.timeout.Value, f.timeout.Rank = f, f.id
	c.calls.timeouts.Set(&f.timeout, f.started.Add(c.settings.Timeout))
	if laneOf(f.op) == laneBackend {
		c.workers.Take(&f.slot, f.id, f.started, kind)
	}
}

// Done hands the Core a call's result.
func (c *Core) Done(now time.Time, r Result) {
	f := c.calls.byID[r.ID]
	if f == nil {
		c.broke(fmt.Errorf("a result for call %d, which is not in flight", r.ID))
		return
	}
	c.open(now)
	p := f.pod
	delete(c.calls.byID, f.id)
	if p == nil {
		c.listing.call = nil
	} else {
		p.calls[laneOf(f.op)] = nil
		c.recordVersion(p)
	}
	if f.live() && laneOf(f.op) == laneBackend {
		c.observePace(f)
	}
	problem := c.failureOf(f.op, r.Err)
	c.conclude(f, r, problem)
	c.recordResult(f.op, r, problem)
	*f = flight{}
	c.calls.spare = append(c.calls.spare, f)
}

func (c *Core) observePace(f *flight) {
	pace, took := &c.workers.Pace, c.now.Sub(f.started)
	pace.Any.Observe(took)
	switch f.op {
	case backend.OpResolve:
		pace.Lookup.Observe(took)
	case backend.OpInspect:
		pace.Inspection.Observe(took)
	}
}

// expire gives up on a call. The flight stays with its pod until it returns.
func (c *Core) expire(f *flight) {
	c.out.Expired = append(c.out.Expired, f.id)
	c.conclude(f, Result{}, c.failureOf(f.op, c.timeoutError()))
}

func (c *Core) timeoutError() error {
	return fmt.Errorf("no answer within %v: %w", c.settings.Timeout, context.DeadlineExceeded)
}

// overdueAt returns when a pod stops waiting for an expired call to return. From
// then on its attempts fail without a call, so that it is still reported and its
// annotation still withdrawn. It is zero without such a call.
func (c *Core) overdueAt(f *flight) time.Time {
	if f == nil {
		return time.Time{}
	}
	return f.started.Add(c.settings.Timeout).Add(c.settings.Timeout)
}

// conclude acts on a call's end, or on the late result of an expired one.
func (c *Core) conclude(f *flight, r Result, problem *failure) {
	late := f.expired
	if !late {
		f.expired = true
		f.timeout.Remove()
		c.workers.Release(&f.slot)
		c.counters.timeCall(f.op, c.now.Sub(f.started))
	}
	p := f.pod
	if p == nil {
		if !late {
			c.listed(r, problem)
		}
		return
	}
	if laneOf(f.op) == laneAPI && f.mirror == p.MirrorUID {
		c.learnWrite(f, r, problem)
	}
	switch {
	case late || p.step == stepIdle:
	case r.Aborted:
		if p.step != stepWrite {
			p.dueAt = c.now
		}
		p.step = stepIdle
	case p.step == stepWrite:
		c.written(p, problem)
	case p.wanted():
		c.continueSetup(p, f, r, problem)
	default:
		c.continueTeardown(p, f.op, r, problem)
	}
	c.schedule(p)
}
