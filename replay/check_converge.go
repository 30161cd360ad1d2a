package replay

import (
	"strconv"

	"github.com/podenroll/podenroll/fsm"
)

// converge ends every fault, and checks that each pod reaches its intent within
// the promised time, and then stays as it is.
func (p *player) converge(*Step) {
	p.callsBeforeConverge = p.result.Calls
	p.heal(nil)
	p.traps, p.injections, p.paused = nil, nil, false
	for _, pod := range p.present {
		if pod.truth.XDP.Foreign > 0 {
			p.foreign(&Step{What: "xdp", Remove: true}, pod)
		}
	}
	p.release(&Step{})
	if p.settle(); p.daemon == nil {
		p.start(true)
	} else if !p.synced {
		p.sync(nil)
	}
	p.settle()

	c, set := p.checker, p.scenario.Settings
	p.advance(set.Timeout + set.Verify + c.longest(set.Retry.Period) + max(c.retryAfter-p.now, 0))
	for _, pod := range p.present {
		c.expectConverged(pod)
	}
	c.frozen = true
	p.advance(set.Verify + c.longest(set.Retry.Period))
	c.frozen = false
}

func (c *checker) expectConverged(pod *pod) {
	if c.p.ended() {
		return
	}
	c.p.look(pod)
	w, truth := c.watch(pod), &pod.truth
	var state fsm.State
	guarantee := "no-leftovers"
	switch w.converged = false; {
	case pod.deleted && truth.Running && !c.uninstalling:
		return // it keeps what it has
	case pod.deleted:
	case w.halted():
		return
	case w.aim == aimWanted && (!w.located() || !truth.Running || truth.Interfaces == 0):
		return // nothing can be attached to it
	case w.aim == aimWanted:
		state, guarantee = fsm.Annotated, "convergence"
	}
	managed := state == fsm.Annotated
	wanted := outcome{state: state, enforced: managed, annotated: managed, clean: !managed}
	found := outcome{c.p.status(pod).State, c.p.probe(pod), pod.annotated, truth.Clean, truth.Stale}
	if w.converged = found == wanted; !w.converged {
		c.p.fail(pod, Failure{
			Guarantee: guarantee,
			Message:   "the faults have stopped, and it has not reached its intent in time",
			Diff:      diff(wanted.facts(), found.facts()),
		})
	}
}

type outcome struct {
	state                             fsm.State
	enforced, annotated, clean, stale bool
}

func (o outcome) facts() map[string]string {
	return map[string]string{
		"state": o.state.String(), "enforced": strconv.FormatBool(o.enforced), "annotated": strconv.FormatBool(o.annotated),
		"clean": strconv.FormatBool(o.clean), "remains of an old sandbox": strconv.FormatBool(o.stale),
	}
}
