package fsm

import (
	"context"
	"fmt"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/clock"
	"github.com/podenroll/podenroll/fsm/internal/callerr"
	"github.com/podenroll/podenroll/fsm/internal/podstate"
	"github.com/podenroll/podenroll/fsm/internal/sched"
)

// This file follows a call from its start to its result, or its timeout.

// isWrite reports whether a call goes to the annotator, and not to the backend.
func isWrite(op backend.Op) bool { return op == OpAnnotate || op == OpUnannotate }

// inflightCall is a call whose result is not in.
type inflightCall struct {
	id      uint64
	op      backend.Op
	pod     *tracked // nil for a list
	started time.Time
	// expired tells that it has timed out. It stays with its pod until it returns.
	expired bool

	// Of a write:
	mirrorUID string // of the API object that it is for
	version   uint64 // that object's, when the call began
	undone    bool   // an event since then has changed the annotation the other way

	timeout clock.Entry[*inflightCall]
	slot    sched.Slot
}

// awaited reports whether the call exists and the Core still waits for it.
func (call *inflightCall) awaited() bool { return call != nil && !call.expired }

type inflightCalls struct {
	lastID   uint64
	byID     map[uint64]*inflightCall
	timeouts clock.Queue[*inflightCall]
	spare    []*inflightCall // that have ended, for reuse
}

func (calls *inflightCalls) allocate() *inflightCall {
	if len(calls.spare) == 0 {
		return &inflightCall{}
	}
	last := len(calls.spare) - 1
	call := calls.spare[last]
	calls.spare = calls.spare[:last]
	return call
}

func (calls *inflightCalls) recycle(call *inflightCall) {
	*call = inflightCall{}
	calls.spare = append(calls.spare, call)
}

// launch gives a call its ID, and begins to wait for it. The pod is nil for a list.
func (c *Core) launch(p *tracked, call *Call) {
	c.calls.lastID++
	call.ID = c.calls.lastID
	inflight := c.calls.allocate()
	*inflight = inflightCall{id: call.ID, op: call.Op, pod: p, started: c.now, mirrorUID: call.Pod.MirrorUID, version: call.Pod.Version}
	c.register(inflight, slotKind(p))
	c.recordSubject(p)
}

// slotKind takes nil for the list.
func slotKind(p *tracked) sched.SlotKind {
	switch {
	case p == nil:
		return sched.Plain
	case p.checking():
		return sched.ForCheck
	case p.Attempt.Lane() == sched.Backlog || p.Attempt.Lane() == sched.Retry:
		return sched.Background
	}
	return sched.Plain
}

// holder returns the field of the pod, or of the listing, that has the call.
func (c *Core) holder(call *inflightCall) **inflightCall {
	switch {
	case call.pod == nil:
		return &c.listing.call
	case isWrite(call.op):
		return &call.pod.writeCall
	}
	return &call.pod.backendCall
}

// register enters a call in every index.
func (c *Core) register(call *inflightCall, kind sched.SlotKind) {
	c.calls.byID[call.id] = call
	*c.holder(call) = call
	if call.expired {
		return
	}
	call.timeout.Value, call.timeout.Rank = call, call.id
	c.calls.timeouts.Set(&call.timeout, call.started.Add(c.settings.Timeout))
	if !isWrite(call.op) {
		c.workers.Take(&call.slot, call.id, call.started, kind)
	}
}

// Done hands the Core a call's result.
func (c *Core) Done(now time.Time, r Result) { c.done(now, &r) }

func (c *Core) done(now time.Time, r *Result) {
	call := c.calls.byID[r.ID]
	if call == nil {
		c.broke(fmt.Errorf("a result for call %d, which is not in flight", r.ID))
		return
	}
	c.open(now)
	delete(c.calls.byID, call.id)
	*c.holder(call) = nil
	if call.pod != nil {
		c.recordVersion(call.pod)
	}
	if call.awaited() && !isWrite(call.op) {
		c.observePace(call)
	}
	c.takeBackSession(call, r.session)
	failure := c.failureOf(call.op, r.Err)
	c.conclude(call, r, failure)
	c.recordResult(call, r, failure)
	c.calls.recycle(call)
}

func (c *Core) observePace(call *inflightCall) {
	pace, took := &c.workers.Pace, c.now.Sub(call.started)
	pace.Any.Observe(took)
	switch call.op {
	case backend.OpResolve:
		pace.Lookup.Observe(took)
	case backend.OpInspect:
		pace.Inspection.Observe(took)
	}
}

// expire gives up on a call.
func (c *Core) expire(call *inflightCall) {
	c.out.Expired = append(c.out.Expired, call.id)
	c.conclude(call, &Result{}, c.failureOf(call.op, c.timeoutError()))
}

func (c *Core) timeoutError() error {
	return fmt.Errorf("no answer within %v: %w", c.settings.Timeout, context.DeadlineExceeded)
}

// overdueAt returns when a pod stops waiting for an expired call to return. From
// then on its attempts fail without a call, so that it is still reported and its
// annotation still withdrawn. It is zero without such a call.
func (c *Core) overdueAt(call *inflightCall) time.Time {
	if call == nil {
		return time.Time{}
	}
	return call.started.Add(c.settings.Timeout).Add(c.settings.Timeout)
}

// conclude acts on a call's end, or on the late result of an expired one.
func (c *Core) conclude(call *inflightCall, r *Result, failure *callerr.Failure) {
	inTime, p := call.awaited(), call.pod
	if inTime {
		call.expired = true
		call.timeout.Remove()
		c.workers.Release(&call.slot)
		c.counters.timeCall(call.op, c.now.Sub(call.started))
	}
	if p == nil {
		if inTime {
			c.listEnded(r, failure)
		}
		return
	}
	if isWrite(call.op) && call.mirrorUID == p.Claim.MirrorUID() {
		c.learnFromWrite(call, r, failure)
	}
	if inTime && !p.Attempt.Idle() {
		c.continueAttempt(call, r, failure)
	}
	c.schedule(p)
}

// continueAttempt hands a result to the step that has waited for it.
func (c *Core) continueAttempt(call *inflightCall, r *Result, failure *callerr.Failure) {
	p := call.pod
	writing := p.Attempt.Step().Kind == podstate.Write
	switch {
	case r.Aborted && writing:
		p.Attempt.End()
	case r.Aborted:
		p.Attempt.End()
		p.Timing.SetDue(c.now)
	case writing:
		c.writeEnded(p, failure)
	case failure != nil:
		stepOf(p).failed(c, p, failure)
	default:
		// It lives in the Core, since a pointer to a local would cost an allocation.
		c.outcome = outcome{Result: *r, op: call.op, started: call.started}
		stepOf(p).succeeded(c, p, &c.outcome)
	}
}
