package kube

import (
	"cmp"
	"context"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/gate"
)

// This file is about static pods, which run whether or not they have a mirror.

// manifestHash is the form of the hash that the kubelet makes of a manifest. The UIDs of
// the API server have dashes.
var manifestHash = regexp.MustCompile(`^[0-9a-f]{32}$`)

// isStatic reports whether the kubelet has a sandbox's pod from elsewhere than the API
// server. The kubelet sets that annotation on every pod, over any that it had.
func isStatic(sandbox *gate.Sandbox) bool {
	if source, told := sandbox.Annotations["kubernetes.io/config.source"]; told {
		return source != "api"
	}
	return manifestHash.MatchString(sandbox.PodUID)
}

// maxSandboxes is how many of a pod's sandboxes are remembered. The kubelet makes one
// after another for a pod that is held.
const maxSandboxes = 16

// keepLast appends to a list of a pod's sandboxes, and drops the oldest of too many.
func keepLast[T gate.Sandbox | pass](list []T, newest T) []T {
	return append(list[max(len(list)+1-maxSandboxes, 0):], newest)
}

// staticRecord is what the runtime has told of a static pod.
type staticRecord struct {
	// sandboxes has those that have not been released, oldest first. It is never empty.
	sandboxes []gate.Sandbox
	// decision is the last that was made or guessed. It stands while nothing can decide.
	decision Decision
	// mirrorless tells that the machine has been told that decision, and of no mirror.
	mirrorless bool
	// lastMirror is the last API object that the pod had, or nil.
	lastMirror *corev1.Pod
	// undecided tells that the runtime has listed the newest sandbox when nothing could
	// decide. It does not ask again.
	undecided bool
}

func (r *staticRecord) newest() *gate.Sandbox { return &r.sandboxes[len(r.sandboxes)-1] }

// mayBeMirror reports whether an API object has the name that the runtime has told.
func (r *staticRecord) mayBeMirror(name cache.ObjectName) bool {
	told := r.newest()
	return told.Name == "" || name == cache.NewObjectName(told.Namespace, told.Name)
}

// outdates reports whether an Enroll has told the machine something else than the record says.
func (r *staticRecord) outdates(enrolled *fsm.Pod) bool {
	return !enrolled.RuntimeOnly || r.decision.Intent == fsm.Unwanted || r.decision.Plan != enrolled.Plan
}

func (r *staticRecord) drop(id string) {
	r.sandboxes = slices.DeleteFunc(r.sandboxes, func(s gate.Sandbox) bool { return s.ID == id })
}

// addStatic takes note of a static pod's sandbox.
func (s *source) addStatic(sandbox *gate.Sandbox) {
	s.mu.Lock()
	defer s.mu.Unlock()
	uid := sandbox.PodUID
	holder := s.holder(uid)
	record := s.static[uid]
	if record == nil {
		record = &staticRecord{}
		s.static[uid] = record
	}
	record.drop(sandbox.ID)
	record.sandboxes = keepLast(record.sandboxes, *sandbox)
	if holder != nil {
		s.tell(uid) // it may turn out to be no mirror of this pod
	}
}

// lookupStatic is lookup for a static pod, which need not have a mirror. If nothing can
// decide, one that is starting is taken for wanted. One that runs already is not, since
// a wrong guess could cut it off.
func (s *source) lookupStatic(sandbox *gate.Sandbox) fsm.Pod {
	s.mu.Lock()
	defer s.mu.Unlock()
	pod := s.starting(sandbox.PodUID)
	record := s.static[sandbox.PodUID]
	if pod.UID == "" && record != nil {
		if record.decision.Intent == fsm.Unknown && sandbox.Occasion != gate.Listed {
			record.decision = Decision{Intent: fsm.Wanted, Plan: s.presentPlan(sandbox.PodUID)}
		}
		s.tellMirrorless(record)
		pod = s.withoutMirror(record, sandbox)
	}
	if pod.Intent == fsm.Unknown {
		pod.Plan = s.presentPlan(sandbox.PodUID)
	}
	if record != nil {
		record.undecided = pod.Intent == fsm.Unknown && sandbox.Occasion == gate.Listed
	}
	return pod
}

// presentPlan is the plan for a pod that is enrolled on a guess, which must not change it.
func (s *source) presentPlan(uid string) string {
	status, _ := s.machine.Status(uid)
	return status.Pod.Plan
}

