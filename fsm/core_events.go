package fsm

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/podenroll/podenroll/fsm/internal/sched"
)

// Update is [Machine.Update].
func (c *Core) Update(now time.Time, pod Pod) error {
	p, news, err := c.sift(&pod)
	if news {
		c.update(now, p, &pod)
	}
	return err
}

// sift reports whether an event changes more than a pod's version. Most do not,
// and are done with here, without a look at the clock. The pod is nil if it is
// not tracked yet.
func (c *Core) sift(in *Pod) (p *tracked, news bool, err error) {
	if err := in.validate(); err != nil {
		return nil, false, err
	}
	if in.Finished || c.uninstalling {
		in.Intent = Unwanted
	}
	p = c.pods[in.UID]
	if !p.named(in) {
		// A late event about a pod whose name has gone to another is no news.
		holder := c.names[podName{in.Namespace, in.Name}]
		return p, holder == nil || !holder.knowsLater(in.Version), nil
	}
	if p.MirrorUID != in.MirrorUID || p.Terminating != in.Terminating || p.intentDiffers(in) || p.locationDiffers(in) || p.Annotated != in.Annotated && !p.knowsLater(in.Version) {
		return p, true, nil
	}
	p.Version = max(p.Version, in.Version)
	return p, false, nil
}

// named reports whether an earlier Update has given the pod the event's name.
func (p *tracked) named(in *Pod) bool {
	return p != nil && p.reported && !p.deleted && p.Name == in.Name && p.Namespace == in.Namespace
}

func (c *Core) update(now time.Time, p *tracked, in *Pod) {
	c.open(now)
	named := p.named(in)
	if !named {
		if predecessor := c.names[podName{in.Namespace, in.Name}]; predecessor != nil {
			c.delete(predecessor)
		}
		if p == nil {
			p = c.track(in.UID)
		}
	}
	c.recordVersion(p)
	before, watched := p.goal(), p.reported
	if !named {
		c.name(p, in)
	}
	remirrored := p.MirrorUID != in.MirrorUID
	p.changeMirror(in.MirrorUID)
	p.Terminating = in.Terminating
	p.intend(in)
	if p.Finished {
		c.refuseEnrolls(p)
	}
	moved := p.locate(in, watched)
	if c.uninstalling && (!named || moved) {
		p.suspectAll()
	}
	annotated := p.Annotated
	p.observe(in.Annotated, in.Version)
	if f := p.calls[laneAPI]; f != nil && p.Annotated != annotated {
		f.undone = p.Annotated != (f.op == OpAnnotate)
	}
	switch {
	case p.goal() != before:
		c.redirect(p)
	case moved && p.wanted():
		c.restart(p, reasonNewSandbox)
	case remirrored && p.goal() != goalNone:
		c.restart(p, reasonNewMirror)
	}
	c.schedule(p)
	c.recordPod(inputUpdate, in)
}

func (c *Core) name(p *tracked, in *Pod) {
	c.unname(p)
	p.Namespace, p.Name = in.Namespace, in.Name
	p.reported, p.deleted, p.orphan = true, false, false
	if p.Name != "" {
		c.names[podName{p.Namespace, p.Name}] = p
	}
}

func (c *Core) unname(p *tracked) {
	if name := (podName{p.Namespace, p.Name}); c.names[name] == p {
		delete(c.names, name)
	}
}

// Delete is [Machine.Delete].
func (c *Core) Delete(now time.Time, uid string) {
	if p := c.pods[uid]; p != nil && !p.deleted {
		c.open(now)
		c.delete(p)
		c.recordEvent(inputDelete, uid)
	}
}

func (c *Core) delete(p *tracked) {
	c.unname(p)
	absent := p.absent()
	p.deleted = true
	if !absent {
		c.redirect(p)
	}
	c.schedule(p)
}

// Synced is [Machine.Synced].
func (c *Core) Synced(now time.Time) {
	if !c.synced {
		c.open(now)
		c.synced, c.listing.dueAt = true, c.now
		c.recordEvent(inputSynced, "")
	}
}

