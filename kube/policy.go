package kube

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Policy reports whether a pod should be enrolled. It is asked whenever the pod
// or its namespace changes, and for a CNI ADD; never about a pod that uses the
// host's network or whose namespace is not known, and about one that has finished
// only for an ADD. With [Config.Gated] it is also asked about finished pods, and
// about those on the host's network as if they were not, only to warn of them.
//
// With the flight recorder on, it is also asked about an unwanted pod as if that lacked one of
// its labels or annotations, to tell which keeps it out.
//
// It must be quick, and must neither change its arguments nor call the Enroller, except
// for [Enroller.Reconsider] and [Enroller.ReconsiderAll].
//
// The Enroller's own informers keep names, labels, annotations and the service account
// for it: a policy that reads more of a pod's spec needs [Config.Pods].
type Policy func(pod *corev1.Pod, namespace *corev1.Namespace) bool

// LabelPolicy returns the Policy that wants a pod if its own labels or its
// namespace's match optIn, unless its own match one of optOut. Each is a label
// selector as kubectl takes it, such as "example.com/mode in (audit, enforce)".
func LabelPolicy(optIn string, optOut ...string) (Policy, error) {
	in, err := labels.Parse(optIn)
	if err != nil {
		return nil, fmt.Errorf("kube: the opt-in selector %q: %w", optIn, err)
	}
	if in.Matches(labels.Set{}) {
		return nil, fmt.Errorf("kube: the opt-in selector %q needs no label, so it would match in every namespace", optIn)
	}
	outs := make([]labels.Selector, len(optOut))
	for i, text := range optOut {
		outs[i], err = labels.Parse(text)
		if err != nil {
			return nil, fmt.Errorf("kube: the opt-out selector %q: %w", text, err)
		}
		if outs[i].Empty() {
			return nil, fmt.Errorf("kube: the opt-out selector %q is empty, so it would match every pod", text)
		}
	}
	return func(pod *corev1.Pod, namespace *corev1.Namespace) bool {
		own := labels.Set(pod.Labels)
		if slices.ContainsFunc(outs, func(out labels.Selector) bool { return out.Matches(own) }) {
			return false
		}
		return in.Matches(own) || in.Matches(labels.Set(namespace.Labels))
	}, nil
}

// KmeshAnnotation is Kmesh's mark, for [Config.Annotation].
const KmeshAnnotation = "kmesh.net/redirection=enabled"

// KmeshPolicy is the [Policy] of Kmesh. It wants a pod if the pod or its
// namespace has the label istio.io/dataplane-mode=kmesh, unless the pod has that
// label set to none, has an Istio sidecar, or is a waypoint. As in Kmesh, the
// labels' values may be in any letter case, except that none must be lower case.
func KmeshPolicy(pod *corev1.Pod, namespace *corev1.Namespace) bool {
	const mode = "istio.io/dataplane-mode"
	_, sidecar := pod.Annotations["sidecar.istio.io/status"]
	waypoint := strings.EqualFold(pod.Labels["gateway.istio.io/managed"], "istio.io-mesh-controller")
	if sidecar || waypoint || pod.Spec.HostNetwork || pod.Labels[mode] == "none" {
		return false
	}
	return strings.EqualFold(pod.Labels[mode], "kmesh") || strings.EqualFold(namespace.Labels[mode], "kmesh")
}
