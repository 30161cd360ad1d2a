package oracle

import (
	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/replay/internal/cluster"
)

// no-gap: nothing takes a wanted pod's programs away, and what is right is left alone.

func (o *Oracle) checkChangeIsNeeded(c *Call) {
	switch {
	case c.kind == callDetach && c.pod.intent.wanted():
		o.forbidden(c, NoGap, "for a wanted pod")
	case c.kind == callAttach && !c.pod.needsAttach(c.Sandbox.Cookie, c.part):
		o.forbidden(c, NoGap, "with nothing to repair")
	}
}

// needsAttach reports whether the daemon can have a reason to attach a part.
func (p *pod) needsAttach(cookie uint64, part backend.Part) bool {
	s := p.livingAt(cookie)
	switch {
	case s == nil:
		return true
	case p.HasLingered && p.Truth.Stale:
		return true // the attach also clears what a sandbox that lingered has left
	case part == backend.Control && p.Truth.ControlOpaque:
		return true
	}
	return !inPlace(&s.Truth, part)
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
	p := o.pod(of)
	for _, s := range p.living {
		before, now := &s.before, &s.Truth
		if before.Control && !now.Control || now.XDP.Covered < before.XDP.Covered || now.TC.Covered < before.TC.Covered {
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
