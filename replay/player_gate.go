package replay

import (
	"slices"

	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/replay/internal/cluster"
)

// This file plays a runtime with a gate, and the host's side of it as package kube has
// it: no container runs in a new sandbox until a daemon has let it pass.

// gatekeeping is the runtime's state. It outlives a daemon.
type gatekeeping struct {
	gated bool
	held  []*heldSandbox
}

// heldSandbox is a sandbox that waits at the gate.
type heldSandbox struct {
	*cluster.Sandbox
	pod *pod
	// report tells that the API is to show it once it has started.
	report bool
	// asked tells that an Enroll of the running daemon waits for it.
	asked bool
	// current tells that the last Enroll was made with all that the host knows of the pod
	// now. If that was refused, to ask again would only repeat it.
	current bool
}

// cached is what the host of one daemon knows of a pod.
type cached struct {
	daemon int // the number of that daemon
	// intent is that of the last update, or unknown if there is no API object.
	intent fsm.Intent
	plan   string
	listed bool
	// mirrorless tells that the host has enrolled it without an API object.
	mirrorless bool
}

func (p *player) cacheOf(pod *pod) *cached {
	if pod.cached.daemon != p.daemons {
		pod.cached = cached{daemon: p.daemons}
	}
	return &pod.cached
}

// remember takes note of a message that the daemon is about to get.
func (p *player) remember(m *message) {
	for _, h := range p.held {
		if h.pod.Pod == m.pod && (m.kind == messageUpdate || m.kind == messageDelete) {
			h.current = false
		}
	}
	switch pod := p.pod(m.pod); m.kind {
	case messageUpdate:
		*p.cacheOf(pod) = cached{daemon: p.daemons, intent: m.object.Intent, plan: m.object.Plan, listed: true}
		if m.object.Intent == fsm.Unknown {
			p.timeOutQuestion(pod)
		}
	case messageDelete:
		*p.cacheOf(pod) = cached{daemon: p.daemons}
	case messageEnroll:
		if known := p.cacheOf(pod); !known.listed {
			known.mirrorless = m.object.RuntimeOnly
		}
	default:
	}
}

func (p *player) setGate(s *Step) {
	p.gated = s.What == "on"
	for !p.gated && len(p.held) > 0 {
		p.startContainers(p.held[0], false)
	}
}

// holdAtGate keeps the containers of a pod's new sandbox from starting, if there is a gate.
func (p *player) holdAtGate(pod *pod, report bool) (held bool) {
	if !p.gated {
		return false
	}
	made := pod.Sandbox(0)
	p.cluster.SetHeld(made, true)
	p.held = append(p.held, &heldSandbox{Sandbox: made, pod: pod, report: report})
	return true
}

// abandoned reports whether the kubelet has given up on the sandbox.
func (h *heldSandbox) abandoned() bool { return !h.Truth.Running || h.Lingers() }

// askGate has the host answer for one sandbox that waits, and reports whether it did.
func (p *player) askGate() bool {
	p.held = slices.DeleteFunc(p.held, (*heldSandbox).abandoned)
	for _, h := range p.held {
		switch known := p.cacheOf(h.pod); {
		case h.asked || !h.pod.CanStart() || p.observing:
			continue
		case known.intent == fsm.Unwanted || p.uninstalling:
			p.startContainers(h, true)
		case h.current && known.listed:
			continue
		case known.intent == fsm.Wanted || h.pod.Static():
			h.asked = true
			h.current = true
			p.postEnroll(h.pod, h.Sandbox, !known.listed)
		default:
			continue // the host waits for the API server
		}
		p.deliver()
		return true
	}
	return false
}

// takeGateAnswer starts the sandbox that an answer lets pass. After a refusal the
// runtime asks again.
func (p *player) takeGateAnswer(pod *pod, a *fsm.Answer) {
	i := slices.IndexFunc(p.held, func(h *heldSandbox) bool {
		return h.pod == pod && h.asked && h.Path == a.Pod.NetnsPath && slices.Equal(h.IPs, a.Pod.IPs)
	})
	if i < 0 {
		return
	}
	h := p.held[i]
	h.asked = false
	if a.Err == nil {
		h.current = false // if it cannot start now, it is asked about again when it can
	}
	if a.Err == nil && pod.CanStart() {
		p.startContainers(h, true)
	}
}

func (p *player) startContainers(h *heldSandbox, admitted bool) {
	p.held = slices.DeleteFunc(p.held, func(other *heldSandbox) bool { return other == h })
	if h.abandoned() {
		return
	}
	p.cluster.SetHeld(h.Sandbox, false)
	if admitted {
		p.oracle.Admitted(h.pod.Pod, h.Sandbox)
	}
	if h.report {
		p.cluster.ReportSandbox(h.pod.Pod)
	}
}

// timeOutQuestion is for a pod that the machine leaves alone, and so does not answer
// for. The runtime gives up waiting, and asks again.
func (p *player) timeOutQuestion(pod *pod) {
	for _, h := range p.held {
		if h.pod == pod {
			h.asked = false
		}
	}
}

// dropQuestions is for a daemon's death. The runtime asks the next one.
func (p *player) dropQuestions() {
	for _, h := range p.held {
		h.asked = false
		h.current = false
	}
}

// postRelease is the runtime's DEL for a pod's last sandbox. For a pod without an API
// object, the host takes that as its end.
func (p *player) postRelease(pod *pod) {
	if len(pod.Living) == 0 && p.cacheOf(pod).mirrorless {
		p.post(message{kind: messageDelete, pod: pod.Pod, object: pod.Object})
		p.deliver()
	}
}
