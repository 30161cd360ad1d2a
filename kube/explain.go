package kube

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/podenroll/podenroll/fsm"
)

const (
	// mostChanges bounds those that one reason names.
	mostChanges = 4
	// mostProbes bounds the labels, and the annotations, without which a Policy is asked again.
	mostProbes = 32
)

// explainer tells the flight recorder why pods are not wanted. A Policy gives no reason, so
// it works one out. It runs under the source's lock.
type explainer struct {
	record func(uid, why string)
	policy Policy // nil with Config.Decide
	last   map[string]judged
}

// judged is a pod as it was last decided.
type judged struct {
	pod       *corev1.Pod
	namespace *corev1.Namespace
	wanted    bool
	why       string
	// turned tells that why is the change which made the pod unwanted, and so stays true.
	turned bool
}

// take follows each update of a pod that has not finished.
func (x *explainer) take(uid string, pod *corev1.Pod, namespace *corev1.Namespace, decision Decision) {
	if decision.Intent == fsm.Unknown {
		return
	}
	before, known := x.last[uid]
	now := judged{pod: pod, namespace: namespace, wanted: decision.Intent == fsm.Wanted}
	switch {
	case now.wanted:
	case pod.Spec.HostNetwork:
		now.why = "it uses the host's network"
	case decision.Reason != "":
		now.why = decision.Reason
	case before.wanted:
		now.why, now.turned = now.whatChanged(&before), true
	case before.turned || known && len(now.changesSince(&before)) == 0:
		now.why, now.turned = before.why, before.turned
	default:
		now.why = x.whatKeepsOut(&now)
	}
	x.last[uid] = now
	if !now.wanted {
		x.record(uid, now.why)
	}
}

func (j *judged) whatChanged(before *judged) string {
	changes := j.changesSince(before)
	switch {
	case len(changes) == 0:
		return "the policy has changed its answer, and no label or annotation has changed"
	case len(changes) > mostChanges:
		changes = append(changes[:mostChanges], fmt.Sprintf("and %d more changes", len(changes)-mostChanges))
	}
	return strings.Join(changes, "; ")
}

// changesSince gives no annotation's value, which may be anything.
func (j *judged) changesSince(before *judged) (changes []string) {
	var namespace, earlier corev1.Namespace // a pod on the host's network is judged without one
	if j.namespace != nil && before.namespace != nil {
		namespace, earlier = *j.namespace, *before.namespace
	}
	itsNamespace := fmt.Sprintf("the namespace %q", j.pod.Namespace)
	changes = slices.Concat(
		labelChanges("the pod", before.pod.Labels, j.pod.Labels), labelChanges(itsNamespace, earlier.Labels, namespace.Labels),
	)
	if len(changes) > 0 {
		return changes
	}
	for _, key := range changedKeys(before.pod.Annotations, j.pod.Annotations) {
		changes = append(changes, fmt.Sprintf("the annotation %q has changed on the pod", key))
	}
	for _, key := range changedKeys(earlier.Annotations, namespace.Annotations) {
		changes = append(changes, fmt.Sprintf("the annotation %q has changed on %s", key, itsNamespace))
	}
	return changes
}

func labelChanges(object string, before, now map[string]string) (changes []string) {
	for _, key := range changedKeys(before, now) {
		old, had := before[key]
		value, has := now[key]
		switch {
		case !has:
			changes = append(changes, fmt.Sprintf("the label %q was removed from %s", key+"="+old, object))
		case !had:
			changes = append(changes, fmt.Sprintf("the label %q was added to %s", key+"="+value, object))
		default:
			changes = append(changes, fmt.Sprintf("the label %q took the place of %q on %s", key+"="+value, key+"="+old, object))
		}
	}
	return changes
}

func changedKeys(before, now map[string]string) (keys []string) {
	for key, old := range before {
		if value, has := now[key]; !has || value != old {
			keys = append(keys, key)
		}
	}
	for key := range now {
		if _, had := before[key]; !had {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// whatKeepsOut is for a pod that this daemon has never wanted. It looks for a label or an
// annotation of the pod without which the policy would.
func (x *explainer) whatKeepsOut(j *judged) string {
	if x.policy == nil {
		return "the policy does not want it, and gives no reason"
	}
	for _, key := range firstKeys(j.pod.Labels) {
		probe := *j.pod
		probe.Labels = without(probe.Labels, key)
		if x.policy(&probe, j.namespace) {
			return fmt.Sprintf("the label %q on the pod keeps it out", key+"="+j.pod.Labels[key])
		}
	}
	for _, key := range firstKeys(j.pod.Annotations) {
		probe := *j.pod
		probe.Annotations = without(probe.Annotations, key)
		if x.policy(&probe, j.namespace) {
			return fmt.Sprintf("the annotation %q on the pod keeps it out", key)
		}
	}
	return fmt.Sprintf("the policy selects neither the pod nor the namespace %q", j.pod.Namespace)
}

func firstKeys(all map[string]string) []string {
	return slices.Sorted(maps.Keys(all))[:min(len(all), mostProbes)]
}

func without(all map[string]string, key string) map[string]string {
	rest := maps.Clone(all)
	delete(rest, key)
	return rest
}
