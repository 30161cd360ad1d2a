package replay

import (
	"context"
	"slices"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/internal/fault"
	"github.com/podenroll/podenroll/internal/steptest"
)

// This file lets one call take effect, under the faults that are meant for it.

// perform lets a call take effect, and hands the daemon the result.
func (p *player) perform(c *call) {
	injection := p.injectionAt(c)
	if injection == crashBefore {
		p.relaunch()
		return
	}
	var end ending
	if c.cancelled {
		end.result = p.refuseCall(c, context.DeadlineExceeded)
	} else {
		end = p.execute(c, injection)
		p.tookEffect(c, &end.result)
	}
	if i := slices.IndexFunc(p.traps, c.matchesWhole); i >= 0 && end.effective {
		p.traps = slices.Delete(p.traps, i, i+1)
		end.death = p.crash
	} else if injection == crashAfter {
		end.death = p.relaunch
	}
	if end.death != nil {
		end.death()
		return
	}
	p.inFlight--
	p.oracle.CallReturned(&c.Call, &end.result, end.cause)
	p.spare = c
	p.daemon.done(end.result)
	p.absorb()
	p.collect()
	p.deliver() // the echo of a write
}

// ending is how a call has ended.
type ending struct {
	result fsm.Result
	// effective tells that it has had an effect.
	effective bool
	// cause stands for the faults that were meant for it, or is zero.
	cause int
	// death is how the daemon dies before it sees the result, or nil.
	death func()
}

// injectionAt returns the fault of an inject step for the whole call, or "".
func (p *player) injectionAt(c *call) string {
	if s := p.injections[c.number]; s != nil && s.At == 0 {
		return s.What
	}
	return ""
}

// tookEffect tells of a call's end, and has the oracle compare it with the world.
func (p *player) tookEffect(c *call, result *fsm.Result) {
	pod := p.pod(c.For)
	p.emit(pod, Event{Kind: EventCall, Op: c.Op, Err: result.Err})
	if pod != nil {
		p.look(pod)
		p.oracle.CallTookEffect(&c.Call, result)
	}
}

func (p *player) execute(c *call, injection string) ending {
	effects, cause := p.takeFaults(c)
	if injection == failCall || injection == failApplied {
		effects = []fault.Effect{{Err: errInjected, Applied: injection == failApplied}}
		cause = 0
	}
	switch {
	case effects != nil:
		return p.executeUnderFaults(c, effects, cause)
	case isStep(c.Op.Attaches()) || isStep(c.Op.Detaches()):
		return p.executeStep(c)
	}
	result := p.do(p.ctx, c)
	return ending{result: result, effective: result.Err == nil}
}

func (p *player) executeUnderFaults(c *call, effects []fault.Effect, cause int) ending {
	end := ending{cause: cause}
	err := fault.Run(p.ctx, func(ctx context.Context) error {
		end.result = p.do(ctx, c)
		end.effective = true
		return end.result.Err
	}, effects...)
	if !end.effective {
		end.result = p.refuseCall(c, err)
	}
	end.result.Err = err
	return end
}

// executeStep lets a fault or a crash land at one of the step's checkpoints.
func (p *player) executeStep(c *call) ending {
	var trap steptest.Trap
	var sprung func() // does what follows from the trap
	var death func()
	crash, failure := slices.IndexFunc(p.traps, c.matchesInside), slices.IndexFunc(p.faults, c.matchesInside)
	switch injected := p.injections[c.number]; {
	case injected != nil && injected.At > 0:
		trap.At = injected.At
		if injected.What == failCall {
			trap.Err = errInjected
		}
		sprung, death = func() {}, p.relaunch
	case crash >= 0:
		trap.At = p.traps[crash].step.At
		sprung, death = func() { p.traps = slices.Delete(p.traps, crash, crash+1) }, p.crash
	case failure >= 0:
		r := p.faults[failure]
		trap.At, trap.Err = r.step.At, r.effect.Err
		sprung = func() { p.useFault(r) }
	}

	result := p.do(steptest.WithTrap(p.ctx, &trap), c)
	p.noteCheckpoints(c, trap.Reached)
	if result.Err == nil && c.Op.Attaches() != "" {
		p.checkStepWasToldTheTruth(c)
	}
	end := ending{result: result, effective: result.Err == nil}
	if trap.Sprung() {
		sprung()
	}
	if trap.Killed() {
		end.death = death
	}
	return end
}

func (p *player) noteCheckpoints(c *call, reached int) {
	if p.checkpoints == nil {
		p.checkpoints = map[int]int{}
	}
	p.checkpoints[c.number] = reached
}

func (p *player) do(ctx context.Context, c *call) fsm.Result {
	if p.sessions == nil {
		return c.Do(ctx, p.backend, annotator{p})
	}
	result := c.DoOn(ctx, p.sessions, annotator{p})
	if p.options.Quiesce != nil {
		p.sessions.closeAll() // the shell's own session is with its stand-in, and this served one call
	}
	return result
}

// refuseCall ends a call with an error, and with no effect.
func (p *player) refuseCall(c *call, err error) fsm.Result {
	inSession := p.sessions != nil && c.Op != backend.OpList && c.Op != fsm.OpAnnotate && c.Op != fsm.OpUnannotate
	if !inSession {
		return fsm.Result{ID: c.ID, Err: err}
	}
	// Only the call itself can carry its session into a result.
	p.sessions.refusal = err
	result := p.do(p.ctx, c)
	p.sessions.refusal = nil
	return result
}
