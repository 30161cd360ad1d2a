package replay

import (
	"context"
	"slices"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/clock"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/replay/internal/oracle"
)

// calls is the daemon's I/O.
type calls struct {
	ready    []*call            // begun, and about to take effect
	hanging  map[uint64]*call   // held or slow, by ID
	slow     clock.Queue[*call] // by the time of their end
	inFlight int
	spare    *call // the last that ended, for the next to reuse

	marks int
	total counts
	// checkpoints has, by the number of a step's call, how many it has reached.
	checkpoints map[int]int
}

// call is a call that has begun.
type call struct {
	oracle.Call
	number    int
	end       clock.Entry[*call] // queued while it is slow
	cancelled bool               // it ends without effect
}

// stepCalls lets one call take effect or begin, and reports whether there was one.
func (p *player) stepCalls() bool {
	p.collect()
	if len(p.ready) > 0 {
		c := p.ready[0]
		if len(p.ready) == 1 {
			p.ready = p.ready[:0] // keep its room
		} else {
			p.ready = p.ready[1:]
		}
		p.perform(c)
		return true
	}
	next, ok := p.daemon.next()
	p.absorb()
	if ok {
		p.begin(next)
	}
	return ok || len(p.ready) > 0
}

// collect takes note of the calls that a concurrent daemon has begun by itself.
func (p *player) collect() {
	together := p.daemon.begun()
	for i := range together {
		if pod := p.cluster.ByUID(together[i].Pod.UID); pod != nil {
			p.oracle.BeganTogether(pod, together[i].Op)
		}
	}
	for _, begun := range together {
		p.begin(begun)
	}
}

func (p *player) begin(begun fsm.Call) {
	p.result.Calls++
	c := p.newCall()
	c.Call.Call = begun
	c.number = p.result.Calls
	p.total.add(c.Op, p.marks)
	if c.Op != backend.OpList {
		pod := p.requirePod(begun.Pod.UID)
		if pod == nil {
			return
		}
		c.For = pod.Pod
		pod.counts.add(c.Op, p.marks)
	}
	p.enqueue(c)
	p.inFlight++
	p.oracle.CallBegan(&c.Call)
}

func (p *player) newCall() *call {
	c := p.spare
	if c == nil {
		return &call{}
	}
	p.spare = nil
	*c = call{}
	return c
}

// enqueue makes a call ready, unless a hold or a slow step keeps it from ending now.
func (p *player) enqueue(c *call) {
	if i := slices.IndexFunc(p.holds, c.matches); i >= 0 {
		c.Stubborn = p.holds[i].step.Stubborn
		p.hang(c)
		return
	}
	delay := p.slownessOf(c)
	if delay == 0 {
		p.ready = append(p.ready, c)
		return
	}
	c.end.Value = c
	c.end.Rank = uint64(c.number)
	p.slow.Set(&c.end, epoch.Add(p.now+delay))
	p.hang(c)
}

func (p *player) hang(c *call) {
	if p.hanging == nil {
		p.hanging = map[uint64]*call{}
	}
	p.hanging[c.ID] = c
}

// slownessOf returns how long a call takes, by the newest slow step that matches.
func (p *player) slownessOf(c *call) time.Duration {
	for _, r := range slices.Backward(p.slowdowns) {
		if c.matches(r) {
			return r.step.Duration
		}
	}
	return 0
}

// nextSlowEnd returns when the next slow call ends, if that is before limit.
func (p *player) nextSlowEnd(limit time.Duration) time.Duration {
	if first := p.slow.First(); first != nil {
		return min(limit, first.Deadline().Sub(epoch))
	}
	return limit
}

func (p *player) endSlowCalls() {
	for p.slow.Len() > 0 && !p.slow.First().Deadline().After(epoch.Add(p.now)) {
		p.resume(p.slow.First().Value)
	}
}

// resume lets a call that is held or slow go on.
func (p *player) resume(c *call) {
	c.end.Remove()
	delete(p.hanging, c.ID)
	p.ready = append(p.ready, c)
}

// expire times a hanging call out.
func (p *player) expire(id uint64) {
	c := p.hanging[id]
	if c == nil {
		p.violated(oracle.Isolation, "a call has timed out that took no time")
		return
	}
	p.emit(p.pod(c.For), Event{Kind: EventCall, Op: c.Op, Err: context.DeadlineExceeded})
	p.oracle.CallTimedOut(&c.Call)
	if !c.Stubborn {
		c.cancelled = true
		p.resume(c)
	}
}

// relaunch crashes the daemon and starts the next at once, so that the rest of
// a scenario still has one.
func (p *player) relaunch() {
	synced := p.synced
	p.crash()
	p.start(synced)
}

func (p *player) dropCalls() {
	p.ready = nil
	p.hanging = nil
	p.slow = clock.Queue[*call]{}
	p.inFlight = 0
}
