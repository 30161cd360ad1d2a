package recorded

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
)

// This file follows what calls, their results and their timeouts did to a pod in
// v0.1.0.

// v010Call is a call whose result is not in.
type v010Call struct {
	storedCall
	pod       *v010Pod // nil for a list
	mirror    string   // the MirrorUID that a write was for
	abandoned bool     // the pod has restarted or drifted since it began
}

func isWrite(op backend.Op) bool { return op == fsm.OpAnnotate || op == fsm.OpUnannotate }

func (m *v010Machine) addCall(call *v010Call) {
	m.calls[call.ID] = call
	place, _ := slices.BinarySearchFunc(m.byStart, call, func(a, b *v010Call) int { return cmp.Compare(a.ID, b.ID) })
	m.byStart = slices.Insert(m.byStart, place, call)
	switch {
	case call.pod == nil:
	case isWrite(call.Op):
		call.pod.write = call
	default:
		call.pod.backendCall = call
	}
}

func (m *v010Machine) beginCall(e *entry) {
	if e.Call == 0 {
		return // the machine moved on without a call
	}
	call := &v010Call{storedCall: storedCall{ID: e.Call, Op: e.Op, Started: e.At}}
	if e.UID != "" {
		p := m.pod(e.UID)
		call.pod = p
		call.mirror = p.MirrorUID
		call.Version = p.Version
		if changesKernel := e.Op != backend.OpResolve && e.Op != backend.OpInspect && !isWrite(e.Op); changesKernel {
			p.enforced = false
		}
	}
	m.addCall(call)
}

// expireCalls times out the calls that are due. It goes in the order of their
// starts, which is the order in which they used the tick's random numbers.
func (m *v010Machine) expireCalls() {
	for len(m.byStart) > 0 && m.now-time.Duration(m.byStart[0].Started) >= m.timeout {
		call := m.byStart[0]
		m.byStart = m.byStart[1:]
		if m.calls[call.ID] != call || call.Expired {
			continue
		}
		call.Expired = true
		switch {
		case call.pod == nil:
			m.draw() // for the list's own backoff
		case !call.abandoned:
			m.callFailed(call, m.timeoutError())
		}
	}
}

func (m *v010Machine) timeoutError() *storedError {
	return &storedError{Text: fmt.Sprintf("no answer within %v: context deadline exceeded", m.timeout), Is: []string{"timeout"}}
}

func (m *v010Machine) callFailed(call *v010Call, problem *storedError) {
	p := call.pod
	switch {
	case !isWrite(call.Op) || !p.withdrawing():
		m.fail(p, call.Op, problem)
	case !p.located():
		m.backoff(p, problem) // it makes no attempts, so its withdrawal has a backoff
	}
}

func (m *v010Machine) endCall(e *entry) {
	call := m.calls[e.Call]
	if call == nil {
		return
	}
	delete(m.calls, e.Call)
	p := call.pod
	if p == nil {
		if !call.Expired && !e.Aborted {
			m.listed(e.UIDs)
		}
		return
	}
	if isWrite(call.Op) {
		p.write = nil
		m.learnFromWrite(call, e)
	} else {
		p.backendCall = nil
	}
	switch {
	case call.Expired || call.abandoned:
	case e.Aborted:
		p.abandonAttempt()
	case e.Error != nil && call.Op == backend.OpResolve && !failsIn(e, p):
		p.fallingBack = p.wanted()
	case e.Error != nil:
		m.callFailed(call, e.Error)
	case call.Op == backend.OpResolve:
		m.resolved(p, e.Cookie)
	case call.Op == backend.OpInspect:
		m.inspected(p, e)
	}
}

// failsIn reports whether an entry takes a pod to Failed.
func failsIn(e *entry, p *v010Pod) bool {
	return slices.ContainsFunc(e.Then, func(t storedTransition) bool { return t.UID == p.UID && t.To == fsm.Failed })
}

func (m *v010Machine) listed(uids []string) {
	for _, uid := range uids {
		isOrphan := m.pods[uid] == nil
		p := m.pod(uid)
		p.owned = true
		if isOrphan {
			p.deleted = true
			p.orphan = true
		}
	}
}

// learnFromWrite takes what a write says of the API object. That counted even if
// the write was late or abandoned.
func (m *v010Machine) learnFromWrite(call *v010Call, e *entry) {
	p := call.pod
	switch {
	case call.mirror != p.MirrorUID:
	case e.Error == nil && !e.Aborted:
		if e.Version != 0 && e.Version < call.Version {
			p.Version = 0 // versions have gone back
		}
		if e.Version != 0 || !call.Undone {
			p.observe(call.Op == fsm.OpAnnotate, e.Version)
		}
	case e.Error != nil && slices.Contains(e.Error.Is, "podGone"):
		wasAbsent := p.absent()
		p.gone = true
		if !wasAbsent {
			call.abandoned = true
			m.restart(p, m.purpose(p))
		}
	}
}

func (m *v010Machine) resolved(p *v010Pod, cookie uint64) {
	moved := p.cookie != 0 && p.cookie != cookie
	p.cookie = cookie
	if !p.wanted() {
		return
	}
	if p.fallingBack {
		p.added = nil
		p.fallingBack = false
	}
	if !moved {
		return
	}
	p.enforced = false
	p.failures = 0
	if p.checking() {
		m.restart(p, "new sandbox")
	}
}

// v010Part is one part of an inspection's report.
type v010Part struct {
	name, drift, finding string
	attach, detach       backend.Op
}

func (p v010Part) condition() string { return strings.TrimSuffix(p.finding, "+owned") }
func (p v010Part) faulty() bool      { return p.condition() != "current" }
func (p v010Part) owned() bool       { return strings.HasSuffix(p.finding, "+owned") }

func (m *v010Machine) inspected(p *v010Pod, e *entry) {
	parts := []v010Part{
		{"control", "control state drifted", e.Report.Control, backend.OpControlSet, backend.OpControlClear},
		{"xdp", "xdp drifted", e.Report.XDP, backend.OpXDPAttach, backend.OpXDPDetach},
		{"tc", "tc drifted", e.Report.TC, backend.OpTCAttach, backend.OpTCDetach},
	}
	firstFaulty := slices.IndexFunc(parts, v010Part.faulty)
	p.enforced = e.Report.Running && firstFaulty < 0
	switch {
	case !p.wanted():
		if failsIn(e, p) {
			m.failRemoval(p, parts)
		}
	case !e.Report.Running:
		m.fail(p, backend.OpInspect, &storedError{Text: "the pod's network namespace was not found", Is: []string{"noSandbox"}})
	case p.enforced:
	case failsIn(e, p):
		part := parts[firstFaulty]
		m.fail(p, part.attach, &storedError{Text: fmt.Sprintf("%s is %s right after it was set up", part.name, part.condition())})
	default:
		m.drifts[p] = parts[firstFaulty].drift
	}
}

// failRemoval blames the last part of which something is left.
func (m *v010Machine) failRemoval(p *v010Pod, parts []v010Part) {
	for _, part := range slices.Backward(parts) {
		if part.owned() {
			m.fail(p, part.detach, &storedError{Text: part.name + " is still there right after it was removed"})
			return
		}
	}
}
