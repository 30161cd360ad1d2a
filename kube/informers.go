package kube

import (
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/tools/cache"
)

// resync is how often our informers hand their caches over again, which costs no
// request. It catches up with a Policy that reads more than its arguments.
const resync = time.Hour

// onNode selects the pods of one node.
func onNode(node string) string { return fields.OneTermEqualSelector("spec.nodeName", node).String() }

// informers returns the pod and namespace informers, and those of them that are
// ours to run.
func (c Config) informers() (pods, namespaces cache.SharedInformer, own []cache.SharedInformer, err error) {
	pods, namespaces = c.Pods, c.Namespaces
	if pods == nil {
		pods = coreinformers.NewFilteredPodInformer(c.Client, metav1.NamespaceAll, resync, nil, func(o *metav1.ListOptions) {
			o.FieldSelector = onNode(c.Node)
		})
		own = append(own, pods)
	}
	if namespaces == nil {
		namespaces = coreinformers.NewNamespaceInformer(c.Client, resync, nil)
		own = append(own, namespaces)
	}
	for _, informer := range own {
		if err := informer.SetTransform(c.trim); err != nil {
			return nil, nil, nil, err
		}
	}
	return pods, namespaces, own, nil
}

// trim keeps of an object only what this package, a policy and a step read.
func (c Config) trim(object any) (any, error) {
	switch o := object.(type) {
	case *corev1.Namespace:
		return &corev1.Namespace{ObjectMeta: trimMeta(o.ObjectMeta)}, nil
	case *corev1.Pod:
		pod := &corev1.Pod{
			ObjectMeta: trimMeta(o.ObjectMeta),
			Spec:       corev1.PodSpec{NodeName: o.Spec.NodeName, HostNetwork: o.Spec.HostNetwork, ServiceAccountName: o.Spec.ServiceAccountName},
			Status:     corev1.PodStatus{Phase: o.Status.Phase, PodIP: o.Status.PodIP, PodIPs: o.Status.PodIPs},
		}
		if status := conditionOf(o, c.Condition); status != "" {
			pod.Status.Conditions = []corev1.PodCondition{{Type: c.Condition, Status: status}}
		}
		if c.Gated && awaitsFirstContainer(o) {
			pod.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{}}}}
		}
		return pod, nil
	}
	return object, nil
}

func trimMeta(m metav1.ObjectMeta) metav1.ObjectMeta {
	// This annotation is a copy of the whole spec.
	if _, ok := m.Annotations[corev1.LastAppliedConfigAnnotation]; ok {
		m.Annotations = maps.Clone(m.Annotations)
		delete(m.Annotations, corev1.LastAppliedConfigAnnotation)
	}
	return metav1.ObjectMeta{
		Namespace: m.Namespace, Name: m.Name, UID: m.UID, ResourceVersion: m.ResourceVersion,
		CreationTimestamp: m.CreationTimestamp, DeletionTimestamp: m.DeletionTimestamp,
		Labels: m.Labels, Annotations: m.Annotations,
	}
}

// handler calls set with the object that has a name after each event, which is
// nil after a deletion. A tombstone's object may be stale or missing, so only
// its name is read.
func handler[T corev1.Pod | corev1.Namespace](set func(cache.ObjectName, *T)) cache.ResourceEventHandler {
	deliver := func(subject any, current *T) {
		if name, err := cache.DeletionHandlingObjectToName(subject); err == nil {
			set(name, current)
		}
	}
	put := func(object any) {
		if typed, ok := object.(*T); ok {
			deliver(object, typed)
		}
	}
	return cache.ResourceEventHandlerFuncs{
		AddFunc:    put,
		UpdateFunc: func(_, object any) { put(object) },
		DeleteFunc: func(object any) { deliver(object, nil) },
	}
}
