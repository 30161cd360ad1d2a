package replay

import (
	"encoding/binary"
	"net/netip"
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
	if s.Sandbox {
		p.makeSandbox(pod)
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

func (p *player) makeSandbox(pod *pod) {
	p.sandboxes++
	pod.sandboxes++
	var v4 [4]byte
	binary.BigEndian.PutUint32(v4[:], 10<<24|(p.sandboxes%(1<<24-2)+1))
	v6 := [16]byte{0xfd}
	binary.BigEndian.PutUint32(v6[12:], pod.number)
	pod.ips = []netip.Addr{netip.AddrFrom4(v4), netip.AddrFrom16(v6)}
	var err error
	pod.path, err = p.world.CreateSandbox(pod.uid, pod.ips, pod.interfaces)
	p.must(err)
	p.look(pod)
}

// showSandbox puts the sandbox into the pod's API object.
func (pod *pod) showSandbox() { pod.object.IPs, pod.object.NetnsPath = pod.ips, pod.path }

func (p *player) kill(_ *Step, pod *pod) {
	if pod.truth.Running {
		p.must(p.world.DestroySandbox(pod.uid))
	}
	p.look(pod)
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

func (p *player) finish(s *Step, pod *pod) {
	if pod.live() {
		p.kill(s, pod)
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
		p.kill(s, pod)
	}
}

func (p *player) newSandbox(s *Step, pod *pod) {
	if !pod.live() {
		return
	}
	p.makeSandbox(pod)
	switch {
	case !s.Silent:
		p.report(s, pod)
	case pod.object.IPs == nil:
		pod.showSandbox() // for the next event to carry
	}
}

func (p *player) report(_ *Step, pod *pod) {
	if pod.live() && pod.truth.Running {
		pod.showSandbox()
		p.publish(pod)
	}
}

func (p *player) cniAdd(_ *Step, pod *pod) {
	if !pod.live() {
		return
	}
	p.makeSandbox(pod)
	if o := pod.object; o.Intent != fsm.Unwanted && !p.uninstalling {
		p.post(messageEnroll, pod, fsm.Pod{UID: o.UID, Namespace: o.Namespace, Name: o.Name, IPs: pod.ips, NetnsPath: pod.path})
	}
}

func (p *player) addInterface(_ *Step, pod *pod) {
	if pod.truth.Running && pod.interfaces < maxInterfaces {
		pod.interfaces++
		p.must(p.world.AddInterface(pod.uid))
		p.look(pod)
	}
}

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
