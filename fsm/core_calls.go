package fsm

import (
	"context"
	"fmt"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/clock"
)

const (
	// slowAfter is how long a backend call counts against Settings.Workers.
	slowAfter = 100 * time.Millisecond
	// headStart is how much later than a check an attempt may come, and go first.
	headStart = time.Second
	// freshFor is how long an inspection vouches for a write. A driver takes the
	// write at once, unless it has been stopped in between.
	freshFor = 100 * time.Millisecond
)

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

	timeout, slow clock.Entry[*flight]
}

// live reports whether the call exists and the Core still waits for it.
func (f *flight) live() bool { return f != nil && !f.expired }

type flights struct {
	lastID   uint64
	byID     map[uint64]*flight
	timeouts clock.Queue[*flight]
	working  clock.Queue[*flight] // backend calls that count against Workers, and until when
	spare    []*flight
}

// Next returns a call to start now, if there is one and a place is free for it.
// Intent is read here, so a call must not be put aside for later.
func (c *Core) Next(now time.Time) (Call, bool) {
	c.open(now)
	changed := false
	for {
		var call Call
		if p := c.nextWriter(); p != nil {
			call = c.callWrite(p)
		} else if !c.workerFree() {
			break
		} else if p := c.nextUrgent(); p != nil {
			call = c.callBackend(p)
		} else if c.due(c.listAt()) {
			call = c.callList()
		} else if p := c.firstOf(queueRoutine, queueRoutine); p != nil {
			call = c.callBackend(p)
		} else {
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

// firstOf returns the first pod of the first queue in a range that has one.
func (c *Core) firstOf(from, to int) *tracked {
	for q := from; q <= to; q++ {
		if first := c.queues[q].First(); first != nil {
			return first.Value
		}
	}
	return nil
}

// nextUrgent returns the next pod that may be unenforced, unless routine work has
// been waiting since well before it. Pods that keep failing could otherwise keep
// all others from being checked.
func (c *Core) nextUrgent() *tracked {
	if p := c.firstOf(queueOngoing, queueOngoing); p != nil {
		return p
	}
	p, routine := c.firstOf(queueUrgent, queueUrgent), c.listAt()
	if first := c.queues[queueRoutine].First(); first != nil {
		routine = earliest(routine, first.Deadline())
	}
	if p != nil && !routine.IsZero() && p.began.Sub(routine) > headStart {
		return nil
	}
	return p
}

func (c *Core) nextWriter() *tracked {
	if c.turns < c.settings.Writers {
		return c.firstOf(queueTurn, queueWrite)
	}
	return c.firstOf(queueTurn, queueTurn)
}

func (c *Core) workerFree() bool {
	working := &c.calls.working
	for working.Len() >= c.settings.Workers && c.due(working.First().Deadline()) {
		working.First().Remove()
	}
	return working.Len() < c.settings.Workers
}

// nextBackendCall returns when Next will have a backend call that no pod's timer
// announces: a list, or one that waits for a slow call to give up its place.
func (c *Core) nextBackendCall() time.Time {
	at := c.listAt()
	if c.firstOf(queueOngoing, queueRoutine) != nil {
		at = c.now
	}
	if working := &c.calls.working; !at.IsZero() && working.Len() >= c.settings.Workers {
		at = latest(at, working.First().Deadline())
	}
	return at
}

// callBackend returns the call for a pod's next step, or the zero Call if the
// step ended without one.
func (c *Core) callBackend(p *tracked) Call {
	defer c.schedule(p)
	if p.state == Pending {
		c.fire(p, start, reasonAttempt)
	}
	if stuck := p.calls[laneBackend]; stuck != nil {
		c.failed(p, c.failureOf(stuck.op, c.timeoutError()))
		return Call{}
	}
	call := Call{Op: backend.OpInspect, Pod: p.Pod}
	if !p.absent() {
		call.Sandbox = p.sandbox
	}
	switch p.step {
	case stepResolve, stepResolveReported:
		call.Op, call.Sandbox, call.queued = backend.OpResolve, backend.Sandbox{}, c.now.Sub(p.began)
		if p.step == stepResolve && p.added != nil {
			call.Pod.IPs, call.Pod.NetnsPath = p.added.ips, p.added.path
		}
	case stepChange:
		call.Op = p.nextChange()
		p.owned, p.enforced = true, false
	default:
	}
	return c.launch(p, call)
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
	c.board(f)
	return call
}

// board enters a flight in every index.
func (c *Core) board(f *flight) {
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
		f.slow.Value, f.slow.Rank = f, f.id
		c.calls.working.Set(&f.slow, f.started.Add(slowAfter))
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
	problem := c.failureOf(f.op, r.Err)
	c.conclude(f, r, problem)
	c.recordResult(f.op, r, problem)
	*f = flight{}
	c.calls.spare = append(c.calls.spare, f)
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
		f.slow.Remove()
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
		c.continueSetup(p, f.op, r, problem)
	default:
		c.continueTeardown(p, f.op, r, problem)
	}
	c.schedule(p)
}
