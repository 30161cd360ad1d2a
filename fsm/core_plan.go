package fsm

import (
	"slices"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm/internal/podstate"
	"github.com/podenroll/podenroll/fsm/internal/tape"
)

// This file has what the host says of a pod's plan and parts, and who still uses a plan.

// takePlan gives a wanted pod the plan that the host has named, and reports whether that is
// another than it had.
func (c *Core) takePlan(p *tracked, name string) (changed bool) {
	if name == p.Plan.Name() {
		return false
	}
	c.movePlans(p, func(plan *podstate.Plan) { plan.Change(name) })
	p.Evidence.Doubt()
	return true
}

// movePlans makes a move that may change which plans a pod holds, and tells of each that it
// was the last to hold.
func (c *Core) movePlans(p *tracked, move func(*podstate.Plan)) {
	before := p.Plan.Held()
	move(&p.Plan)
	c.holdPlans(p)
	for _, name := range before {
		c.planHolders[name]--
		if c.planHolders[name] == 0 {
			delete(c.planHolders, name)
			c.notice(Notice{Kind: NoticePlanUnused, Plan: name})
		}
	}
}

func (c *Core) holdPlans(p *tracked) {
	for _, name := range p.Plan.Held() {
		c.planHolders[name]++
	}
}

// takeDetails keeps what steps are told of a pod. If that has changed, they may no longer be
// as they should.
func (p *tracked) takeDetails(details *backend.Details) {
	if details != nil && !details.Equal(p.details) {
		p.details = details
		p.Plan.ForgetLooks()
	}
}

// Lost is [Machine.Lost].
func (c *Core) Lost(now time.Time, part, uid string) {
	var pods []*tracked
	switch {
	case c.observing:
	case uid == "":
		pods = c.sortedPods()
	case c.pods[uid] != nil:
		pods = append(pods, c.pods[uid])
	}
	pods = slices.DeleteFunc(pods, func(p *tracked) bool { return p.state == Unmanaged })
	if len(pods) == 0 {
		return
	}
	c.open(now)
	for _, p := range pods {
		// One that is being torn down keeps the mark, in case it is wanted again.
		p.Plan.Lose(part)
		if p.Wanted() {
			p.Evidence.Doubt()
			c.restart(p, reasonDeclaredLost)
			c.schedule(p)
		}
	}
	if c.recorder != nil {
		c.record(uid, &tape.Entry{Do: tape.Lost, UID: uid, Part: part})
	}
}
