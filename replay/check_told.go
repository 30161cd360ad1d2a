package replay

import (
	"slices"

	"github.com/podenroll/podenroll/fsm"
)

// This file keeps track of what the daemon has been told.

// told takes note of an event that is about to reach the daemon.
func (c *checker) told(m *message) {
	if m.pod != nil {
		c.forgetIfDropped(m.pod)
	}
	switch m.kind {
	case messageUpdate:
		c.toldUpdate(m.pod, &m.object, m.sandbox)
	case messageDelete:
		if m.pod.watch.aim != aimUntold || m.pod.watch.reported {
			c.aimAt(m.pod, aimDeleted)
			m.pod.watch.unnamed = true
		}
	case messageEnroll:
		c.toldAdd(m.pod, &m.object, m.sandbox)
	case messageRetry:
		w := c.watch(m.pod)
		w.failures, w.notBefore, w.withdrawn = 0, 0, false
		if c.p.status(m.pod).State == fsm.Failed {
			w.callBy = c.p.now
		}
	case messageSynced:
		if !c.synced {
			c.synced, c.listBy = true, c.p.now
		}
	case messageUninstall:
		c.toldUninstall()
	}
}

func (c *checker) toldAdd(pod *pod, o *fsm.Pod, named *sandbox) {
	w := c.watch(pod)
	if w.unnamed || !w.reported {
		w.reported = false
		c.changeMirror(pod, o.MirrorUID)
	}
	w.added, w.everAdded, w.enrolled, w.paused = named, true, true, false
	c.aimAt(pod, aimWanted)
	w.adds = append(w.adds, named)
	named.watch.added = true
	named.watch.finding = findingNone
	c.moved(pod)
}

func (c *checker) toldUpdate(pod *pod, o *fsm.Pod, shown *sandbox) {
	w := c.watch(pod)
	watched := w.reported
	if !w.reported || w.unnamed {
		w.reported, w.unnamed = true, false
		for before := pod.predecessor; before != nil; before = before.predecessor {
			if before.watch.reported {
				c.aimAt(before, aimDeleted)
				before.watch.unnamed = true
				break
			}
		}
	}
	remirrored := c.changeMirror(pod, o.MirrorUID)
	w.learn(o.Annotated, o.Version)
	w.terminating = o.Terminating
	before := w.shown
	moved := w.locate(o, shown)
	if w.shown != before {
		w.announced = watched && w.shown != nil
	}
	c.takeIntent(pod, o)
	switch {
	case moved && w.aim == aimWanted:
		c.moved(pod)
	case remirrored && w.aim != aimUntold:
		c.excuse(pod)
	}
}

// locate takes the sandbox that an update shows, if any. It reports whether that
// is news: a change, to another sandbox than the last ADD's.
func (w *podWatch) locate(o *fsm.Pod, shown *sandbox) bool {
	if o.Finished {
		w.shown, w.added, w.everAdded = nil, nil, false
		return false
	}
	if shown == nil || sameLocation(shown, w.shown) {
		return false
	}
	if sameLocation(w.shown, w.added) {
		w.added = nil
	}
	w.shown = shown
	w.moves++
	return !sameLocation(shown, w.added)
}

func sameLocation(a, b *sandbox) bool {
	return a != nil && b != nil && a.path == b.path && slices.Equal(a.ips, b.ips)
}

func (c *checker) takeIntent(pod *pod, o *fsm.Pod) {
	w, intent := &pod.watch, o.Intent
	if o.Finished || c.uninstalling {
		intent = fsm.Unwanted
	}
	w.paused = intent == fsm.Unknown && !w.enrolled
	switch {
	case o.Finished:
		w.lastIntent = aimFinished
	case intent == fsm.Wanted, intent == fsm.Unknown && w.enrolled:
		w.lastIntent = aimWanted
	case intent == fsm.Unwanted:
		w.lastIntent = aimUnwanted
	}
	w.enrolled = w.enrolled && intent == fsm.Unknown
	c.aimAt(pod, w.lastIntent)
}

// changeMirror reports whether a static pod has another API object now.
func (c *checker) changeMirror(pod *pod, uid string) bool {
	w := &pod.watch
	if w.mirror == uid {
		return false
	}
	w.mirror = uid
	w.version, w.annotated, w.doubt, w.maybeSet = 0, false, false, false
	return true
}

func (w *podWatch) learn(annotated bool, version uint64) {
	if version >= w.version {
		w.annotated, w.version = annotated, version
	}
}

func (c *checker) toldUninstall() {
	if c.uninstalling {
		return
	}
	c.uninstalling = true
	for _, pod := range c.p.present {
		w := &pod.watch
		if w.aim == aimUntold && !w.reported {
			continue
		}
		w.paused, w.enrolled = false, false
		if w.aim <= aimWanted {
			c.aimAt(pod, aimUnwanted)
		}
		w.noticed, w.warnedSinceIntent = w.noticed[:0], false
		c.excuse(pod)
	}
}

func (c *checker) aimAt(pod *pod, aim aim) {
	w := c.watch(pod)
	if aim != aimDeleted {
		w.lastIntent = aim
	}
	if w.aim == aim {
		return
	}
	suspect := w.suspect
	w.clearClaim()
	w.aim, w.suspect = aim, suspect
	w.noticed, w.warnedSinceIntent, w.lostSince = w.noticed[:0], false, never
	for _, s := range pod.living {
		s.watch.added = false
	}
	c.excuse(pod)
	if aim == aimWanted && !w.located() {
		w.blindFirst = c.p.now
		if pod.flights == [2]*flight{} && !w.paused {
			w.blindSince, w.withdrawBy = c.p.now, c.p.now+c.fastTime
		}
	}
}

func (c *checker) moved(pod *pod) {
	c.excuse(pod)
	w := &pod.watch
	w.blindSince, w.withdrawBy, w.lostSince, w.lostInspected = never, never, never, false
	w.inspected = false
}

// excuse ends a pod's wait, because its intent has changed.
func (c *checker) excuse(pod *pod) {
	w := c.watch(pod)
	w.failures, w.exact, w.excused, w.notBefore, w.callBy, w.convergedAt = 0, true, true, 0, never, never
	w.checkBy, w.overdue, w.work = never, false, workOther
	if w.aim == aimWanted {
		w.work, w.workSince = workFirst, c.p.now
	}
	if w.aim == aimWanted && w.located() {
		w.callBy, w.callFor = c.p.now, "isolation"
	}
	overtake(pod)
}

func overtake(pod *pod) {
	for _, f := range pod.flights {
		if f != nil {
			f.watch.stale = true
		}
	}
}
