package replay

import (
	"context"
	"slices"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/clock"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/internal/fault"
)

// calls is the daemon's I/O.
type calls struct {
	ready    []*flight            // begun, and about to take effect
	hanging  map[uint64]*flight   // held or slow, by ID
	slow     clock.Queue[*flight] // by the time of their end
	inFlight int
	spare    *flight // the last that ended, for the next to reuse

	marks int
	total counts
	// lateChecks counts the inspections that came more than the verify interval
	// after a pod was last seen enforced.
	lateChecks int
}

// flight is a call that has begun.
type flight struct {
	fsm.Call
	pod       *pod // nil for a list
	number    int
	began     time.Duration
	end       clock.Entry[*flight] // queued while it is slow
	stubborn  bool
	expired   bool
	cancelled bool // it ends without effect
	watch     callWatch
}

func (f *flight) lane() int {
	if f.Op == fsm.OpAnnotate || f.Op == fsm.OpUnannotate {
		return 1
	}
	return 0
}

// counts are calls by op, since some mark.
type counts struct {
	mark int
	byOp [16]int
}

func (c *counts) of(op backend.Op, mark int) *int {
	if c.mark != mark {
		*c = counts{mark: mark}
	}
	return &c.byOp[slices.Index(ops, op)]
}

func (p *player) mark(*Step) {
	p.marks++
	p.lateChecks = 0
}

// proceed lets one call take effect or begin, and reports whether there was one.
func (p *player) proceed() bool {
	if p.collect(); len(p.ready) > 0 {
		f := p.ready[0]
		if len(p.ready) == 1 {
			p.ready = p.ready[:0]
		} else {
			p.ready = p.ready[1:]
		}
		p.perform(f)
		return true
	}
	call, ok := p.daemon.next()
	p.absorb()
	if ok {
		p.begin(call)
	}
	return ok || len(p.ready) > 0
}

// collect takes note of the calls that a concurrent daemon has begun by itself.
func (p *player) collect() {
	for _, call := range p.daemon.begun() {
		p.begin(call)
	}
}

func (p *player) begin(call fsm.Call) {
	p.result.Calls++
	f := p.spare
	if p.spare = nil; f == nil {
		f = &flight{}
	}
	*f = flight{Call: call, number: p.result.Calls, began: p.now}
	*p.total.of(f.Op, p.marks)++
	if f.Op != backend.OpList {
		if f.pod = p.known(call.Pod.UID); f.pod == nil {
			return
		}
		*f.pod.counts.of(f.Op, p.marks)++
	}
	p.checker.begun(f)
	if p.inFlight++; f.pod != nil {
		f.pod.flights[f.lane()] = f
	}
	if !p.delay(f) {
		p.ready = append(p.ready, f)
		return
	}
	if p.hanging == nil {
		p.hanging = map[uint64]*flight{}
	}
	p.hanging[f.ID] = f
}

// delay reports whether a hold or a slow step keeps a call from ending now.
func (p *player) delay(f *flight) bool {
	if i := slices.IndexFunc(p.holds, f.matches); i >= 0 {
		f.stubborn = p.holds[i].step.Stubborn
		return true
	}
	for _, r := range slices.Backward(p.slowdowns) {
		if !f.matches(r) {
			continue
		}
		if r.step.Duration == 0 {
			return false
		}
		f.end.Value, f.end.Rank = f, uint64(f.number)
		p.slow.Set(&f.end, epoch.Add(p.now+r.step.Duration))
		return true
	}
	return false
}

// nextSlowEnd returns when the next slow call ends, if that is before limit.
func (p *player) nextSlowEnd(limit time.Duration) time.Duration {
	if first := p.slow.First(); first != nil {
		return min(limit, first.Deadline().Sub(epoch))
	}
	return limit
}

func (p *player) endSlowCalls() {
	for p.nextSlowEnd(never) <= p.now {
		p.resume(p.slow.First().Value)
	}
}

// resume lets a call that is held or slow go on.
func (p *player) resume(f *flight) {
	f.end.Remove()
	delete(p.hanging, f.ID)
	p.ready = append(p.ready, f)
}

// expire times a hanging call out.
func (p *player) expire(id uint64) {
	f := p.hanging[id]
	if f == nil {
		p.checker.violated(nil, "isolation", "a call has timed out that took no time")
		return
	}
	p.emit(f.pod, Event{Kind: EventCall, Op: f.Op, Err: context.DeadlineExceeded})
	p.checker.ended(f, &fsm.Result{Err: context.DeadlineExceeded}, 0)
	f.expired = true
	if !f.stubborn {
		f.cancelled = true
		p.resume(f)
	}
}

// perform lets a call take effect, and hands the daemon the result.
func (p *player) perform(f *flight) {
	injection := p.injections[f.number]
	if injection == crashBefore {
		p.relaunch()
		return
	}
	result, effective := fsm.Result{ID: f.ID, Err: context.DeadlineExceeded}, false
	var cause int
	if !f.cancelled {
		var effects []fault.Effect
		if effects, cause = p.takeFaults(f); injection == failCall || injection == failApplied {
			effects, cause = []fault.Effect{{Err: errInjected, Applied: injection == failApplied}}, 0
		}
		result, effective = p.execute(f, effects)
		p.emit(f.pod, Event{Kind: EventCall, Op: f.Op, Err: result.Err})
		if f.pod != nil {
			p.checker.noteParts(f.pod)
			p.look(f.pod)
			p.checker.tookEffect(f, &result)
		}
	}
	if i := slices.IndexFunc(p.traps, f.matches); i >= 0 && effective {
		p.traps = slices.Delete(p.traps, i, i+1)
		p.crash()
		return
	}
	if injection == crashAfter {
		p.relaunch()
		return
	}
	if p.inFlight--; f.pod != nil {
		f.pod.flights[f.lane()] = nil
	}
	p.checker.ended(f, &result, cause)
	p.spare = f
	p.daemon.done(result)
	p.absorb()
	p.collect()
	p.deliver() // the echo of a write
}

func (p *player) execute(f *flight, effects []fault.Effect) (fsm.Result, bool) {
	if effects == nil {
		result := f.Do(p.ctx, p.backend, apiServer{p})
		return result, result.Err == nil
	}
	result, effective := fsm.Result{}, false
	err := fault.Run(p.ctx, func(ctx context.Context) error {
		result, effective = f.Do(ctx, p.backend, apiServer{p}), true
		return result.Err
	}, effects...)
	if err != nil {
		result = fsm.Result{ID: f.ID, Err: err}
	}
	return result, effective
}

// relaunch crashes the daemon and starts the next at once, so that the rest of
// a scenario still has one.
func (p *player) relaunch() {
	synced := p.synced
	p.crash()
	p.start(synced)
}

func (p *player) dropCalls() {
	p.ready, p.hanging, p.slow, p.inFlight = nil, nil, clock.Queue[*flight]{}, 0
	for _, pod := range p.present {
		pod.flights = [2]*flight{}
	}
}
