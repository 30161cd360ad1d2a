package dataplane

import (
	"context"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/examples/redirector/internal/proxy"
)

// Proxy is a [proxy.Client].
type Proxy interface {
	Has(ctx context.Context, sandbox proxy.Sandbox) (bool, error)
	Add(ctx context.Context, sandbox proxy.Sandbox, netns int) error
	Remove(ctx context.Context, sandbox proxy.Sandbox) error
}

// HandOver is the step that gives a pod's network namespace to the proxy.
type HandOver struct{ Proxy Proxy }

func sandboxOf(pod backend.StepPod) proxy.Sandbox {
	return proxy.Sandbox{Cookie: pod.Sandbox.Cookie, Namespace: pod.Namespace, Name: pod.Name, ServiceAccount: pod.ServiceAccount}
}

// Inspect implements [backend.Step].
func (h HandOver) Inspect(ctx context.Context, pod backend.StepPod) (backend.Finding, error) {
	has, err := h.Proxy.Has(ctx, sandboxOf(pod))
	if !has {
		return backend.Finding{Condition: backend.Missing}, err
	}
	return backend.Finding{Condition: backend.Current, Owned: true}, err
}

// Ensure implements [backend.Step].
func (h HandOver) Ensure(ctx context.Context, pod backend.StepPod) error {
	if err := backend.Checkpoint(ctx, "add"); err != nil {
		return err
	}
	return h.Proxy.Add(ctx, sandboxOf(pod), pod.Netns.FD())
}

// Remove implements [backend.Step]. Until then, the proxy keeps a dead pod's namespace alive.
func (h HandOver) Remove(ctx context.Context, pod backend.StepPod) error {
	if err := backend.Checkpoint(ctx, "remove"); err != nil {
		return err
	}
	return h.Proxy.Remove(ctx, sandboxOf(pod))
}
