package fsm

import (
	"time"

	"github.com/podenroll/podenroll/fsm/internal/podstate"
	"github.com/podenroll/podenroll/fsm/internal/sched"
	"github.com/podenroll/podenroll/fsm/internal/tape"
)

// Update is [Machine.Update].
func (c *Core) Update(now time.Time, pod Pod) error {
	relevant, err := c.admitUpdate(&pod)
	if relevant {
		c.update(now, &pod)
	}
	return err
}

// admitUpdate is the first half of Update, and all of it for most updates: it takes a
// version in which nothing else has changed. It needs no look at the clock.
func (c *Core) admitUpdate(in *Pod) (relevant bool, err error) {
	if err := in.validate(); err != nil {
		return false, err
	}
	if in.Finished || c.uninstalling {
		in.Intent = Unwanted
	}
	in.Annotated = in.Annotated && !c.noAnnotation
	p := c.pods[in.UID]
	if c.isRelevantUpdate(p, in) {
		return true, nil
	}
	if p.listedAs(in) {
		p.Claim.ObserveVersion(in.Version)
		p.takeDetails(in.Details)
	}
	return false, nil
}

// update is the second half, for one that is relevant.
func (c *Core) update(now time.Time, in *Pod) {
	c.open(now)
	c.applyUpdate(c.pods[in.UID], in)
	c.recordPod(tape.Update, in)
}

// isRelevantUpdate reports whether an update changes more than a pod's version. The pod
// is nil if it is not tracked yet.
func (c *Core) isRelevantUpdate(p *tracked, in *Pod) bool {
	if !p.listedAs(in) {
		// A late event about a pod whose name has gone to another is no news.
		holder := c.names[nameOfPod(in)]
		return holder == nil || !holder.Claim.KnowsLater(in.Version)
	}
	return p.Claim.MirrorUID() != in.MirrorUID ||
		p.Presence.Terminating() != in.Terminating ||
		p.Desire.After(goalOf(in)) != p.Desire ||
		p.takesPlanOf(in) && p.Plan.Name() != in.Plan ||
		!in.Finished && p.Leads.Changes(locationOf(in)) ||
		p.Claim.Annotated() != in.Annotated && !p.Claim.KnowsLater(in.Version)
}

// takesPlanOf reports whether an update has a say in the pod's plan. One that does not want the
// pod leaves it the plan by which its parts were made.
func (p *tracked) takesPlanOf(in *Pod) bool { return in.Intent == Wanted && p.Wanted() }

// listedAs reports whether an earlier update has given the pod this one's name.
func (p *tracked) listedAs(in *Pod) bool {
	return p != nil && p.Presence.Listed() && p.name == nameOfPod(in)
}

func (c *Core) applyUpdate(p *tracked, in *Pod) {
	renamed := !p.listedAs(in)
	if predecessor := c.names[nameOfPod(in)]; renamed && predecessor != nil {
		c.delete(predecessor)
	}
	if p == nil {
		p = c.track(in.UID)
	}
	c.recordVersion(p)
	goalBefore := p.Goal()
	watched := p.Presence.EverListed()
	remirrored := p.Claim.MirrorUID() != in.MirrorUID

	if renamed {
		c.rename(p, nameOfPod(in))
	}
	p.Presence.SeenInAPI(in.Terminating)
	p.Claim.ChangeMirror(in.MirrorUID)
	p.Desire.Take(goalOf(in))
	replanned := p.takesPlanOf(in) && c.takePlan(p, in.Plan)
	p.takeDetails(in.Details)
	moved := c.locate(p, in, watched)
	if c.uninstalling && (renamed || moved) {
		p.suspect()
	}
	p.observeAnnotation(in)

	switch {
	case p.Goal() != goalBefore:
		c.redirect(p)
	case moved && p.Wanted():
		c.restart(p, reasonNewSandbox)
	case replanned:
		c.restart(p, reasonNewPlan)
	case remirrored && p.Goal() != podstate.GoalNone:
		c.restart(p, reasonNewMirror)
	}
	c.schedule(p)
}

// locate takes an update's IPs and path, and returns whether they are news of a
// sandbox. Watched tells that this is not the first update about the pod.
func (c *Core) locate(p *tracked, in *Pod, watched bool) (moved bool) {
	if in.Finished {
		c.refuseEnrolls(p)
		p.Leads.Clear()
		return false
	}
	moved = p.Leads.Show(locationOf(in), watched)
	if moved && watched {
		p.Evidence.Witness()
	}
	if moved {
		p.forgetSandbox()
	}
	return moved
}

// forgetSandbox is for news of another sandbox.
func (p *tracked) forgetSandbox() {
	p.Evidence.Outdate()
	p.Trouble.SandboxNotLost()
}

