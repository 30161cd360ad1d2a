package oracle

import (
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/replay/internal/cluster"
)

// no-leftovers: nothing of ours outlives an unwanted pod, and nothing is pruned too
// early. That all is gone in the end is checked in ExpectConverged.

// listing is the daemon's search for leftovers.
type listing struct {
	synced bool          // its pod list is complete
	dueBy  time.Duration // or never
	ended  bool          // a list has, in any way
	failed bool
}

func (l *listing) sync(now time.Duration) {
	if !l.synced {
		l.synced = true
		l.dueBy = now
	}
}

func (o *Oracle) listEnded(c *Call, r *fsm.Result) {
	o.listing.ended = true
	for _, present := range o.config.Cluster.Present() {
		if p := o.pod(present); p.condition.ready {
			o.touch(p) // its condition may depend on the list
		}
	}
	switch {
	case c.timedOut:
		// The daemon must ignore the result.
	case r.Err != nil:
		o.listing.failed = true
		if !c.Stubborn {
			o.listing.dueBy = max(o.now+o.waits.longestPeriod(), o.retryAfter)
		}
	case o.listing.synced:
		for _, uid := range r.UIDs {
			if listed := o.config.Cluster.ByUID(uid); listed != nil {
				o.foundMarker(listed)
			}
		}
	}
}

// foundMarker takes a pod that the daemon has not been told of by now for an orphan.
func (o *Oracle) foundMarker(of *cluster.Pod) {
	p := o.told(of)
	p.evidence.touchedKernel = true
	if p.unheardOf() {
		o.setAim(p, aimDeleted)
	}
}

func (o *Oracle) checkListIsNotLate(load load) {
	if o.listing.dueBy <= o.now && load.workers < o.config.Settings.Workers {
		o.config.Report(Violation{Guarantee: NoLeftovers, Message: "the pod list is complete, and the machine does not look for leftovers"})
	}
}

func (o *Oracle) checkNothingPrunedEarly(c *Call) {
	p := c.pod
	ended := p.intent.finished() || p.intent.deleted()
	switch {
	case p.intent.untold():
		o.forbidden(c, NoLeftovers, "for a pod that the daemon had not been told of, before its pod list was complete")
	case c.kind == callDetach && ended && !o.uninstalling && p.anySandbox((*sandbox).holdsParts):
		o.forbidden(c, NoLeftovers, "for a deleted or finished pod whose sandbox still runs")
	}
}

func (o *Oracle) checkReportShowsLeftovers(c *Call, report *backend.Report) {
	if !report.Owned() && !c.pod.Truth.Clean {
		o.violated(c.pod, NoLeftovers, "inspect reported nothing of ours, but something is there")
	}
}

// checkNoStepOutlivesItsSandbox is for a wanted pod, when the faults have stopped. Only a daemon
// that has seen its sandbox can be sure that it is gone.
func (o *Oracle) checkNoStepOutlivesItsSandbox(p *pod) {
	if len(p.living) == 0 && p.evidence.lostInspected && p.location.known() && p.StepsLeft {
		o.violated(p, NoLeftovers, "its sandbox is gone, and a step is still there for whoever gets its IP")
	}
}

// checkNoAnnotationLeft is for a pod that has become Unmanaged.
func (o *Oracle) checkNoAnnotationLeft(p *pod) {
	if p.annotation.failedToSet && !p.intent.deleted() {
		o.violated(p, NoLeftovers, "it is let go, though an annotate that failed may have been applied")
	}
}

// checkStrangerDoesNotHoldUpUninstall is for a pod that has become Failed.
func (o *Oracle) checkStrangerDoesNotHoldUpUninstall(p *pod, t *fsm.Transition) {
	failedToLook := t.Op == backend.OpResolve || t.Op == backend.OpInspect || t.Op == backend.OpList
	neverOurs := p.Truth.Clean && !p.evidence.touchedKernel && !p.annotation.mayBeSet()
	if o.uninstalling && failedToLook && neverOurs {
		o.violated(p, NoLeftovers, "it was never ours, and holds up the uninstall")
	}
}
