package kube

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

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

// beginQuestion comes before the machine hears of a sandbox from the runtime.
func (a *audit) beginQuestion(uid string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	p := a.pod(uid)
	p.openQuestions++
	if p.object == nil {
		p.since = a.config.Machine.Clock.Now()
	}
}

// endQuestion follows each beginQuestion. A pass counts only if it has come before the
// sandbox's first container.
func (a *audit) endQuestion(sandbox *gate.Sandbox, passed bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	p := a.pod(sandbox.PodUID)
	p.openQuestions--
	inTime := sandbox.Occasion == gate.Starting || p.object != nil && awaitsFirstContainer(p.object)
	if passed && inTime {
		p.addPass(sandbox.ID, unmapped(sandbox.IPs))
	}
}

// setPod takes the pod that a kubelet UID stands for now, or nil if none does.
func (a *audit) setPod(uid string, object *corev1.Pod, selected selection) {
	a.mu.Lock()
	defer a.mu.Unlock()
	p := a.pod(uid)
	before := p.object
	p.object = object
	if object == nil {
		return // forgetIfGone drops it, unless a static pod gets another mirror
	}
	pod := identify(object)
	if before == nil {
		p.since = a.config.Machine.Clock.Now()
		p.isNew = a.watching && len(pod.IPs) == 0 && !isMirror(object)
	}
	switch selected {
	case notSelected:
		p.addPass("", pod.IPs)
	case selectedOnHost:
		a.checkHostNetwork(p, pod)
	case selectedAndWanted:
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
	if !hasRun || !p.isNew || len(p.passes) > 0 || p.checkedCookie != 0 || p.warnedOfEnd {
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
	if status.FoundBare && status.Sandbox.Cookie != p.checkedCookie && p.openQuestions == 0 {
		a.checkBareSandbox(p, &status)
	}
	unlocated := status.State == fsm.Pending && len(status.Pod.IPs) == 0 && status.Sandbox.Cookie == 0
	if unlocated && !p.warnedOfAddress && a.config.Machine.Clock.Since(p.since) >= addressWait {
		p.warnedOfAddress = true
		a.stats.WithoutIP++
		a.warn(status.Pod, reasonNoAddress, fmt.Sprintf(
			"The pod has been on the node for %v with no IP in its status, and has not come to the gate. If it runs, it is not enforced", addressWait))
	}
}

// checkBareSandbox leaves one for later that has neither passed nor run.
func (a *audit) checkBareSandbox(p *auditedPod, status *fsm.Status) {
	hadPass := p.usePasses(status.Pod.IPs)
	if !hadPass && !p.hasRunAt(status.Pod.IPs) {
		return
	}
	p.checkedCookie = status.Sandbox.Cookie
	if !hadPass {
		a.countUngated(status.Pod)
	}
}

// run checks every pod once in each verify interval, until ctx ends. So a dropped
// transition loses nothing.
func (a *audit) run(ctx context.Context) {
	a.config.everyVerify(ctx, func() {
		a.mu.Lock()
		uids := slices.Collect(maps.Keys(a.pods))
		a.mu.Unlock()
		for _, uid := range uids {
			a.check(uid)
			a.forgetIfGone(uid)
		}
	})
}

// forgetIfGone drops a pod that neither the API nor the machine has, unless its
// question is so new that it may still wait for them.
func (a *audit) forgetIfGone(uid string) {
	_, known := a.status(uid)
	a.mu.Lock()
	defer a.mu.Unlock()
	if p := a.pods[uid]; !known && p.object == nil && p.openQuestions == 0 && a.config.Machine.Clock.Since(p.since) >= addressWait {
		delete(a.pods, uid)
	}
}
