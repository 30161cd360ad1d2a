package oracle

import (
	"fmt"
	"slices"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/replay/internal/cluster"
)

// plan-followed: a pod gets the parts of the plan that it was last given, and in the end no
// others. A part that the host has declared lost is set up again. The host hears when a plan
// has no pod left, and not before.

// planning is what the daemon has been told of a pod's plan.
type planning struct {
	name string
	// held has the named plans that it was given, and may still have parts of.
	held []string
	// lost has, for each part that was declared lost, the sandboxes that have had it again.
	lost map[string][]uint64
	// needed is the last of those that the present plan has, until it has had an attach.
	needed string
}

// planUse is about one named plan.
type planUse struct {
	// holders counts its pods, and newHolders those of them that the present input has brought.
	holders, newHolders int
	// owed tells that it has lost its last pod, and the host has yet to hear.
	owed bool
}

// parts returns the plan that the daemon should give the pod.
func (p *pod) parts() plan { return p.plans.of(p.plan.name) }

// givePlan follows an event that wants the pod, and reports whether that has changed its plan.
func (o *Oracle) givePlan(p *pod, name string) (changed bool) {
	if p.condition.plan != name {
		p.condition.plan = name
		p.condition.unharmed = false
	}
	if !slices.Contains(p.everGiven, name) {
		p.everGiven = append(p.everGiven, name)
	}
	if name != "" && !slices.Contains(p.plan.held, name) {
		p.plan.held = append(p.plan.held, name)
		use := o.useOf(name)
		use.holders++
		use.newHolders++
		use.owed = false
	}
	changed = p.plan.name != name
	if changed {
		p.plan.needed = ""
	}
	p.plan.name = name
	return changed
}

func (o *Oracle) useOf(name string) *planUse {
	if o.planUses == nil {
		o.planUses = map[string]*planUse{}
	}
	if o.planUses[name] == nil {
		o.planUses[name] = &planUse{}
	}
	return o.planUses[name]
}

// keepOnlyPlan is for a pod that has just been seen with the parts of one plan and no others, or
// with none at all.
func (o *Oracle) keepOnlyPlan(p *pod, kept string) {
	p.plan.held = slices.DeleteFunc(p.plan.held, func(name string) bool {
		if name != kept {
			use := o.useOf(name)
			use.holders--
			use.owed = use.holders == 0
		}
		return name != kept
	})
	p.plan.name = kept
	p.plan.lost = nil
	p.plan.needed = ""
}

// PlanUnused judges the daemon's word that a plan has no pod left. Events that came together
// have no order, so a pod that one of them has brought may have come after it.
func (o *Oracle) PlanUnused(name string) {
	use := o.useOf(name)
	if use.holders > use.newHolders && !o.observing {
		o.config.Report(Violation{Guarantee: PlanFollowed, Message: fmt.Sprintf("the plan %q is called unused, and a pod may still have its parts", name)})
	}
	use.owed = false
}

func (o *Oracle) checkUnusedPlansAreTold() {
	untold := ""
	for name, use := range o.planUses {
		use.newHolders = 0
		if use.owed {
			untold = max(untold, name)
		}
	}
	if untold != "" {
		o.config.Report(Violation{Guarantee: PlanFollowed, Message: fmt.Sprintf("the plan %q has no pod left, and the host is not told", untold)})
	}
}

// ToldLost comes before the daemon's Lost. The pod is nil if that is about all.
func (o *Oracle) ToldLost(of *cluster.Pod, part string) {
	pods := []*cluster.Pod{of}
	if of == nil {
		pods = o.config.Cluster.Present()
	}
	for _, each := range pods {
		p := o.told(each)
		if o.observing || !p.intent.wanted() && o.status(p).State == fsm.Unmanaged {
			continue
		}
		if p.plan.lost == nil {
			p.plan.lost = map[string][]uint64{}
		}
		p.plan.lost[part] = nil
		if p.parts().has(part) {
			p.plan.needed = part
		}
		p.condition.unharmed = false
		if p.intent.wanted() {
			o.startAfresh(p)
		}
	}
}

func (pl *planning) isLost(part string, cookie uint64) bool {
	redone, declared := pl.lost[part]
	return declared && !slices.Contains(redone, cookie)
}

func (pl *planning) attached(part string, cookie uint64) {
	if pl.isLost(part, cookie) {
		pl.lost[part] = append(pl.lost[part], cookie)
	}
	if pl.needed == part {
		pl.needed = ""
	}
}

// forgetLossesBeyond drops those of parts that a running sandbox's report does not have.
func (pl *planning) forgetLossesBeyond(report *backend.Report) {
	for name := range pl.lost {
		if !slices.ContainsFunc(report.Named, func(part backend.PartReport) bool { return part.Name == name }) {
			delete(pl.lost, name)
		}
	}
}

// asBelieved returns a report on a sandbox as the daemon must take it: what is lost is missing.
func (pl *planning) asBelieved(report *backend.Report, cookie uint64) *backend.Report {
	if len(pl.lost) == 0 {
		return report
	}
	believed := *report
	believed.Named = slices.Clone(findingsOf(report, &[3]backend.PartReport{}))
	for i := range believed.Named {
		if pl.isLost(believed.Named[i].Name, cookie) {
			believed.Named[i].Condition = backend.Missing
		}
	}
	return &believed
}

func (o *Oracle) checkCallFollowsPlan(c *Call) {
	switch p := c.pod; {
	case c.kind == callWrite || !p.intent.wanted():
	case c.Pod.Plan != p.plan.name || c.Leaving:
		o.forbidden(c, PlanFollowed, "for another plan than the pod was last given")
	case c.kind == callAttach && !p.parts().has(c.part):
		o.forbidden(c, PlanFollowed, "for a part that the pod's plan does not have")
	}
}

// checkPlanIsMet is for a pod that has become Attached.
func (o *Oracle) checkPlanIsMet(p *pod) {
	for _, part := range p.parts() {
		if redone, declared := p.plan.lost[part.Name]; declared && len(redone) == 0 {
			o.violated(p, PlanFollowed, fmt.Sprintf("it is called Attached, and %s was not set up since it was declared lost", part.Name))
		}
	}
	if p.plans == nil {
		return
	}
	for _, s := range p.living {
		if part := partThat(&s.Truth, func(part string) bool { return !p.parts().has(part) }); part != "" {
			o.violated(p, PlanFollowed, fmt.Sprintf("it is called Attached, and still has %s, which its plan does not", part))
		}
	}
}
