package fsm

import (
	"errors"
	"time"

	"github.com/podenroll/podenroll/retry"
)

func (c *Core) takeTurn(p *tracked, first step) {
	if !p.turn {
		c.turns++
	}
	p.turn, p.step, p.began = true, first, c.now
}

// callWrite gives a pod its turn at the API server, or uses the turn. It returns
// the zero Call if that takes no write just now.
func (c *Core) callWrite(p *tracked) Call {
	defer c.schedule(p)
	if p.state == Attached && (!p.turn || c.now.Sub(p.began) > freshFor) {
		// It may have queued for a long time, and needs a last look.
		c.takeTurn(p, stepInspect)
		c.beginPass(p)
		return Call{}
	}
	c.takeTurn(p, stepWrite)
	op, needed := OpUnannotate, p.claimed()
	if p.state == Attached {
		op, needed = OpAnnotate, p.needsAnnotation()
	}
	switch {
	case !needed:
		p.step = stepIdle
	case p.calls[laneAPI] != nil:
		c.written(p, c.failureOf(op, c.timeoutError()))
	default:
		c.recordVersion(p)
		return c.launch(p, Call{Op: op, Pod: p.Pod})
	}
	return Call{}
}

// learnWrite takes what a write's result says about the API object, whether or
// not the attempt that it belonged to still stands.
func (c *Core) learnWrite(f *flight, r Result, problem *failure) {
	p := f.pod
	switch {
	case problem == nil && !r.Aborted:
		if r.Version != 0 && r.Version < f.version {
			p.Version = 0 // versions have gone back, as after a restore of etcd
		}
		p.maybeSet, p.maybeCleared = false, false
		if r.Version != 0 || !f.undone {
			p.observe(f.op == OpAnnotate, r.Version)
		}
		return
	case problem != nil && errors.Is(problem.err, ErrPodGone):
		absent := p.absent()
		if p.gone = true; !absent {
			c.redirect(p)
		}
		return
	case problem != nil && problem.after > 0:
		p.writeAfter = c.now.Add(problem.after)
	}
	if f.op == OpAnnotate {
		p.maybeSet = true
	} else {
		p.maybeCleared = true
	}
}

// written ends a pod's turn at the API server.
func (c *Core) written(p *tracked, problem *failure) {
	p.step = stepIdle
	switch {
	case !p.writeStep():
		c.withdrawn(p, problem)
	case problem != nil:
		c.failed(p, problem)
	case p.state == Attached:
		// Also if a newer event says otherwise: that is drift, and is paced.
		c.converge(p, annotate, reasonAnnotated)
	default:
		c.converge(p, release, reasonReleased)
	}
}

// withdrawn ends the removal of a false claim. The pod's state and
// error stay. Its next failed attempt makes a withdrawal due again.
func (c *Core) withdrawn(p *tracked, problem *failure) {
	p.withdrawAt, p.withdrawFail = time.Time{}, problem
	if p.wanted() && !p.located() {
		// It makes no attempts, so it needs a schedule of its own.
		wait := c.settings.Retry.Period
		if problem != nil {
			wait = c.backoff(&p.failures, problem.class == retry.Permanent)
		} else if p.failure == nil {
			c.recovered(p)
		}
		p.withdrawAt = c.now.Add(wait)
	}
	if problem != nil {
		c.report(p, problem)
	}
}
