package replay

import (
	"time"

	"github.com/podenroll/podenroll/replay/internal/oracle"
)

func (p *player) advanceStep(s *Step) { p.advance(s.Duration) }

// advance moves time from deadline to deadline.
func (p *player) advance(by time.Duration) {
	// Only converge steps can get here: the others are added up before the play.
	if p.now+by > 2*maxVirtualTime {
		p.refuse("this takes virtual time far past the limit of 366 days")
	}
	for end := p.now + by; p.now < end && !p.ended(); {
		next := end
		if p.daemon != nil {
			if deadline := p.daemon.deadline(); !deadline.IsZero() {
				next = min(next, deadline.Sub(epoch))
			}
		}
		if next <= p.now {
			p.violated(oracle.Convergence, "the machine has a deadline that is due, and does nothing about it")
			return
		}
		// The oracle has deadlines too: the times by which the machine must act.
		p.now = p.oracle.NextDeadline(p.nextSlowEnd(next))
		p.oracle.SetTime(p.now)
		if p.daemon != nil {
			p.daemon.advance(epoch.Add(p.now))
			p.absorb()
			p.collect()
			p.endSlowCalls()
		}
		p.settle()
		p.must(p.ctx.Err())
	}
}

// settle runs all the work that is due at this instant.
func (p *player) settle() {
	p.deliver()
	for start := p.result.Calls; p.daemon != nil && !p.ended(); {
		progress := p.stepCalls() || p.askGate()
		if !progress {
			break
		}
		if p.result.Calls-start > (100+10*len(p.rigs))*(len(p.pods)+1) {
			p.violated(oracle.BackoffHolds, "the machine calls without end while no time passes")
		}
	}
	p.checkNoSessionIsIdle()
	p.oracle.AtRest()
}
