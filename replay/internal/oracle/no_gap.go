package oracle

import (
	"slices"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/replay/internal/cluster"
)

// no-gap: nothing takes a wanted pod's programs away, and what is right is left alone.

func (o *Oracle) checkChangeIsNeeded(c *Call) {
	switch {
	case c.kind == callDetach && c.pod.intent.wanted():
		o.checkMayPrune(c)
	case c.kind == callAttach && !c.pod.needsAttach(c.Sandbox.Cookie, c.part):
		o.forbidden(c, NoGap, "with nothing to repair")
	}
}

// checkMayPrune lets a wanted pod lose only a part that its plan does not have, and only once
// that plan has been seen in place in each sandbox.
func (o *Oracle) checkMayPrune(c *Call) {
	p := c.pod
	switch {
	case c.sweeps:
	case p.parts().has(c.part):
		o.forbidden(c, NoGap, "for a wanted pod")
	case p.changes.found == nil, p.anySandbox(func(s *sandbox) bool { return p.answersFor(s) && !s.proven }):
		o.forbidden(c, NoGap, "before the parts that replace it were seen in place")
	}
}

// needsAttach reports whether the daemon can have a reason to attach a part.
func (p *pod) needsAttach(cookie uint64, part string) bool {
	s := p.livingAt(cookie)
	switch {
	case s == nil, p.plan.isLost(part, cookie):
		return true
	case p.plans != nil && s.Truth.Interfaces == 0:
		return true // the attach is what tells why nothing can be in place
	case !builtIn.has(part):
		// Only the step can tell, and it may go by its memory.
		return slices.ContainsFunc(p.changes.found, func(found backend.PartReport) bool {
			return found.Name == part && found.Condition != backend.Current
		})
	case p.HasLingered && p.Truth.Stale:
		return true // the attach also clears what a sandbox that lingered has left
	case part == "control" && p.Truth.ControlOpaque:
		return true
	}
	return !InPlace(&s.Truth, part)
}

func (o *Oracle) checkWriteIsNeeded(c *Call) {
	known := &c.pod.annotation
	if sets := c.Op == fsm.OpAnnotate; known.set == sets && !known.inDoubt {
		o.forbidden(c, NoGap, "though the daemon knew that it would change nothing")
	}
}

func (o *Oracle) checkTeardownIsOfUnwanted(p *pod) {
	if p.intent.wanted() {
		o.violated(p, NoGap, "it is wanted, but the machine has begun to tear it down")
	}
}

// CheckNothingLost checks that no hook or map, in any sandbox of the pod, has lost
// anything of ours between the last two looks. After says what happened in between.
func (o *Oracle) CheckNothingLost(of *cluster.Pod, after string) {
	o.checkNothingLostBut("", o.pod(of), after)
}

func (o *Oracle) checkNothingLostBut(detached string, p *pod, after string) {
	for _, s := range p.living {
		shrunk := func(part string) bool {
			return part != detached && amountOf(&s.Truth, part) < amountOf(&s.before, part)
		}
		if partThat(&s.before, shrunk) != "" {
			o.violated(p, NoGap, "a part that was in place is gone after "+after)
		}
	}
}

// checkReportListsSandboxes holds the backend to listing as many other sandboxes as
// have a marker.
func (o *Oracle) checkReportListsSandboxes(c *Call, report *backend.Report) {
	var inspected *sandbox
	if c.Sandbox.Cookie != 0 {
		inspected = c.pod.livingAt(c.Sandbox.Cookie)
	}
	others := 0
	for _, s := range c.pod.living {
		if s != inspected && o.findableByMarker(s) {
			others++
		}
	}
	if len(report.Others) < others {
		o.violated(c.pod, NoGap, "inspect does not list a marked sandbox of it in Report.Others")
	}
}
