package oracle

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/replay/internal/cluster"
)

// convergence: once faults stop, every pod reaches its intent in time, and stays.
//
// To check it, end all faults and then:
//  1. Let TimeToConverge pass, and after it TimeToGiveUp.
//  2. Call ExpectConverged for each pod.
//  3. Call HoldSteady, which lets more time pass.

// TimeToConverge returns how long from now the daemon may take.
func (o *Oracle) TimeToConverge() time.Duration {
	settings := &o.config.Settings
	return settings.Timeout + o.config.Plans.longestInterval(settings.Verify) + o.waits.longestPeriod() + max(o.retryAfter-o.now, 0) + o.timeToRefuse()
}

// timeToRefuse is zero unless an ADD waits for a sandbox that is gone, and whose IPs
// another of the pod holds. The daemon may go through the fast retries before it looks
// for those IPs anywhere else.
func (o *Oracle) timeToRefuse() time.Duration {
	for _, present := range o.config.Cluster.Present() {
		for _, named := range o.pod(present).adds {
			if !named.Truth.Running && slices.ContainsFunc(present.Living, named.SharesAnIP) {
				return o.waits.longest(o.waits.fastTime)
			}
		}
	}
	return 0
}

// TimeToGiveUp is zero unless the daemon has yet to be sure that a sandbox is gone. For a late ADD
// it may go through the fast retries first, and before it undoes a step it looks once more.
func (o *Oracle) TimeToGiveUp() (longest time.Duration) {
	for _, present := range o.config.Cluster.Present() {
		switch wanted := o.pod(present).intent.wanted(); {
		case wanted && present.Deleted:
			return o.waits.longest(o.waits.fastTime + o.config.Settings.Retry.Period)
		case wanted && present.StepsLeft && len(present.Living) == 0:
			longest = o.waits.longestPeriod()
		}
	}
	return longest
}

// HoldSteady calls advance with the time for which the pods that have converged must
// be watched. Meanwhile nothing of them may change.
func (o *Oracle) HoldSteady(advance func(time.Duration)) {
	o.steady = true
	advance(o.config.Settings.Verify + o.waits.longestPeriod())
	o.steady = false
}

// ExpectConverged checks that a pod has reached its intent, if it can. Probe tells
// whether the pod has every part of a plan, and its programs see packets.
func (o *Oracle) ExpectConverged(of *cluster.Pod, probePlan func(name string) bool) {
	p := o.pod(of)
	probe := func() bool { return probePlan(p.plan.name) }
	o.touch(p)
	p.converged = false
	switch {
	case o.observing:
		o.checkObservation(p)
	case p.intent.halted():
		// It stays as it is.
	case p.objectless() && p.intent.wanted() && o.canConverge(p):
		o.expectOutcome(p, Convergence, outcome{state: fsm.Attached, enforced: true}, probe())
		o.checkEverySandboxIsEnforced(p)
		o.checkAddsAreAnswered(p)
	case (p.Deleted || p.intent.finished()) && len(p.living) > 0 && !o.uninstalling:
		o.checkEndedPodsClaim(p) // it keeps what it has
	case p.Deleted || !p.intent.wanted():
		o.expectOutcome(p, NoLeftovers, outcome{state: fsm.Unmanaged, clean: true}, probe())
	case !o.canConverge(p):
		o.checkNoStandIn(p)
		o.checkNoStepOutlivesItsSandbox(p)
	default:
		o.expectOutcome(p, Convergence, outcome{state: fsm.Annotated, enforced: true, annotated: true}, probe())
		o.checkEverySandboxIsEnforced(p)
		o.checkAddsAreAnswered(p)
		o.checkIsReady(p)
	}
}

func (o *Oracle) expectOutcome(p *pod, guarantee Guarantee, wanted outcome, enforced bool) {
	found := outcome{state: o.status(p).State, enforced: enforced, annotated: p.Annotated(), clean: p.Truth.Clean, stale: p.Truth.Stale}
	if o.config.NoAnnotation {
		wanted.annotated = found.annotated // whoever has set it, it is not the daemon's
	}
	p.converged = found == wanted
	if !p.converged {
		o.config.Report(Violation{
			Guarantee: guarantee, Pod: p.Pod, Wanted: wanted.facts(), Found: found.facts(),
			Message: "the faults have stopped, and it has not reached its intent in time",
		})
	}
}

// canConverge reports whether a wanted pod has a sandbox that the daemon can find,
// and none that nothing can be attached to.
func (o *Oracle) canConverge(p *pod) bool {
	if !p.Truth.Running || p.anySandbox((*sandbox).unusable) {
		return false
	}
	current, shown := p.notesOn(p.Sandbox(0)), p.location.shown
	if current == nil { // the World has a sandbox again that it had shown to be gone
		current = &sandbox{Sandbox: p.Sandbox(0), pod: p}
	}
	looksLikeShown := shown != nil && shown.Path == current.Path && current.SharesAnIP(shown)
	byMarker := o.findableByMarker(current) && !p.location.announced
	byPath := p.location.known() && !p.ChangedPath
	return p.toldOf(current) || looksLikeShown || byMarker || byPath
}

func (o *Oracle) checkEverySandboxIsEnforced(p *pod) {
	for _, s := range p.living {
		if p.answersFor(s) && !s.enforced() {
			o.violated(p, Convergence, "a sandbox of it lingers, and "+p.parts().whatIsMissing(&s.Truth))
		}
	}
}

func (o *Oracle) checkSteadyPodIsOnlyRead(c *Call) {
	if o.steady && c.pod.converged && c.kind != callRead {
		o.forbidden(c, Convergence, "after the pod had converged")
	}
}

func (o *Oracle) checkSteadyPodStays(p *pod, t *fsm.Transition) {
	if o.steady && p.converged {
		o.violated(p, Convergence, fmt.Sprintf("it left %v after it had converged", t.From))
	}
}

// outcome is where a pod has ended up.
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
