// Package gate is the question that a container runtime asks a daemon before a pod
// may start: is this sandbox enforced?
//
// Packages gate/cni and gate/nri carry the question, and a kube.Enroller answers it.
// docs/reference/gate.md is the manual.
package gate

import (
	"context"
	"net/netip"
)

// Sandbox is what the runtime tells of a pod's sandbox.
type Sandbox struct {
	// PodUID is the UID under which the kubelet runs the pod. It is required.
	PodUID string
	// Namespace and Name are the pod's.
	Namespace, Name string
	// ID is the runtime's name for the sandbox. A pod can have several in its life.
	ID string
	// NetnsPath is a file that refers to the sandbox's network namespace, as the
	// runtime sees it.
	NetnsPath string
	// IPs are the sandbox's addresses. A wanted pod needs at least one.
	IPs []netip.Addr
	// Labels and Annotations are the pod's. Nil means that the runtime does not tell,
	// and not that there are none.
	Labels, Annotations map[string]string
	// Occasion is why the question is asked.
	Occasion Occasion
}

// Occasion is why a runtime asks about a sandbox.
type Occasion int

const (
	// Starting means that the sandbox is being started, and has no container yet.
	Starting Occasion = iota
	// Rechecking means that the sandbox was started before, and that the runtime waits
	// for the answer again: it is about to add a container, or checks the network.
	Rechecking
	// Listed means that the daemon has found the sandbox among those that the runtime
	// already has. Nothing waits for the answer.
	Listed
)

// Keeper decides whether a sandbox may start. Its methods are called concurrently.
type Keeper interface {
	// Admit returns nil once containers may run in the sandbox: it is enforced, or its
	// pod is not wanted. Any error holds the pod. Its text names the step that failed,
	// and is meant for the pod's Events.
	//
	// Admit returns soon after ctx ends, and needs a deadline there. It may be called
	// again for the same sandbox, and then looks again.
	Admit(ctx context.Context, sandbox Sandbox) error
	// Release tells that the runtime has given a sandbox up. Only PodUID and ID are
	// read. It does not block, and may come twice, without an Admit, or never.
	Release(sandbox Sandbox)
}

// Stats counts the wanted pods that a gate has not held.
type Stats struct {
	// Ungated counts the sandboxes that started without passing the gate.
	Ungated uint64
	// WithoutIP counts the pods that have been on the node for two minutes with no IP
	// in their status, and have not come to the gate.
	WithoutIP uint64
}
