package nri

import (
	"fmt"
	"maps"
	"net/netip"

	"github.com/containerd/nri/pkg/api"

	"github.com/podenroll/podenroll/gate"
)

// describe turns the runtime's account of a sandbox into the keeper's.
func describe(pod *api.PodSandbox, occasion gate.Occasion) (gate.Sandbox, error) {
	sandbox := gate.Sandbox{
		PodUID:    pod.GetUid(),
		Namespace: pod.GetNamespace(),
		Name:      pod.GetName(),
		ID:        pod.GetId(),
		NetnsPath: networkNamespace(pod).GetPath(),
		// An empty map arrives as nil, which would tell the keeper that it is not known.
		Labels:      map[string]string{},
		Annotations: map[string]string{},
		Occasion:    occasion,
	}
	maps.Copy(sandbox.Labels, pod.GetLabels())
	maps.Copy(sandbox.Annotations, pod.GetAnnotations())
	for _, text := range pod.GetIps() {
		ip, err := netip.ParseAddr(text)
		if err != nil {
			return gate.Sandbox{}, fmt.Errorf("the runtime gave the sandbox a bad IP: %w", err)
		}
		sandbox.IPs = append(sandbox.IPs, ip.Unmap())
	}
	return sandbox, nil
}

// networkNamespace returns nil if the runtime names none.
func networkNamespace(pod *api.PodSandbox) *api.LinuxNamespace {
	for _, namespace := range pod.GetLinux().GetNamespaces() {
		if namespace.GetType() == "network" {
			return namespace
		}
	}
	return nil
}

// usesHostNetwork reports whether the sandbox has namespaces, and none for the network.
// An empty list proves nothing: containerd sends one when it cannot read the sandbox's spec.
func usesHostNetwork(pod *api.PodSandbox) bool {
	return len(pod.GetLinux().GetNamespaces()) > 0 && networkNamespace(pod) == nil
}

// isDead reports whether a listed sandbox has no process. The runtime lists such a one
// until the kubelet removes it, with IPs that may be another pod's by now.
func isDead(pod *api.PodSandbox) bool { return pod.GetPid() == 0 }
