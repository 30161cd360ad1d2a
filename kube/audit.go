package kube

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podenroll/podenroll/clock"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/gate"
)

// addressWait is how long a wanted pod may be on the node with no sign of a sandbox.
const addressWait = 2 * time.Minute

// audit finds the pods that a gate should have held, and did not.
type audit struct {
	config Config
	status func(uid string) (fsm.Status, bool)
	// warn must not block.
	warn func(pod fsm.Pod, reason, message string)

	mu       sync.Mutex
	pods     map[string]*auditedPod // by kubelet UID
	watching bool                   // the first list of pods is complete
	stats    gate.Stats
}

// standing is what the policy makes of a pod.
type standing uint8

const (
	undecided standing = iota
	notSelected
	selectedForUs
	selectedOnHost // it uses the host's network, so it is not wanted
)

type sandboxIPs []netip.Addr

// auditedPod is what the audit knows of one pod.
type auditedPod struct {
	// object is nil while the API does not have the pod.
	object   *corev1.Pod
	standing standing
	// since is when the object came, or else the last question from the runtime.
	since time.Time
	// isNew tells that the object came after the first list, and without an IP. So no
	// earlier daemon can have let the pod pass.
	isNew bool

	// excused has the sandboxes that the gate was asked about in time, and those that ran
	// while the pod was not selected.
	excused []sandboxIPs
	// judged is the cookie of the last sandbox that was found bare, and excused or counted.
	judged uint64
	// Each of these warnings comes once for a pod.
	warnedOfEnd, warnedOfAddress, warnedOfHost bool
}

// heldBack reports whether the pod may have a sandbox in which nothing has run. With
// NRI's required_plugins, the runtime makes one and then refuses its containers.
func (p *auditedPod) heldBack() bool { return p.object != nil && awaitsContainers(p.object) }

func (p *auditedPod) excuse(ips sandboxIPs) {
	if len(ips) > 0 && !p.isExcused(ips) {
		p.excused = keepLast(p.excused, ips)
	}
}

// isExcused reports whether one sandbox that is excused had all of these IPs.
func (p *auditedPod) isExcused(ips sandboxIPs) bool {
	return slices.ContainsFunc(p.excused, func(had sandboxIPs) bool {
		return !slices.ContainsFunc(ips, func(ip netip.Addr) bool { return !slices.Contains(had, ip) })
	})
}

// GateStats returns what has gone round the gate. It is zero without [Config.Gated].
func (e *Enroller) GateStats() gate.Stats {
	if e.audit == nil {
		return gate.Stats{}
	}
	e.audit.mu.Lock()
	defer e.audit.mu.Unlock()
	return e.audit.stats
}

func (a *audit) pod(uid string) *auditedPod {
	if a.pods[uid] == nil {
		a.pods[uid] = &auditedPod{}
	}
	return a.pods[uid]
}

func (a *audit) synced() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.watching = true
}

// asked takes a question from the runtime, before the machine hears of it.
func (a *audit) asked(sandbox *gate.Sandbox) {
	a.mu.Lock()
	defer a.mu.Unlock()
	p := a.pod(sandbox.PodUID)
	if p.object == nil {
		p.since = a.config.Machine.Clock.Now()
	}
	if sandbox.Occasion == gate.Starting || p.heldBack() {
		p.excuse(unmapped(sandbox.IPs))
	}
}

// setPod takes the pod that a kubelet UID stands for now, or nil if none does.
func (a *audit) setPod(uid string, object *corev1.Pod, standing standing) {
	a.mu.Lock()
	defer a.mu.Unlock()
	p := a.pod(uid)
	before := p.object
	p.object, p.standing = object, standing
	if object == nil {
		return // forgetIfGone drops it, unless a static pod gets another mirror
	}
	pod := identify(object)
	if before == nil {
		p.since = a.config.Machine.Clock.Now()
		p.isNew = a.watching && len(pod.IPs) == 0 && !isMirror(object)
	}
	switch standing {
	case notSelected:
		p.excuse(pod.IPs)
	case selectedOnHost:
		a.checkHostNetwork(p, pod)
	case selectedForUs:
		a.checkEnd(p, pod)
	case undecided:
	}
}

func (a *audit) checkHostNetwork(p *auditedPod, pod fsm.Pod) {
	if p.warnedOfHost || pod.Finished {
		return
	}
	p.warnedOfHost = true
	a.warn(pod, reasonSkipped, "The pod is selected, and is not enforced: it uses the host's network, so its programs would judge the whole node's packets")
}

// checkEnd is for a job so short that the machine never saw its sandbox.
func (a *audit) checkEnd(p *auditedPod, pod fsm.Pod) {
	hasRun := p.object.Status.Phase == corev1.PodSucceeded || pod.Finished && len(pod.IPs) > 0
	if !hasRun || !p.isNew || len(p.excused) > 0 || p.judged != 0 || p.warnedOfEnd {
		return
	}
	p.warnedOfEnd = true
	a.countUngated(pod)
}

func (a *audit) countUngated(pod fsm.Pod) {
	a.stats.Ungated++
	a.warn(pod, reasonUngated, "The pod started without passing the gate, so its first packets were not judged")
}

// check compares what the machine has found of a pod with what the gate was asked.
func (a *audit) check(uid string) {
	status, known := a.status(uid)
	a.mu.Lock()
	defer a.mu.Unlock()
	p := a.pods[uid]
	if !known || p == nil || status.Pod.Intent != fsm.Wanted {
		return
	}
	if status.FoundBare && status.Sandbox.Cookie != p.judged && !p.heldBack() {
		p.judged = status.Sandbox.Cookie
		if !p.isExcused(status.Pod.IPs) {
			a.countUngated(status.Pod)
		}
	}
	unlocated := status.State == fsm.Pending && len(status.Pod.IPs) == 0 && status.Sandbox.Cookie == 0
	if unlocated && !p.warnedOfAddress && a.config.Machine.Clock.Since(p.since) >= addressWait {
		p.warnedOfAddress = true
		a.stats.WithoutIP++
		a.warn(status.Pod, reasonNoAddress, fmt.Sprintf(
			"The pod has been on the node for %v with no IP in its status, and has not come to the gate. If it runs, it is not enforced", addressWait))
	}
}

// run checks every pod once in each verify interval, until ctx ends. So a dropped
// transition loses nothing.
func (a *audit) run(ctx context.Context) {
	clk, interval := a.config.Machine.Clock, a.config.Machine.Settings.Verify
	for clock.SleepUntil(ctx, clk, clk.Now().Add(interval)) == nil {
		a.mu.Lock()
		uids := slices.Collect(maps.Keys(a.pods))
		a.mu.Unlock()
		for _, uid := range uids {
			a.check(uid)
			a.forgetIfGone(uid)
		}
	}
}

// forgetIfGone drops a pod that neither the API nor the machine has, unless its
// question is so new that it may still wait for them.
func (a *audit) forgetIfGone(uid string) {
	_, known := a.status(uid)
	a.mu.Lock()
	defer a.mu.Unlock()
	if p := a.pods[uid]; !known && p.object == nil && a.config.Machine.Clock.Since(p.since) >= addressWait {
		delete(a.pods, uid)
	}
}
