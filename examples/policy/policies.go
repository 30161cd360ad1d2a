package main

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"
)

// portPolicies is the resource of crd.yaml.
var portPolicies = schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "portpolicies"}

type portPolicy struct {
	Spec struct {
		PodLabels map[string]string `json:"podLabels"`
		OpenPorts []int64           `json:"openPorts"`
	} `json:"spec"`
}

// policies is a cache of the cluster's port policies.
type policies struct{ informer cache.SharedIndexInformer }

func newPolicies(ctx context.Context, client dynamic.Interface) policies {
	resource := client.Resource(portPolicies)
	source := &cache.ListWatch{
		ListFunc:  func(o metav1.ListOptions) (runtime.Object, error) { return resource.List(ctx, o) },
		WatchFunc: func(o metav1.ListOptions) (watch.Interface, error) { return resource.Watch(ctx, o) },
	}
	byNamespace := cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc}
	return policies{cache.NewSharedIndexInformer(source, &unstructured.Unstructured{}, 0, byNamespace)}
}

// watch fills the cache until ctx ends. It calls changed once that has synced, even if it is
// empty, and after each change.
func (p policies) watch(ctx context.Context, changed func()) error {
	_, err := p.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(any) { changed() },
		UpdateFunc: func(_, _ any) { changed() },
		DeleteFunc: func(any) { changed() },
	})
	if err != nil {
		return err
	}
	go p.informer.Run(ctx.Done())
	go func() {
		if cache.WaitForCacheSync(ctx.Done(), p.synced) {
			changed()
		}
	}()
	return nil
}

func (p policies) synced() bool { return p.informer.HasSynced() }

// openPorts returns the ports of all policies that select the pod, and whether any does.
func (p policies) openPorts(pod *corev1.Pod) (ports []uint16, selected bool, err error) {
	objects, err := p.informer.GetIndexer().ByIndex(cache.NamespaceIndex, pod.Namespace)
	if err != nil {
		return nil, false, err
	}
	for _, item := range objects {
		object := item.(*unstructured.Unstructured)
		var policy portPolicy
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &policy); err != nil {
			return nil, false, fmt.Errorf("the policy %q: %w", object.GetName(), err)
		}
		if !labels.SelectorFromSet(policy.Spec.PodLabels).Matches(labels.Set(pod.Labels)) {
			continue
		}
		selected = true
		for _, port := range policy.Spec.OpenPorts {
			if port < 1 || port > 65535 {
				return nil, false, fmt.Errorf("the policy %q opens the port %d: want 1 to 65535", object.GetName(), port)
			}
			ports = append(ports, uint16(port))
		}
	}
	return ports, selected, nil
}
