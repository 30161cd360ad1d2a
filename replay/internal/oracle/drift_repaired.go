package oracle

import (
	"cmp"
	"slices"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/replay/internal/cluster"
	"github.com/podenroll/podenroll/retry"
)

// drift-repaired: a converged pod is checked once per verify interval, and repaired.
// The next check's deadline is set in inspectedWanted.

// checks is where a pod stands with its periodic checks.
type checks struct {
	state fsm.State
	// dueBy is one verify interval after it was last seen enforced, or never.
	dueBy time.Duration
	// hinted tells that the daemon has had a hint since its last look began.
	hinted bool
	// looked has when each named part was last really inspected.
	looked map[string]time.Duration
}

// hintedCheckWithin is how soon a hint must lead to a check, if a worker is free.
const hintedCheckWithin = 250 * time.Millisecond

// ToldHint comes before the daemon's Hint. It ends no wait, not even that between the lookups of an ADD.
func (o *Oracle) ToldHint(of *cluster.Pod) {
	p := o.told(of)
	p.checks.hinted = true
	if p.checks.running() && !p.adds.waiting() {
		p.nextCall.owe(min(p.nextCall.by, o.now+hintedCheckWithin), DriftRepaired)
	}
}

func (c *checks) noteLooks(report *backend.Report, trusted []string, now time.Duration) {
	for _, part := range report.Named {
		if c.looked == nil {
			c.looked = map[string]time.Duration{}
		}
		if !slices.Contains(trusted, part.Name) {
			c.looked[part.Name] = now
		}
	}
}

// checkTrustIsTimely lets only a periodic check pass over a part, and only if the next one can
// still come within the part's own interval.
func (o *Oracle) checkTrustIsTimely(c *Call) {
	p, verify := c.pod, o.config.Settings.Verify
	if len(c.Trusted) == 0 || c.Op != backend.OpResolve || p.mayHaveSeveralLeads() {
		return
	}
	for _, part := range p.parts() {
		looked, ever := p.checks.looked[part.Name]
		inTime := ever && o.now+p.parts().shortestInterval(verify) <= looked+cmp.Or(part.Every, verify)
		if slices.Contains(c.Trusted, part.Name) && (!p.checks.running() || !inTime) {
			o.violated(p, DriftRepaired, part.Name+" is due for an inspection, and is passed over")
		}
	}
}

func (c *checks) running() bool { return c.state == fsm.Attached || c.state == fsm.Annotated }

func (c *checks) late(now time.Duration) bool { return now > c.dueBy }

func (c *checks) enter(state fsm.State) {
	c.state = state
	if !c.running() {
		c.dueBy = never
	}
}

// expectRepair follows a check that has sent a pod back to Pending. If it had only
// just converged, another controller may be undoing our work, and the repair must
// wait as after a failure.
func (o *Oracle) expectRepair(p *pod, justConverged bool) {
	if p.turn.work == workCheck {
		p.turn.work = workOther
	}
	if p.backoff.excused {
		return
	}
	p.backoff.exact = false
	p.nextCall.owe(o.now+o.waits.longestPeriod(), DriftRepaired)
	if justConverged {
		p.backoff.fail(o.now, &o.waits, retry.Transient)
	}
}

func (o *Oracle) checkChecksAreNotStarved() {
	waiting := o.backlog.pruneToLate(workCheck, o.now)
	switch {
	case waiting == nil:
		o.backlog.retriesInARow = 0
	case o.backlog.retriesInARow > 1:
		o.violated(waiting, DriftRepaired, "its check is late, and retries of other pods go first")
	}
}

// checkLatenessShows holds the statistics to the first check that begins late by
// more than a hundredth of the interval.
func (o *Oracle) checkLatenessShows(p *pod) {
	tolerance := o.config.Settings.Verify / 100
	if o.backlog.latenessShown || p.turn.work != workCheck || !p.checks.late(o.now-tolerance) {
		return
	}
	o.backlog.latenessShown = true
	if o.daemon.Stats().LateChecks == 0 {
		o.violated(p, DriftRepaired, "its check is late, and the statistics do not show it")
	}
}

// LateChecks returns how often, since [Oracle.ResetLateChecks], a pod that was seen
// enforced went without an inspection for longer than the verify interval. That
// includes the inspections that have yet to come.
func (o *Oracle) LateChecks() int {
	n := o.lateChecks
	for _, present := range o.config.Cluster.Present() {
		if o.pod(present).checks.late(o.now) {
			n++
		}
	}
	return n
}

// ResetLateChecks forgets the late inspections that have come.
func (o *Oracle) ResetLateChecks() { o.lateChecks = 0 }
