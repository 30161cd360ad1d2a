package replay

import (
	"slices"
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
	p.endSlowdowns()
	p.release(&Step{})
	if p.settle(); p.daemon == nil {
		p.start(true)
	} else if !p.synced {
		p.sync(nil)
	}
	p.settle()

	c, set := p.checker, p.scenario.Settings
	p.advance(set.Timeout + set.Verify + c.longest(set.Retry.Period) + max(c.retryAfter-p.now, 0))
	if slices.ContainsFunc(p.present, func(pod *pod) bool { return pod.deleted && pod.watch.aim == aimWanted }) {
		// A late ADD has named a pod that is gone. It is given up after the fast retries.
		p.advance(c.longest(c.fastTime + set.Retry.Period))
	}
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
	case w.halted():
		return
	case (pod.deleted || w.aim == aimFinished) && len(pod.living) > 0 && !c.uninstalling:
		c.expectNoFalseClaim(pod)
		return // it keeps what it has
	case pod.deleted:
	case w.aim == aimWanted && !c.canConverge(pod):
		c.expectNoStandIn(pod)
		return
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
	if !managed {
		return
	}
	for _, s := range pod.living {
		if w.answersFor(s) && !enforces(&s.truth) {
			c.violated(pod, "convergence", "a sandbox of it lingers, and "+missing(&s.truth))
		}
	}
	if slices.ContainsFunc(w.adds, func(named *sandbox) bool { return named.truth.Running }) {
		c.violated(pod, "honest-answer", "it is enforced, and an Enroll still waits")
	}
	if !pod.ready {
		c.violated(pod, "honest-readiness", "it is enforced, and its condition is not true")
	}
}

// canConverge reports whether a wanted pod has a sandbox that the daemon can find,
// and none that nothing can be attached to.
func (c *checker) canConverge(pod *pod) bool {
	w := &pod.watch
	for _, s := range pod.living {
		if s.truth.Interfaces == 0 || s.truth.XDP.Foreign > 0 {
			return false
		}
	}
	if !pod.truth.Running {
		return false
	}
	current := pod.sandbox(0)
	if w.toldOf(current) || w.shown != nil && w.shown.path == current.path && w.shown.sharesAnIP(current) {
		return true
	}
	return c.recalls(current) && !w.announced || w.located() && !pod.changedPath
}

// expectNoStandIn checks that a sandbox which the API has left behind does not vouch
// for the pod, when the one that it has moved to is gone.
func (c *checker) expectNoStandIn(pod *pod) {
	w := &pod.watch
	couldBeFound := func(s *sandbox) bool { return s.sharesAnIP(w.shown) }
	if w.announced && !w.everAdded && !slices.ContainsFunc(pod.living, couldBeFound) && (pod.annotated || pod.ready) && c.fastTime <= c.settings.Timeout {
		c.violated(pod, "no-stale-claim", "the sandbox that the API shows is gone, and an older one stands in for it")
	}
}

// expectNoFalseClaim is for a pod that has ended by the API, and still runs.
func (c *checker) expectNoFalseClaim(pod *pod) {
	if pod.annotated && !slices.ContainsFunc(pod.living, func(s *sandbox) bool { return enforces(&s.truth) }) {
		c.violated(pod, "no-stale-claim", "it has finished, still runs, is not enforced, and keeps its annotation")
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
