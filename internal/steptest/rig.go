// Package steptest runs a [backend.StepKit]. It stands between a dataplane and the user's step,
// holds each call to the kit's two questions, and lets faults land at the step's checkpoints.
package steptest

import (
	"errors"
	"net/netip"
	"slices"

	"github.com/podenroll/podenroll/backend"
)

// Rig is one step under test, through any number of daemons. It is not safe for concurrent use.
type Rig struct {
	kit    backend.StepKit
	accuse func(uid, fault string)

	// byUID and byIP have each sandbox that has had an Ensure and no Remove, oldest first.
	byUID map[string][]*backend.StepPod
	byIP  map[netip.Addr][]*backend.StepPod
	// done has, by cookie, what an earlier Ensure was told that had its whole effect, even if it then failed.
	done map[uint64]backend.StepPod
	// lists tells that the step is a [backend.StepLister], and so keeps something for each pod.
	lists bool
}

// New returns a Rig that calls accuse with each fault that it finds in the step.
func New(kit backend.StepKit, accuse func(uid, fault string)) (*Rig, error) {
	if kit.New == nil || kit.AllSet == nil || kit.NothingLeft == nil {
		return nil, errors.New("a StepKit needs New, AllSet and NothingLeft")
	}
	return &Rig{
		kit: kit, accuse: accuse,
		byUID: map[string][]*backend.StepPod{}, byIP: map[netip.Addr][]*backend.StepPod{}, done: map[uint64]backend.StepPod{},
	}, nil
}

// Start returns the step of a new process.
func (r *Rig) Start() backend.Step {
	p := &process{rig: r, step: r.kit.New()}
	if lister, lists := p.step.(backend.StepLister); lists {
		r.lists = true
		return listingProcess{p, lister}
	}
	return p
}

// AllSet reports whether the step has its whole effect for a sandbox. What another pod has left
// at the same IP does not count. An Ensure that was told more, and has failed, takes nothing away.
func (r *Rig) AllSet(uid string, cookie uint64) bool {
	pod := r.find(uid, cookie)
	earlier, wasDone := r.done[cookie]
	return pod != nil && (r.kit.AllSet(*pod) || wasDone && earlier.UID == uid && r.kit.AllSet(earlier))
}

// Told returns what the last Ensure for a sandbox was told, if it has had one and no Remove.
func (r *Rig) Told(uid string, cookie uint64) (pod backend.StepPod, ensured bool) {
	if told := r.find(uid, cookie); told != nil {
		return *told, true
	}
	return pod, false
}

// nothingLeftAfter is for what a Remove was told. A step's own list may have forgotten some of
// the pod, so the question is also put about what Ensure was told.
func (r *Rig) nothingLeftAfter(removed backend.StepPod) bool {
	told, ensured := r.Told(removed.UID, removed.Sandbox.Cookie)
	told.IPs = removed.IPs
	return r.kit.NothingLeft(removed) && (!ensured || r.kit.NothingLeft(told))
}

// NothingLeft reports whether no trace of the step is left for any sandbox that the pod ever had.
func (r *Rig) NothingLeft(uid string) bool {
	return !slices.ContainsFunc(r.byUID[uid], r.hasRemains)
}

// hasRemains leaves out the IPs that a later sandbox answers for. In a step that lists, an earlier
// one does too until its Remove: if this one's Ensure has had an effect, the pod's own entry shows it.
func (r *Rig) hasRemains(pod *backend.StepPod) bool {
	own := *pod
	own.IPs = slices.DeleteFunc(slices.Clone(pod.IPs), func(ip netip.Addr) bool {
		holders := r.byIP[ip]
		return holders[len(holders)-1] != pod || r.lists && len(holders) > 1
	})
	return !r.kit.NothingLeft(own)
}

// Tamper undoes some of the step for a sandbox, if the kit can.
func (r *Rig) Tamper(uid string, cookie uint64) {
	if pod := r.find(uid, cookie); pod != nil && r.kit.Tamper != nil {
		r.kit.Tamper(*pod)
	}
}

// SandboxGone tells that a sandbox has been destroyed.
func (r *Rig) SandboxGone(uid string, cookie uint64) {
	if pod := r.find(uid, cookie); pod != nil && r.kit.SandboxGone != nil {
		r.kit.SandboxGone(*pod)
	}
}

// Reboot tells that the node has rebooted. SandboxGone must follow for each sandbox.
func (r *Rig) Reboot() {
	if r.kit.Reboot != nil {
		r.kit.Reboot()
	}
}

func (r *Rig) find(uid string, cookie uint64) *backend.StepPod {
	for _, pod := range r.byUID[uid] {
		if pod.Sandbox.Cookie == cookie {
			return pod
		}
	}
	return nil
}

// remember takes what an Ensure is told.
func (r *Rig) remember(pod backend.StepPod) {
	r.forget(pod.UID, pod.Sandbox.Cookie)
	pod.Netns = nil
	r.byUID[pod.UID] = append(r.byUID[pod.UID], &pod)
	for _, ip := range pod.IPs {
		r.byIP[ip] = append(r.byIP[ip], &pod)
	}
}

func (r *Rig) forget(uid string, cookie uint64) {
	pod := r.find(uid, cookie)
	if pod == nil {
		return
	}
	isIt := func(other *backend.StepPod) bool { return other == pod }
	r.byUID[uid] = slices.DeleteFunc(r.byUID[uid], isIt)
	for _, ip := range pod.IPs {
		r.byIP[ip] = slices.DeleteFunc(r.byIP[ip], isIt)
	}
}
