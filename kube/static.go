package kube

import (
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/gate"
)

// This file is about static pods without a mirror, which only the runtime knows.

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
func keepLast[T string | sandboxIPs](list []T, newest T) []T {
	return append(list[max(len(list)+1-maxSandboxes, 0):], newest)
}

// lookupStatic is lookup for a static pod, which need not have a mirror. Unless the pod
// is unwanted, or Listed and of unknown intent, the machine must be told of it next.
func (s *source) lookupStatic(sandbox *gate.Sandbox) fsm.Pod {
	s.mu.Lock()
	defer s.mu.Unlock()
	uid := sandbox.PodUID
	if pod := s.starting(uid); pod.UID != "" {
		return pod
	}
	pod := fsm.Pod{UID: uid, Namespace: sandbox.Namespace, Name: sandbox.Name, Intent: s.intentByRuntime(sandbox), RuntimeOnly: true}
	enrolls := pod.Intent == fsm.Wanted || pod.Intent == fsm.Unknown && sandbox.Occasion != gate.Listed
	if enrolls && !slices.Contains(s.mirrorless[uid], sandbox.ID) {
		s.mirrorless[uid] = keepLast(s.mirrorless[uid], sandbox.ID)
	}
	return pod
}

// intentByRuntime asks the policy about a pod as the runtime describes it, if that is
// all that the policy could know.
func (s *source) intentByRuntime(sandbox *gate.Sandbox) fsm.Intent {
	if !s.synced || sandbox.Labels == nil || s.policyReadsSpec {
		return fsm.Unknown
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
	if s.policy(pod, namespace) {
		return fsm.Wanted
	}
	return fsm.Unwanted
}

// release takes the end of a sandbox. A pod without a mirror ends with its last.
func (s *source) release(sandbox *gate.Sandbox) {
	s.mu.Lock()
	defer s.mu.Unlock()
	uid := sandbox.PodUID
	ids, known := s.mirrorless[uid]
	if !known {
		return
	}
	s.mirrorless[uid] = slices.DeleteFunc(ids, func(id string) bool { return id == sandbox.ID })
	if len(s.mirrorless[uid]) == 0 {
		delete(s.mirrorless, uid)
		s.machine.Delete(uid)
	}
}
