package replay

import (
	"slices"
	"strconv"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/replay/internal/cluster"
)

// pod is a pod of the cluster, with what the player keeps about it.
type pod struct {
	*cluster.Pod
	log        podLog
	interfaces int    // that its next sandbox gets
	answer     string // to its last ADD
	counts     counts
	cached     cached
}

// pod returns the player's record of a pod of the cluster, or nil for nil.
func (p *player) pod(of *cluster.Pod) *pod {
	if of == nil {
		return nil
	}
	return p.pods[of.Number-1]
}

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
	if before := p.cluster.ByName(name); before != nil {
		p.delete(&Step{}, p.pod(before))
	}
	spec := cluster.Spec{Intent: fsm.Unwanted, Plan: planNamed(s.Plan), Details: p.detailsOfNew(s, name), Annotated: s.Annotated, Static: s.Static, Unlisted: s.Unlisted}
	if s.Enroll {
		spec.Intent = fsm.Wanted
	}
	added := p.cluster.Add(name, spec)
	pod := &pod{Pod: added, log: podLog{name: name, uid: added.UID}, interfaces: s.Interfaces}
	p.pods = append(p.pods, pod)
	if s.Sandbox {
		p.makeSandbox(s, pod)
		if held := p.holdAtGate(pod, true); !held {
			p.cluster.ShowSandbox(added)
		}
	} else {
		p.look(pod)
	}
	p.cluster.Publish(added)
}

// look asks the world about a pod.
func (p *player) look(pod *pod) {
	truth, err := p.world.Truth(pod.UID)
	p.must(err)
	var before []*cluster.Sandbox
	if p.rigs != nil {
		before = slices.Clone(pod.Living)
	}
	p.cluster.Observe(pod.Pod, truth, func(cookie uint64) backend.Truth {
		lingering, err := p.runtime.TruthAside(pod.UID, cookie)
		p.must(err)
		return lingering
	})
	if p.rigs != nil {
		p.lookAtSteps(pod, before)
	}
	p.oracle.Looked(pod.Pod)
	p.tellFacts(pod)
}

// tellFacts emits a pod's facts, if they have changed.
func (p *player) tellFacts(pod *pod) {
	now := podFacts{enforced: p.plans.Enforces(pod.Object.Plan, &pod.Truth), annotated: pod.Annotated()}
	if now != pod.log.facts {
		pod.log.facts = now
		p.emit(pod, now.event())
	}
}

func (p *player) enroll(_ *Step, pod *pod)    { p.cluster.SetIntent(pod.Pod, fsm.Wanted) }
func (p *player) unenroll(_ *Step, pod *pod)  { p.cluster.SetIntent(pod.Pod, fsm.Unwanted) }
func (p *player) unknown(_ *Step, pod *pod)   { p.cluster.SetIntent(pod.Pod, fsm.Unknown) }
func (p *player) terminate(_ *Step, pod *pod) { p.cluster.Terminate(pod.Pod) }

func (p *player) touch(s *Step, pod *pod) {
	if pod.Deleted {
		return
	}
	if s.IPs && !s.Stale || !p.watching() {
		p.cluster.Publish(pod.Pod)
		return
	}
	object := pod.Object
	if s.Stale {
		object = pod.StaleObject()
	}
	if !s.IPs {
		object.IPs = nil
		object.NetnsPath = ""
	}
	p.postUpdate(pod.Pod, object)
}

func (p *player) finish(s *Step, pod *pod) {
	if pod.Deleted {
		return
	}
	if !s.Force {
		p.killAll(pod)
	}
	p.cluster.Finish(pod.Pod)
}

func (p *player) delete(s *Step, pod *pod) {
	p.cluster.Delete(pod.Pod)
	p.tellFacts(pod)
	if !s.Force {
		p.killAll(pod)
		p.postRelease(pod)
	}
}

func (p *player) mirror(_ *Step, pod *pod) {
	if pod.Static() && pod.Truth.Running {
		p.cluster.ReplaceMirror(pod.Pod)
		p.oracle.MirrorReplaced(pod.Pod)
		p.tellFacts(pod)
	}
}

func (p *player) setAnnotation(pod *pod, annotated bool) {
	p.cluster.SetAnnotation(pod.Pod, annotated)
	p.tellFacts(pod)
}

func (p *player) claim(_ *Step, pod *pod) { p.setAnnotation(pod, true) }

func (p *player) retry(_ *Step, pod *pod) {
	p.post(message{kind: messageRetry, pod: pod.Pod, object: pod.Object})
}

func (p *player) hint(_ *Step, pod *pod) {
	p.post(message{kind: messageHint, pod: pod.Pod, object: pod.Object})
}

func (p *player) tamper(s *Step, pod *pod) {
	switch {
	case s.What == "annotation":
		p.setAnnotation(pod, false)
	case !pod.Truth.Running:
	case isStep(s.What):
		p.tamperWithStep(s.What, pod)
	case s.What == "control" && pod.Truth.ControlOpaque:
		// No daemon could notice, so no guarantee covers it.
	default:
		p.oracle.Disturbed(pod.Pod)
		p.must(p.world.Tamper(pod.UID, partNamed(s.What)))
		p.look(pod)
	}
}

func (p *player) foreign(s *Step, pod *pod) {
	if pod.Truth.Running {
		p.oracle.Disturbed(pod.Pod)
		p.must(p.world.SetForeign(pod.UID, partNamed(s.What), !s.Remove))
		p.look(pod)
	}
}

// partNamed takes the name of a built-in part.
func partNamed(name string) backend.Part {
	part, _ := backend.BuiltIn(name)
	return part
}
