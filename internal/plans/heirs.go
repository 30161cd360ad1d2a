package plans

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/podenroll/podenroll/backend"
)

// ownIPs returns those of a note's IPs that its Remove is told: all that no other sandbox has
// taken over. For a step that outlives a reboot, the other's note is not enough:
//  1. Pod B gets pod A's IP, and a note. Its Ensure fails before it has done anything.
//  2. A's Remove is not told the IP, and leaves it in a set.
//  3. A reboot ends B's note, and the step lists neither pod. The IP would stay for ever.
func (s *session) ownIPs(ctx context.Context, step *step, n *Note, staying []*Note) ([]netip.Addr, error) {
	hasHeir := func(ip netip.Addr) bool { return len(s.runner.notes.heirs(n, ip, staying)) > 0 }
	lister, lists := step.Step.(backend.StepLister)
	if !lists || !slices.ContainsFunc(n.IPs, hasHeir) {
		return slices.DeleteFunc(slices.Clone(n.IPs), hasHeir), nil
	}
	held, err := askList(ctx, lister)
	if err != nil {
		return nil, fmt.Errorf("list: %w", err)
	}
	return slices.DeleteFunc(slices.Clone(n.IPs), func(ip netip.Addr) bool {
		return slices.ContainsFunc(s.runner.notes.heirs(n, ip, staying), func(heir *Note) bool { return mayHold(held, heir, ip) })
	}), nil
}

// mayHold reports whether a step's list leaves it possible that a note's sandbox has the IP.
func mayHold(held []backend.StepPod, n *Note, ip netip.Addr) bool {
	return slices.ContainsFunc(held, func(pod backend.StepPod) bool {
		sameSandbox := pod.UID == n.UID && (pod.Sandbox.Cookie == 0 || pod.Sandbox.Cookie == n.Cookie)
		return sameSandbox && (len(pod.IPs) == 0 || slices.Contains(pod.IPs, ip))
	})
}
