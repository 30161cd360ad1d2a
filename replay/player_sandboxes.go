package replay

import (
	"slices"

	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/replay/internal/cluster"
)

// maxLingering is how many sandboxes of one pod linger before the oldest goes.
const maxLingering = 8

// makeSandbox gives the pod a new sandbox, as the step's linger and address say.
func (p *player) makeSandbox(s *Step, pod *pod) {
	choice := cluster.AddressChoice(s.What)
	if s.Linger && choice == cluster.AddressDefault {
		choice = cluster.AddressNew
	}
	if choice != cluster.AddressDefault && p.runtime == nil {
		p.warnOnce("this World has no sandboxes that linger and no addresses to choose, so the step does without")
		choice = cluster.AddressDefault
	}
	if !s.Linger || p.runtime == nil {
		p.kill(&Step{}, pod)
		p.postRelease(pod)
	}
	if choice != cluster.AddressDefault {
		p.setAside(pod)
	}

	made := p.cluster.AddSandbox(pod.Pod, choice)
	path, err := p.world.CreateSandbox(pod.UID, made.IPs, pod.interfaces)
	p.must(err)
	made.Path = path
	if p.runtime != nil && err == nil {
		p.identify(pod, made)
		p.must(p.runtime.StartProcess(pod.UID))
	}
	p.look(pod)
}

// setAside lets the pod's sandbox, if it has one, linger. The next gets a new path.
func (p *player) setAside(pod *pod) {
	cookie, err := p.runtime.SetAside(pod.UID)
	p.must(err)
	p.cluster.SetAside(pod.Pod, cookie)
	if len(pod.Living) > maxLingering {
		p.must(p.runtime.DestroyAside(pod.UID, pod.Living[0].Cookie))
	}
}

// kill destroys the pod's sandbox or, with Linger, those that linger.
func (p *player) kill(s *Step, pod *pod) {
	for _, living := range pod.Living {
		switch {
		case s.Linger && living.Lingers():
			p.must(p.runtime.DestroyAside(pod.UID, living.Cookie))
		case !s.Linger && !living.Lingers():
			p.must(p.world.DestroySandbox(pod.UID))
		}
	}
	p.look(pod)
}

func (p *player) killAll(pod *pod) {
	if slices.ContainsFunc(pod.Living, (*cluster.Sandbox).Lingers) {
		p.kill(&Step{Linger: true}, pod)
	}
	p.kill(&Step{}, pod)
}

func (p *player) newSandbox(s *Step, pod *pod) {
	if !pod.CanStart() {
		return
	}
	p.makeSandbox(s, pod)
	held := p.holdAtGate(pod, !s.Silent)
	switch {
	case held:
	case !s.Silent:
		p.cluster.ReportSandbox(pod.Pod)
	case pod.Shown == nil:
		p.cluster.ShowSandbox(pod.Pod)
	}
}

func (p *player) report(_ *Step, pod *pod) { p.cluster.ReportSandbox(pod.Pod) }

func (p *player) cniAdd(s *Step, pod *pod) {
	if !pod.CanStart() {
		return
	}
	p.makeSandbox(s, pod)
	if held := p.holdAtGate(pod, false); !held {
		p.postAdd(pod, pod.Sandbox(0))
	}
}

func (p *player) lateAdd(s *Step, pod *pod) {
	if named := pod.Sandbox(s.Age); named != nil {
		p.postAdd(pod, named)
	}
}

// postAdd has the daemon's Enroll called, if its policy wants the pod.
func (p *player) postAdd(pod *pod, named *cluster.Sandbox) {
	if pod.Object.Intent != fsm.Unwanted && !p.uninstalling && p.daemon != nil && !p.observing {
		p.postEnroll(pod, named, pod.Unlisted)
	}
}

func (p *player) postEnroll(pod *pod, named *cluster.Sandbox, runtimeOnly bool) {
	p.cluster.MakePresent(pod.Pod)
	pod.answer = answerWaiting
	o := &pod.Object
	request := fsm.Pod{UID: o.UID, Namespace: o.Namespace, Name: o.Name, IPs: named.IPs, NetnsPath: named.Path, RuntimeOnly: runtimeOnly}
	request.Plan, request.Details = o.Plan, o.Details
	if known := p.cacheOf(pod); known.listed {
		request.Plan = known.plan
	}
	if !runtimeOnly {
		request.MirrorUID = o.MirrorUID
	}
	p.post(message{kind: messageEnroll, pod: pod.Pod, object: request, sandbox: named})
}

func (p *player) addInterface(_ *Step, pod *pod) {
	switch {
	case !pod.Truth.Running:
	case pod.interfaces == maxInterfaces:
		p.refuse("this gives a pod more interfaces than the limit of 256")
	default:
		pod.interfaces++
		p.oracle.Disturbed(pod.Pod)
		p.must(p.world.AddInterface(pod.UID))
		p.look(pod)
	}
}
