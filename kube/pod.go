package kube

import (
	"net/netip"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/podenroll/podenroll/fsm"
)

// kubeletUID returns the UID under which the pod runs, which for a static pod is
// not that of its API object.
func kubeletUID(pod *corev1.Pod) string {
	if isMirror(pod) {
		return pod.Annotations[corev1.MirrorPodAnnotationKey]
	}
	return string(pod.UID)
}

func isMirror(pod *corev1.Pod) bool { return pod.Annotations[corev1.MirrorPodAnnotationKey] != "" }

func isFinished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// versionOf returns the pod's resourceVersion, or zero if that is not a number.
func versionOf(pod *corev1.Pod) uint64 {
	version, err := strconv.ParseUint(pod.ResourceVersion, 10, 64)
	if err != nil {
		return 0
	}
	return version
}

// identify returns all that the machine may know of a pod, except for its intent
// and annotation.
func identify(pod *corev1.Pod) fsm.Pod {
	out := fsm.Pod{
		UID: kubeletUID(pod), Namespace: pod.Namespace, Name: pod.Name,
		Finished: isFinished(pod), Terminating: pod.DeletionTimestamp != nil, Version: versionOf(pod),
	}
	if isMirror(pod) {
		out.MirrorUID = string(pod.UID)
	}
	if pod.Spec.HostNetwork {
		return out // its IPs are the node's
	}
	reported := pod.Status.PodIPs
	if len(reported) == 0 {
		reported = []corev1.PodIP{{IP: pod.Status.PodIP}}
	}
	for _, entry := range reported {
		if ip, err := netip.ParseAddr(entry.IP); err == nil {
			out.IPs = append(out.IPs, ip.Unmap())
		}
	}
	return out
}

// conditionOf returns the status of a pod's condition, which is empty if the pod
// has none of that type.
func conditionOf(pod *corev1.Pod, kind corev1.PodConditionType) corev1.ConditionStatus {
	for _, c := range pod.Status.Conditions {
		if c.Type == kind {
			return c.Status
		}
	}
	return ""
}

// unmapped returns a runtime's IPs as the pod's status will have them.
func unmapped(ips []netip.Addr) []netip.Addr {
	out := make([]netip.Addr, len(ips))
	for i, ip := range ips {
		out[i] = ip.Unmap()
	}
	return out
}
