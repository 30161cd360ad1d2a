package kernel

import (
	"context"
	"errors"
	"slices"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/discover"
	"github.com/podenroll/podenroll/backend/kernel/internal/netns"
	"github.com/podenroll/podenroll/backend/kernel/internal/pins"
)

// An IP alone does not show whose a namespace is. The API server can show a pod
// with an IP that has gone to the next pod, and a namespace that the runtime has
// leaked can still hold one. This file has the checks against both.

var errAmbiguous = errors.New("several network namespaces hold the pod's IP, and no process shows which is the pod's")

// judgeByIPAlone decides on an unmarked namespace that holds the pod's IP. SameIP
// has all that were seen to hold one.
func (b *Backend) judgeByIPAlone(pod backend.Pod, ns *netns.Netns, sameIP []backend.Sandbox) (accepted bool, err error) {
	if b.isHomeOfAnother(pod.UID, ns) {
		return false, nil
	}
	for _, other := range sameIP {
		if other.Cookie == ns.Cookie {
			continue
		}
		isRival, err := b.couldBeSandboxOf(pod, other)
		if err != nil {
			return false, err
		}
		if isRival {
			return false, errAmbiguous
		}
	}
	return true, nil
}

// couldBeSandboxOf reports whether nothing rules out that other is the pod's.
func (b *Backend) couldBeSandboxOf(pod backend.Pod, other backend.Sandbox) (bool, error) {
	if other.Cookie == b.host.Cookie {
		return false, nil
	}
	// An ADD tells of a new sandbox, and so rules out the pod's own marked ones too.
	if marker := b.store.MarkerOf(other.Cookie); marker != nil && (marker.UID != pod.UID || pod.Added) {
		return false, nil
	}
	ns, err := netns.Open(other.Path, b.home)
	if errors.Is(err, backend.ErrNoSandbox) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	defer ns.Close()
	holdsIP, err := ns.Route.HoldsAny(pod.IPs)
	if !holdsIP || b.isHomeOfAnother(pod.UID, ns) {
		return false, err
	}
	interfaces, err := ns.Route.Interfaces()
	if err != nil {
		return false, err
	}
	found, err := b.exitOf(ns, interfaces, pod.IPs)
	return found.reachesHost(), err
}

// residents reports whether, by the last scan of processes, the namespace with the given
// inode has a process of the pod uid, and whether it has one of another pod.
func (b *Backend) residents(uid string, inode uint64) (own, foreign bool) {
	for _, view := range b.resolvers.ProcessViews() {
		viewOwn, viewForeign := view.Residents(uid, inode)
		own = own || viewOwn
		foreign = foreign || viewForeign
	}
	return own, foreign
}

// isUserspaceSandboxOfAnother is isHomeOfAnother for a namespace without addresses. Such
// a pod has processes in other namespaces too, as gVisor's file server is.
func (b *Backend) isUserspaceSandboxOfAnother(uid string, ns *netns.Netns) (bool, error) {
	inode, err := ns.Inode()
	if err != nil {
		return false, err
	}
	if own, foreign := b.residents(uid, inode); own || !foreign {
		return false, nil
	}
	return b.isUserspaceSandbox(ns)
}

// isHomeOfAnother reports whether, by the last scan of processes, another pod than
// uid lives in ns.
func (b *Backend) isHomeOfAnother(uid string, ns *netns.Netns) bool {
	inode, err := ns.Inode()
	if err != nil {
		return false
	}
	hostInode, err := b.host.Inode()
	if err != nil {
		return false
	}
	return slices.ContainsFunc(b.resolvers.ProcessViews(), func(view discover.ProcessView) bool {
		return view.HomeOfAnother(uid, inode, hostInode)
	})
}

// settleDispute finds out whether ns, the marker's sandbox, is really another pod's:
//  1. The runtime gives pod B's sandbox its IP. It has no process yet.
//  2. The API server still shows that IP for pod A, which finds and marks the sandbox.
//  3. B's first process starts. B asks for the sandbox, is refused, and disputes it.
//  4. A's next call comes here, and sees that only B's processes live there. The
//     sandbox now counts as gone for A, whose teardown frees it for B.
//
// Without step 4, B would wait for ever.
func (b *Backend) settleDispute(ctx context.Context, marker *pins.Marker, ns *netns.Netns) (ownedByOtherPod bool, err error) {
	if !marker.Disputed() {
		return false, nil
	}
	if err := b.rescanProcesses(ctx); err != nil {
		return false, err
	}
	if b.isHomeOfAnother(marker.UID, ns) {
		return true, nil
	}
	ownedByOtherPod, err = b.isUserspaceSandboxOfAnother(marker.UID, ns)
	if err == nil && !ownedByOtherPod {
		marker.DismissDispute()
	}
	return ownedByOtherPod, err
}

func (b *Backend) rescanProcesses(ctx context.Context) error {
	for _, view := range b.resolvers.ProcessViews() {
		if err := view.Rescan(ctx); err != nil {
			return err
		}
	}
	return nil
}
