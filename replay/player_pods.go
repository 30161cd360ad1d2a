package replay

import (
	"strconv"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
)

func (p *player) create(s *Step) {
	if s.Count < 0 {
		p.createPod(s, s.Pod)
	}
	for i := 0; i < s.Count && !p.ended(); i++ {
		p.createPod(s, s.Pod+"-"+strconv.Itoa(i))
		p.must(p.ctx.Err())
	}
}

func (p *player) createPod(s *Step, name string) {
	if before := p.byName[name]; before != nil {
		p.delete(&Step{}, before)
	}
	pod := p.addPod(name)
	pod.interfaces, pod.object.Annotated, pod.object.Intent = s.Interfaces, s.Annotated, fsm.Unwanted
	if s.Enroll {
		pod.object.Intent = fsm.Wanted
	}
	if s.Static {
		pod.object.MirrorUID = p.nextMirrorUID()
	}
	if s.Sandbox {
		p.makeSandbox(s, pod)
		pod.showSandbox()
	} else {
		p.look(pod)
	}
	p.publish(pod)
}

// look asks the world about a pod.
func (p *player) look(pod *pod) {
	truth, err := p.world.Truth(pod.uid)
	p.must(err)
	switch {
	case truth.Clean == pod.truth.Clean:
	case truth.Clean:
		delete(p.unclean, pod)
	default:
		p.unclean[pod] = true
	}
	pod.truth = truth
	p.lookAtSandboxes(pod)
	p.checker.worldChanged(pod)
	p.tellFacts(pod)
}

func (p *player) tellFacts(pod *pod) {
	enforced, annotated := enforces(&pod.truth), pod.object.Annotated && !pod.deleted
	if enforced != pod.enforced || annotated != pod.annotated {
		pod.enforced, pod.annotated = enforced, annotated
		p.emit(pod, Event{Kind: EventFacts, Enforced: enforced, Annotated: annotated})
	}
}

// enforces reports whether every part is in place, with the current programs.
func enforces(t *backend.Truth) bool {
	return t.Interfaces > 0 && inPlace(t, backend.Control) && inPlace(t, backend.XDP) && inPlace(t, backend.TC)
}

func inPlace(t *backend.Truth, part backend.Part) bool {
	hook := &t.XDP
	switch part {
	case backend.Control:
		return t.Running && t.Control
	case backend.TC:
		hook = &t.TC
	case backend.XDP:
	}
	return t.Running && t.Interfaces > 0 && (hook.Unused || hook.Current == t.Interfaces)
}

func (p *player) intend(pod *pod, intent fsm.Intent) {
	if !pod.deleted {
		pod.object.Intent = intent
		p.publish(pod)
	}
}

func (p *player) touch(s *Step, pod *pod) {
	if pod.deleted {
		return
	}
	if s.IPs && !s.Stale || !p.watching() {
		p.publish(pod)
		return
	}
	object := pod.object
	if !s.IPs {
		object.IPs, object.NetnsPath = nil, ""
	}
	if s.Stale && pod.previous.Version != 0 {
		object.Annotated, object.Version = pod.previous.Annotated, pod.previous.Version
	}
	p.post(messageUpdate, pod, object)
}

func (p *player) terminate(_ *Step, pod *pod) {
	if !pod.deleted {
		pod.object.Terminating = true
		p.publish(pod)
	}
}

func (p *player) finish(s *Step, pod *pod) {
	if pod.deleted {
		return
	}
	if !s.Force {
		p.killAll(pod)
	}
	if !pod.object.Finished {
		pod.object.Finished = true
		p.publish(pod)
	}
}

func (p *player) delete(s *Step, pod *pod) {
	if !pod.deleted {
		pod.deleted = true
		p.publish(pod)
		p.tellFacts(pod)
	}
	if !s.Force {
		p.killAll(pod)
	}
}

// mirror gives a static pod that runs a new API object, which has nothing that
// was written to the old one.
func (p *player) mirror(_ *Step, pod *pod) {
	if !pod.static() || !pod.truth.Running {
		return
	}
	pod.deleted, pod.ready, pod.previous = false, false, fsm.Pod{}
	pod.object.MirrorUID, pod.object.Annotated, pod.object.Terminating = p.nextMirrorUID(), false, false
	p.publish(pod)
	p.tellFacts(pod)
}

func (p *player) nextMirrorUID() string { return "mirror-" + strconv.FormatUint(p.version+1, 10) }

func (p *player) claim(_ *Step, pod *pod) { p.setAnnotation(pod, true) }

func (p *player) retry(_ *Step, pod *pod) { p.post(messageRetry, pod, pod.object) }

func (p *player) tamper(s *Step, pod *pod) {
	switch {
	case s.What == "annotation":
		p.setAnnotation(pod, false)
	case !pod.truth.Running:
	case s.What == "control" && pod.truth.ControlOpaque:
		// No daemon could notice, so no guarantee covers it.
	default:
		p.must(p.world.Tamper(pod.uid, partNamed(s.What)))
		p.look(pod)
	}
}

func (p *player) foreign(s *Step, pod *pod) {
	if pod.truth.Running {
		p.must(p.world.SetForeign(pod.uid, partNamed(s.What), !s.Remove))
		p.look(pod)
	}
}

func (p *player) watch(s *Step) { p.paused = s.What == "paused" }