// takeMirror comes before the machine is told of a static pod's mirror.
func (s *source) takeMirror(record *staticRecord, mirror *corev1.Pod, decision Decision) {
	record.mirrorless = false
	record.lastMirror = mirror
	record.decision = decision
	if record.undecided && decision.Intent == fsm.Wanted {
		// The mirror may show no IP, or an old one.
		pod, sandbox := s.describeStarting(mirror, decision), record.newest()
		pod.IPs, pod.NetnsPath = unmapped(sandbox.IPs), sandbox.NetnsPath
		s.enrollWithoutWaiting(pod)
	}
	if decision.Intent != fsm.Unknown {
		record.undecided = false
	}
}

// enrollWithoutWaiting makes a pod wanted. The machine goes on without a waiter.
func (s *source) enrollWithoutWaiting(pod fsm.Pod) {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	_ = s.machine.Enroll(ended, pod)
}

// withoutMirror returns a pod as the runtime describes it, in one of its sandboxes.
func (s *source) withoutMirror(record *staticRecord, sandbox *gate.Sandbox) fsm.Pod {
	pod := fsm.Pod{
		UID: sandbox.PodUID, Namespace: sandbox.Namespace, Name: sandbox.Name,
		IPs: unmapped(sandbox.IPs), NetnsPath: sandbox.NetnsPath,
		Intent: record.decision.Intent, Plan: record.decision.Plan, RuntimeOnly: true,
	}
	switch {
	case sandbox.Labels == nil && record.lastMirror != nil:
		pod.Details = s.detailsOf(record.lastMirror)
	case s.withDetails && (sandbox.Labels != nil || sandbox.Annotations != nil):
		pod.Details = &backend.Details{Labels: sandbox.Labels, Annotations: sandbox.Annotations}
	}
	return pod
}

// tellMirrorless decides about a static pod that has no mirror, and tells the machine if
// that is news.
func (s *source) tellMirrorless(record *staticRecord) {
	sandbox := record.newest()
	decision := s.decideByRuntime(sandbox)
	if decision.Intent == fsm.Unknown && record.lastMirror != nil {
		decision = s.decide(record.lastMirror)
	}
	decision = cmp.Or(decision, record.decision)
	if record.mirrorless && decision == record.decision {
		return
	}
	onlyPlanChanges := record.mirrorless && decision.Intent == record.decision.Intent
	record.decision = decision
	record.mirrorless = true

	if !onlyPlanChanges {
		s.machine.Delete(sandbox.PodUID) // whatever object it was told of is gone
	}
	switch decision.Intent {
	case fsm.Wanted:
		s.enrollWithoutWaiting(s.withoutMirror(record, sandbox))
	case fsm.Unwanted:
		// A deleted pod would keep its programs while it runs. The name is left out, since
		// the mirror of a newer manifest may have it.
		s.update(fsm.Pod{UID: sandbox.PodUID, Intent: fsm.Unwanted})
	case fsm.Unknown:
	}
}

// decideByRuntime asks the policy about a pod as the runtime describes it, if that is
// all that the policy could know.
func (s *source) decideByRuntime(sandbox *gate.Sandbox) Decision {
	if !s.synced || sandbox.Labels == nil || s.policyReadsSpec {
		return Decision{}
	}
	// A static pod runs even if its namespace does not exist.
	namespace := s.namespaces[sandbox.Namespace]
	if namespace == nil {
		namespace = &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: sandbox.Namespace}}
	}
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: sandbox.Namespace, Name: sandbox.Name, UID: types.UID(sandbox.PodUID),
			Labels: sandbox.Labels, Annotations: sandbox.Annotations,
		},
		Spec: corev1.PodSpec{NodeName: s.node},
	}
	return s.askPolicy(pod, namespace)
}

// release takes the end of a sandbox. A pod without a mirror ends with its last.
func (s *source) release(sandbox *gate.Sandbox) {
	s.mu.Lock()
	defer s.mu.Unlock()
	uid := sandbox.PodUID
	record := s.static[uid]
	if record == nil {
		return
	}
	record.drop(sandbox.ID)
	if len(record.sandboxes) > 0 {
		return
	}
	delete(s.static, uid)
	if record.mirrorless {
		s.machine.Delete(uid)
	}
}
