package recorded

import (
	"cmp"

	"github.com/podenroll/podenroll/fsm"
)

// This file follows what the host's calls did to a pod in v0.1.0.

func (m *v010Machine) update(in *storedPod) {
	p := m.pod(in.UID)
	before := p.goal()
	named := p.reported && !p.deleted && p.Namespace == in.Namespace && p.Name == in.Name
	if !named {
		m.rename(p, in)
	}
	remirrored := p.MirrorUID != in.MirrorUID
	if remirrored {
		p.MirrorUID = in.MirrorUID
		p.Version = 0
		p.gone = false
	}
	if in.Intent != fsm.Unknown {
		p.Intent = in.Intent
		p.Finished = in.Finished
	}
	moved := p.locate(in)
	if m.uninstalling && (!named || moved) {
		p.suspectLeftovers()
	}
	wasAnnotated := p.Annotated
	p.observe(in.Annotated, in.Version)
	if p.write != nil && p.Annotated != wasAnnotated {
		p.write.Undone = p.Annotated != (p.write.Op == fsm.OpAnnotate)
	}
	switch {
	case p.goal() != before:
		m.restart(p, m.purpose(p))
	case moved && p.wanted():
		m.restart(p, "new sandbox")
	case remirrored && p.goal() != goalNone:
		m.restart(p, "new mirror pod")
	}
}

// rename gives a pod an update's name, which deletes the pod that had it.
func (m *v010Machine) rename(p *v010Pod, in *storedPod) {
	if predecessor := m.names[podName{in.Namespace, in.Name}]; predecessor != nil {
		m.delete(predecessor)
		m.forgetIfDone(predecessor)
	}
	m.releaseName(p)
	p.Namespace = in.Namespace
	p.Name = in.Name
	p.reported = true
	p.deleted = false
	p.orphan = false
	m.claimName(p)
}

func (m *v010Machine) claimName(p *v010Pod) {
	if p.Name != "" {
		m.names[podName{p.Namespace, p.Name}] = p
	}
}

func (m *v010Machine) releaseName(p *v010Pod) {
	if name := (podName{p.Namespace, p.Name}); m.names[name] == p {
		delete(m.names, name)
	}
}

func (m *v010Machine) enroll(in *storedPod) {
	p := m.pod(in.UID)
	reason := "wanted"
	if p.wanted() {
		reason = "CNI add"
	}
	if p.deleted || !p.reported {
		p.MirrorUID = cmp.Or(in.MirrorUID, p.MirrorUID)
		p.reported = false
	}
	p.deleted = false
	p.gone = false
	p.orphan = false
	p.Intent = fsm.Wanted
	p.Finished = false
	p.added = in
	p.enforced = false
	m.restart(p, reason)
}

func (m *v010Machine) delete(p *v010Pod) {
	m.releaseName(p)
	wasAbsent := p.absent()
	p.deleted = true
	if !wasAbsent {
		m.restart(p, m.purpose(p))
	}
}

func (m *v010Machine) uninstall() {
	if m.uninstalling {
		return
	}
	m.uninstalling = true
	for _, p := range m.pods {
		p.suspectLeftovers()
		p.Intent = fsm.Unwanted
		m.restart(p, m.purpose(p))
	}
}

// restart notes that a pod began anew, and why.
func (m *v010Machine) restart(p *v010Pod, reason string) {
	m.restarts[p] = reason
	p.abandonAttempt()
	p.failures = 0
	p.steadySince = nil
}

// purpose returns the reason that stands for a pod's goal.
func (m *v010Machine) purpose(p *v010Pod) string {
	switch goal := p.goal(); {
	case goal == goalEnroll:
		return "wanted"
	case p.orphan:
		return "orphan"
	case goal == goalForget:
		return "deleted"
	case goal == goalFinish:
		return "finished"
	case m.uninstalling:
		return "uninstall"
	}
	return "not wanted"
}
