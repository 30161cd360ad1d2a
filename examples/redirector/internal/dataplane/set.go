package dataplane

import (
	"context"
	"net/netip"
	"slices"

	"github.com/podenroll/podenroll/backend"
)

// ProbeSource is the address from which the kubelet's probes reach the members of the host's
// set. The rules in a pod let it past the proxy.
const ProbeSource = "169.254.77.1"

// HostSet is a set of IPv4 addresses on the host. Add and Delete succeed if there is nothing to do.
type HostSet interface {
	Has(ctx context.Context, ip netip.Addr) (bool, error)
	Add(ctx context.Context, ip netip.Addr) error
	Delete(ctx context.Context, ip netip.Addr) error
}

// Membership is the step that keeps a pod's IPv4 addresses in the set.
type Membership struct{ Set HostSet }

// Inspect implements [backend.Step].
func (m Membership) Inspect(ctx context.Context, pod backend.StepPod) (backend.Finding, error) {
	finding := backend.Finding{Condition: backend.Current}
	for _, ip := range ipv4(pod) {
		has, err := m.Set.Has(ctx, ip)
		switch {
		case err != nil:
			return backend.Finding{}, err
		case has:
			finding.Owned = true
		default:
			finding.Condition = backend.Missing
		}
	}
	return finding, nil
}

// Ensure implements [backend.Step].
func (m Membership) Ensure(ctx context.Context, pod backend.StepPod) error {
	return changeEach(ctx, "add", pod, m.Set.Add)
}

// Remove implements [backend.Step].
func (m Membership) Remove(ctx context.Context, pod backend.StepPod) error {
	return changeEach(ctx, "delete", pod, m.Set.Delete)
}

func changeEach(ctx context.Context, name string, pod backend.StepPod, change func(context.Context, netip.Addr) error) error {
	for _, ip := range ipv4(pod) {
		if err := backend.Checkpoint(ctx, name); err != nil {
			return err
		}
		if err := change(ctx, ip); err != nil {
			return err
		}
	}
	return nil
}

func ipv4(pod backend.StepPod) []netip.Addr {
	return slices.DeleteFunc(slices.Clone(pod.IPs), netip.Addr.Is6)
}