// Retry is [Machine.Retry].
func (c *Core) Retry(now time.Time, uid string) bool {
	p := c.pods[uid]
	if p == nil {
		return false
	}
	c.open(now)
	p.failures = 0
	if p.state != Unmanaged && (p.step == stepIdle || p.step == stepWrite) {
		p.dueAt = c.now
	}
	c.schedule(p)
	c.recordEvent(inputRetry, uid)
	return true
}

// Uninstall is the first half of [Machine.Uninstall]: from now on every pod is
// unwanted. [Core.Uninstalled] tells when nothing is left.
func (c *Core) Uninstall(now time.Time) {
	if c.uninstalling {
		return
	}
	c.open(now)
	c.uninstalling = true
	for _, p := range c.sortedPods() {
		p.suspectAll()
		p.Intent, p.paused, p.enrolled = Unwanted, false, false
		c.redirect(p)
		c.schedule(p)
	}
	c.recordEvent(inputUninstall, "")
}

// suspectAll has an uninstall look into a pod's sandbox whatever is known of it:
// a daemon's earlier code may have attached programs and left no marker.
func (p *tracked) suspectAll() { p.suspected = p.suspected || !p.absent() && p.located() }

// Uninstalled reports whether [Core.Uninstall] has finished. It cannot before
// [Core.Synced].
func (c *Core) Uninstalled() bool {
	return c.uninstalling && c.listing.done && c.managed == 0
}

// sortedPods returns the pods in the order in which they became known.
func (c *Core) sortedPods() []*tracked {
	return slices.SortedFunc(maps.Values(c.pods), func(a, b *tracked) int { return cmp.Compare(a.timer.Rank, b.timer.Rank) })
}

// redirect restarts a pod whose goal has changed.
func (c *Core) redirect(p *tracked) {
	p.failure, p.withdrawFail = nil, nil
	p.blindSince, p.withdrawAt, p.failingSince, p.exposedSince = time.Time{}, time.Time{}, time.Time{}, time.Time{}
	p.lostSince = time.Time{}
	if p.quiet != nil {
		p.quiet.forgetFailures() // they have not ended, but no longer matter
	}
	if !p.wanted() {
		c.refuseEnrolls(p)
	}
	c.restart(p, c.purpose(p))
}

// refuseEnrolls answers those who wait for a pod that is no longer wanted.
func (c *Core) refuseEnrolls(p *tracked) {
	for _, at := range p.leads.EndWaits() {
		c.answer(p, at, fmt.Errorf("%w (%s)", ErrNotWanted, reasonTexts[c.purpose(p)]))
	}
}

// purpose returns the reason that stands for a pod's goal.
func (c *Core) purpose(p *tracked) reason {
	switch goal := p.goal(); {
	case goal == goalEnroll:
		return reasonWanted
	case p.orphan:
		return reasonOrphan
	case goal == goalForget:
		return reasonDeleted
	case goal == goalFinish:
		return reasonFinished
	case c.uninstalling:
		return reasonUninstall
	}
	return reasonUnwanted
}

// restart abandons whatever a pod is doing, forgets its failures, and makes an
// attempt due now. Nothing but changed intent may lead here.
func (c *Core) restart(p *tracked, why reason) {
	p.step, p.failures, p.dueAt, p.steadySince = stepIdle, 0, c.now, time.Time{}
	if !p.wanted() {
		p.priority = sched.Backlog
		switch p.state {
		case Unmanaged:
			p.dueAt = time.Time{} // follow sees whether there is anything to remove
		case Detaching:
		default:
			c.fire(p, unwant, why)
		}
		return
	}
	p.priority = p.firstLane()
	if p.leads.Waiting() {
		p.priority = sched.Added
	}
	switch p.state {
	case Unmanaged, Detaching, Detached:
		c.fire(p, want, why)
	case Attached, Annotated:
		c.fire(p, drift, why)
	case Failed:
		c.fire(p, retryDue, why)
	case Pending, Attaching:
	}
}