func (p *tracked) observeAnnotation(in *Pod) {
	before := p.Claim.Annotated()
	p.Claim.Observe(in.Annotated, in.Version)
	if now := p.Claim.Annotated(); p.writeCall != nil && now != before {
		p.writeCall.undone = now != (p.writeCall.op == OpAnnotate)
	}
}

func (c *Core) rename(p *tracked, name podName) {
	c.releaseName(p)
	p.name = name
	if name.name != "" {
		c.names[name] = p
	}
}

func (c *Core) releaseName(p *tracked) {
	if c.names[p.name] == p {
		delete(c.names, p.name)
	}
}

// Delete is [Machine.Delete].
func (c *Core) Delete(now time.Time, uid string) {
	if p := c.pods[uid]; p != nil && !p.Presence.Deleted() {
		c.open(now)
		c.delete(p)
		c.recordEvent(tape.Delete, uid)
	}
}

func (c *Core) delete(p *tracked) {
	c.releaseName(p)
	wasAbsent := p.Absent()
	p.Presence.Delete()
	if !wasAbsent {
		c.redirect(p)
	}
	c.schedule(p)
}

// Synced is [Machine.Synced].
func (c *Core) Synced(now time.Time) {
	if c.synced {
		return
	}
	c.open(now)
	c.synced = true
	c.listing.dueAt = c.now
	c.recordEvent(tape.Synced, "")
}

// Retry is [Machine.Retry].
func (c *Core) Retry(now time.Time, uid string) bool {
	p := c.pods[uid]
	if p == nil {
		return false
	}
	c.open(now)
	p.Timing.ForgetFailures()
	p.Plan.ForgetLooks()
	if (p.state != Unmanaged || c.observing) && !p.makesBackendCalls() {
		p.Timing.SetDue(c.now)
	}
	c.schedule(p)
	c.recordEvent(tape.Retry, uid)
	return true
}

// makesBackendCalls reports whether an attempt or a check is under way.
func (p *tracked) makesBackendCalls() bool { return p.Attempt.Step().Stage != podstate.NoStage }

// Uninstall is the first half of [Machine.Uninstall]: from now on every pod is
// unwanted. [Core.Uninstalled] tells when nothing is left. A Core that only observes ignores it.
func (c *Core) Uninstall(now time.Time) {
	if c.uninstalling || c.observing {
		return
	}
	c.open(now)
	c.uninstalling = true
	for _, p := range c.sortedPods() {
		p.suspect()
		p.Desire.Uninstall()
		c.redirect(p)
		c.schedule(p)
	}
	c.recordEvent(tape.Uninstall, "")
}

// suspect has an uninstall look into a pod's sandbox whatever is known of it: a
// daemon's earlier code may have attached programs and left no marker.
func (p *tracked) suspect() {
	if !p.Absent() && p.Located() {
		p.Evidence.Suspect()
	}
}

// Uninstalled reports whether [Core.Uninstall] has finished. It cannot before
// [Core.Synced].
func (c *Core) Uninstalled() bool {
	return c.uninstalling && c.listing.done && c.census.managed == 0
}

// redirect restarts a pod whose goal has changed.
func (c *Core) redirect(p *tracked) {
	p.Trouble.End()
	p.Claim.ForgetDoubts()
	p.Evidence.EndExposure()
	if p.limiter != nil {
		p.limiter.EndFailures() // it has not recovered from them, but they no longer matter
	}
	if !p.Wanted() {
		c.refuseEnrolls(p)
	}
	c.restart(p, c.purpose(p))
}

// purpose returns the reason that stands for a pod's goal.
func (c *Core) purpose(p *tracked) reason {
	switch goal := p.Goal(); {
	case goal == podstate.GoalEnroll:
		return reasonWanted
	case p.Presence.Orphan():
		return reasonOrphan
	case goal == podstate.GoalForget:
		return reasonDeleted
	case goal == podstate.GoalFinish:
		return reasonFinished
	case c.uninstalling:
		return reasonUninstall
	}
	return reasonUnwanted
}

// restart abandons whatever a pod is doing, forgets its failures, and makes an
// attempt due now. Nothing but changed intent may lead here.
func (c *Core) restart(p *tracked, why reason) {
	p.Attempt.End()
	p.Timing.Restart(c.now)
	switch {
	case !p.Wanted():
		p.Attempt.SetLane(sched.Backlog)
	case p.Leads.Waiting():
		p.Attempt.SetLane(sched.Added)
	default:
		p.Attempt.SetLane(p.firstLane())
	}
	if c.observing {
		return
	}
	if permits(p, restarted) {
		c.run(restarted, firing{pod: p, why: why})
	}
	if p.state == Unmanaged {
		p.Timing.ClearDue() // settling shows whether there is anything to remove
	}
}
