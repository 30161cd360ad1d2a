package oracle

import (
	"cmp"

	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/replay/internal/cluster"
)

// ToldUpdate comes before the daemon's Update. Shown is the sandbox that the
// object's IPs name, or nil if it has none.
func (o *Oracle) ToldUpdate(of *cluster.Pod, update *fsm.Pod, shown *cluster.Sandbox) {
	p := o.told(of)
	firstUpdate := !p.object.reported
	if !p.object.exists() {
		o.deletePredecessor(p)
	}
	p.object.updated(update.Terminating)
	newMirror := p.object.mirrorUID != update.MirrorUID
	p.setMirror(update.MirrorUID)
	p.annotation.learn(update.Annotated && !o.config.NoAnnotation, update.Version)

	newSandbox := false
	switch {
	case update.Finished:
		p.location.finish()
	case p.location.differsFrom(shown):
		p.location.moveTo(shown, firstUpdate)
		newSandbox = !sameLocation(shown, p.location.added)
		if !newSandbox && p.notesOn(shown) == nil {
			p.evidence.news = true // the ADD's sandbox is gone, and the API may mean another
		}
	}

	p.intent.update(update, o.uninstalling)
	o.setAim(p, p.intent.lastLive)
	newPlan := update.Intent == fsm.Wanted && p.intent.wanted() && o.givePlan(p, update.Plan)
	switch {
	case newSandbox && p.intent.wanted():
		o.toldOfNewSandbox(p)
	case newPlan, newMirror && !p.intent.untold():
		o.startAfresh(p)
	}
}

// ToldDelete comes before the daemon's Delete.
func (o *Oracle) ToldDelete(of *cluster.Pod) {
	p := o.pod(of)
	o.forgetIfDropped(p)
	if !p.unheardOf() {
		o.objectGone(p)
	}
}

// ToldAdd comes before the daemon's Enroll for a sandbox.
func (o *Oracle) ToldAdd(of *cluster.Pod, request *fsm.Pod, named *cluster.Sandbox) {
	p := o.told(of)
	if !p.object.exists() {
		p.object.reported = false
		p.object.runtimeOnly = request.RuntimeOnly
		p.setMirror(cmp.Or(request.MirrorUID, p.object.mirrorUID))
	}
	p.location.add(named)
	p.intent.add()
	o.setAim(p, aimWanted)
	o.givePlan(p, request.Plan)
	p.adds = append(p.adds, named)
	if s := p.notesOn(named); s != nil {
		s.added = true
		s.finding = findingNone
	}
	o.toldOfNewSandbox(p)
}

// ToldRetry comes before the daemon's Retry.
func (o *Oracle) ToldRetry(of *cluster.Pod) {
	p := o.told(of)
	p.backoff.endWait()
	p.claim.allowWithdrawal()
	if o.status(p).State == fsm.Failed {
		p.nextCall.by = o.now
	}
}

// ToldSynced comes before the daemon's Synced.
func (o *Oracle) ToldSynced() { o.listing.sync(o.now) }

// ToldUninstall comes before the daemon's Uninstall.
func (o *Oracle) ToldUninstall() {
	if o.uninstalling {
		return
	}
	o.uninstalling = true
	for _, present := range o.config.Cluster.Present() {
		p := o.pod(present)
		p.unguard()
		if p.unheardOf() {
			continue
		}
		// The update of a finished pod never leaves its intent unknown.
		runsAgain := p.intent.finished() && p.intent.halted()
		p.intent.uninstall()
		if p.intent.untold() || p.intent.wanted() || runsAgain {
			o.setAim(p, aimUnwanted)
		}
		p.warnings.startOver()
		o.startAfresh(p)
	}
}

// Reported reports whether an update has shown the pod to the running daemon.
func (o *Oracle) Reported(of *cluster.Pod) bool { return o.pod(of).object.reported }

// told returns the pod that an event is about.
func (o *Oracle) told(of *cluster.Pod) *pod {
	p := o.pod(of)
	o.forgetIfDropped(p)
	o.touch(p)
	return p
}

// deletePredecessor follows from a pod's taking over a name.
func (o *Oracle) deletePredecessor(p *pod) {
	oldest := o.oldestReported[p.Name]
	if oldest == 0 || p.Number < oldest {
		oldest = p.Number
		o.oldestReported[p.Name] = oldest
	}
	for before := p.Predecessor; before != nil && before.Number >= oldest; before = before.Predecessor {
		if o.Reported(before) {
			o.objectGone(o.pod(before))
			return
		}
	}
}

func (o *Oracle) objectGone(p *pod) {
	o.setAim(p, aimDeleted)
	p.object.gone = true
}

// setMirror forgets the annotation of a static pod that has another API object now.
func (p *pod) setMirror(uid string) {
	if p.object.mirrorUID != uid {
		p.object.mirrorUID = uid
		p.annotation = annotation{}
	}
}

// setAim takes note of what the daemon must now do with a pod.
func (o *Oracle) setAim(p *pod, aim aim) {
	o.touch(p)
	changed := p.intent.aim != aim
	p.intent.set(aim)
	if aim == aimUnwanted {
		p.unguard()
	}
	if !changed {
		return
	}
	p.claim.intentChanged()
	p.warnings.startOver()
	p.evidence.lostSince = never
	for _, s := range p.living {
		s.added = false
	}
	o.startAfresh(p)
	if aim == aimWanted && !p.location.known() {
		p.claim.cannotInspect(o.now)
		if p.calls.idle() && !p.intent.paused {
			p.claim.withdrawAfter(o.now, o.waits.fastTime)
		}
	}
}

func (o *Oracle) toldOfNewSandbox(p *pod) {
	o.startAfresh(p)
	p.claim.cancelWithdrawal()
	p.evidence.newSandbox()
	p.evidence.news = !p.location.single() || p.location.announced
	p.evidence.lostSince = never
}

// startAfresh ends a pod's wait and its attempt, because its intent has changed.
func (o *Oracle) startAfresh(p *pod) {
	o.touch(p)
	p.backoff.reset()
	p.checks.dueBy = never
	if write := p.calls.api; write != nil && write.withdrawal && !write.timedOut {
		p.claim.allowWithdrawal() // its result will be dropped, so it is still owed
	}
	p.calls.overtake()
	p.changes = changes{}
	for _, s := range p.living {
		s.proven = false
	}
	p.nextCall.cancel()
	p.turn.rejoin(workOther, o.now)
	if !p.intent.wanted() {
		return
	}
	p.turn.rejoin(workFirst, o.now)
	if p.location.known() {
		p.nextCall.owe(o.now, Isolation)
	}
}
