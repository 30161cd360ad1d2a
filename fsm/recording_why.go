package fsm

import (
	"time"

	"github.com/podenroll/podenroll/fsm/internal/tape"
)

// This file has what only the host knows, and tells the recorder. No decision rests on it.

// RecordWhyUnwanted tells the flight recorder why the last Update does not want a pod, as
// "the label "mesh" was removed from the namespace "shop"". It stays in the recording for as
// long as the pod is unwanted. Without a recorder, or for a pod that is not known, nothing happens.
func (m *Machine) RecordWhyUnwanted(uid, why string) {
	c := m.core
	if c.recorder == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	why = tape.Shorten(why)
	if p := c.pods[uid]; p != nil && p.Unwanted() && why != "" && why != c.whyUnwanted[uid] {
		c.open(m.clock.Now())
		c.keepWhy(uid, why)
		c.record("", &tape.Entry{Do: tape.Why, UID: uid, Why: why})
	}
}

// RecordGate tells the flight recorder, if there is one, what a gate has just answered for a pod,
// and how long the runtime had waited. An error held the pod. Without one it was let through,
// as enforced unless its Intent is [Unwanted]. Besides that, only its UID and name are read.
func (m *Machine) RecordGate(pod Pod, took time.Duration, err error) {
	c := m.core
	if c.recorder == nil || pod.UID == "" {
		return
	}
	e := tape.Entry{Do: tape.Gate, Pod: &tape.Pod{UID: pod.UID, Namespace: pod.Namespace, Name: pod.Name}, Took: tape.Offset(max(took, 0))}
	if err != nil {
		e.Error = tape.StoreError(err)
	} else if pod.Intent == Unwanted {
		e.Pod.Intent = tape.Intent(Unwanted)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	c.open(m.clock.Now())
	c.record("", &e)
}

// keepWhy keeps a reason for later snapshots.
func (c *Core) keepWhy(uid, why string) {
	if why == "" {
		return
	}
	if c.whyUnwanted == nil {
		c.whyUnwanted = map[string]string{}
	}
	c.whyUnwanted[uid] = why
}

// forgetWhy takes an Update or an Enroll, which may want the pod again.
func (c *Core) forgetWhy(do tape.Input, pod *Pod) {
	if do == tape.Enroll || pod.Intent == Wanted {
		delete(c.whyUnwanted, pod.UID)
	}
}
