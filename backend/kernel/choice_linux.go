package kernel

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/discover"
	"github.com/podenroll/podenroll/backend/kernel/internal/netns"
	"github.com/podenroll/podenroll/backend/kernel/internal/pins"
	"github.com/podenroll/podenroll/backend/kernel/internal/rtnl"
)

var errAmbiguousWithoutIP = errors.New("the pod has processes in several network namespaces without an address, and nothing shows which is its sandbox")

var errOnlyNested = fmt.Errorf("%w: a process of the pod is in a namespace that has its IP, but no interface to the host, as in one that the pod has made; "+
	"if that is the sandbox, as on a tap, let the daemon see the runtime's netns folder", backend.ErrNoSandbox)

// sandboxChoice judges the candidates of one Resolve. It takes a convincing one at once,
// and keeps weaker ones in case the search finds no better.
type sandboxChoice struct {
	b   *Backend
	pod backend.Pod

	// interfaces are those of the candidate that was taken, if it took a list to tell.
	interfaces []rtnl.Interface
	// seenMarkers are those of the pod's markers whose sandboxes were among the candidates.
	seenMarkers []*pins.Marker
	// withoutIP have a way out to the host, and no address.
	withoutIP []addresslessSandbox
	// withoutExit is the first that holds the pod's IP, and has no way out. It may be zero.
	withoutExit backend.Sandbox
	// passedOver tells that one which holds the pod's IP was taken for a nested namespace.
	passedOver bool
}

type addresslessSandbox struct {
	backend.Sandbox
	inode uint64
	// marker is the pod's, or nil.
	marker *pins.Marker
}

// try takes ns for the pod's sandbox, or turns it down for now. It may open or settle
// a dispute over it.
func (c *sandboxChoice) try(ctx context.Context, ns *netns.Netns, candidate discover.Candidate) (accepted bool, err error) {
	if ns.Cookie == c.b.host.Cookie {
		return false, nil
	}
	marker := c.b.store.MarkerOf(ns.Cookie)
	markedForPod := marker != nil && marker.UID == c.pod.UID
	markedForOther := marker != nil && marker.UID != c.pod.UID
	if markedForPod {
		c.seenMarkers = append(c.seenMarkers, marker)
	} else if candidate.Proof == discover.ByMemory {
		return false, nil // the path has been reused
	}
	holdsIP, err := ns.Route.HoldsAny(c.pod.IPs)
	if err != nil {
		return false, err
	}
	if !holdsIP {
		if !markedForPod && !c.namedByADD(candidate) && candidate.Proof != discover.ByProcess {
			return false, nil
		}
		if userspace, err := c.b.isUserspaceSandbox(ns); !userspace {
			return false, err
		}
	}
	if markedForOther {
		if candidate.Proof == discover.ByProcess {
			marker.Dispute()
		}
		return false, marker.Conflict()
	}
	if c.pod.Added && !sameNetnsFile(ns.Path, c.pod.NetnsPath) && (markedForPod || folderVisible(c.pod.NetnsPath)) {
		return false, nil // another sandbox with the same IPs
	}
	if markedForPod {
		if ownedByOtherPod, err := c.b.settleDispute(ctx, marker, ns); err != nil || ownedByOtherPod {
			return false, err
		}
		if c.wasResolvedForTheseIPs(marker) {
			return true, nil
		}
	}
	if holdsIP {
		return c.tryWithIP(ns, candidate, markedForPod)
	}
	return c.tryWithoutIP(ctx, ns, candidate, marker)
}

func (c *sandboxChoice) namedByADD(candidate discover.Candidate) bool {
	return c.pod.Added && candidate.Proof == discover.ByPath
}

func (c *sandboxChoice) wasResolvedForTheseIPs(marker *pins.Marker) bool {
	return slices.ContainsFunc(c.pod.IPs, func(ip netip.Addr) bool { return slices.Contains(marker.Memo.ResolvedFor, ip) })
}

// tryWithIP keeps out a namespace that the pod has made and given a copy of its IP, as
// rootless Podman does.
func (c *sandboxChoice) tryWithIP(ns *netns.Netns, candidate discover.Candidate, marked bool) (accepted bool, err error) {
	if candidate.Proof == discover.ByPath {
		return true, nil
	}
	if !marked && candidate.Proof == discover.ByIP {
		if len(c.newByCgroup()) > 0 {
			return false, nil // a process outranks an IP, which a leaked namespace can hold
		}
		if accepted, err := c.b.judgeByIPAlone(c.pod, ns, candidate.SameIP); !accepted {
			return false, err
		}
	}
	interfaces, err := ns.Route.Interfaces()
	if err != nil {
		return false, err
	}
	found, err := c.b.exitOf(ns, interfaces, c.pod.IPs)
	if err != nil {
		return false, err
	}
	if found.reachesHost() || marked && found == noInterface {
		c.interfaces = interfaces
		return true, nil
	}
	// Two may be sandboxes all the same: one that an ADD named earlier, and one that the
	// runtime lists. That may be on a tap which a program outside holds, or not connected yet.
	mayBeSandbox := marked || candidate.Proof != discover.ByProcess
	if !mayBeSandbox {
		c.passedOver = true
	} else if c.withoutExit.Cookie == 0 {
		c.withoutExit = ns.Sandbox()
	}
	return false, nil
}

// tryWithoutIP takes only the word of an ADD at once. A marker or a process may be that
// of an earlier sandbox, which lingers beside the one that has the pod's IP.
func (c *sandboxChoice) tryWithoutIP(ctx context.Context, ns *netns.Netns, candidate discover.Candidate, marker *pins.Marker) (accepted bool, err error) {
	if c.namedByADD(candidate) {
		// An ADD can come late, when its path has gone to another pod.
		if err := c.b.rescanProcesses(ctx); err != nil {
			return false, err
		}
		ownedByOtherPod, err := c.b.isUserspaceSandboxOfAnother(c.pod.UID, ns)
		return err == nil && !ownedByOtherPod, err
	}
	inode, err := ns.Inode()
	if err != nil {
		return false, err
	}
	found := addresslessSandbox{Sandbox: ns.Sandbox(), inode: inode, marker: marker}
	if !slices.ContainsFunc(c.withoutIP, func(s addresslessSandbox) bool { return s.Cookie == ns.Cookie }) {
		c.withoutIP = append(c.withoutIP, found)
	}
	return false, nil
}

// newByCgroup returns the unmarked sandboxes without an address in which the pod has a
// process, and no other pod has. Of two pods in one, either may be the visitor.
func (c *sandboxChoice) newByCgroup() []backend.Sandbox {
	var found []backend.Sandbox
	for _, s := range c.withoutIP {
		if s.marker != nil {
			continue
		}
		if own, foreign := c.b.residents(c.pod.UID, s.inode); own && !foreign {
			found = append(found, s.Sandbox)
		}
	}
	return found
}

// fallBack returns the best of the weaker candidates, given the error of a search that
// took none. An unmarked sandbox comes first, since a marked one keeps its programs anyway.
func (c *sandboxChoice) fallBack(searchErr error) (backend.Sandbox, error) {
	if !errors.Is(searchErr, backend.ErrNoSandbox) && !errors.Is(searchErr, backend.ErrConflict) {
		return backend.Sandbox{}, searchErr // it may have missed a better one
	}
	if found := c.newByCgroup(); len(found) > 1 {
		return backend.Sandbox{}, errAmbiguousWithoutIP
	} else if len(found) == 1 {
		return found[0], nil
	}
	for _, s := range c.withoutIP {
		if s.marker == nil {
			continue
		}
		// If it was resolved for other IPs, the pod has moved on, unless it still lives there.
		if own, _ := c.b.residents(c.pod.UID, s.inode); own || len(s.marker.Memo.ResolvedFor) == 0 {
			c.remember(s.Sandbox)
			return s.Sandbox, nil
		}
	}
	if c.withoutExit.Cookie != 0 {
		return c.withoutExit, nil
	}
	if c.passedOver && errors.Is(searchErr, backend.ErrNoSandbox) {
		return backend.Sandbox{}, errOnlyNested
	}
	return backend.Sandbox{}, searchErr
}

// remember notes the result in its marker, if it has one, and so saves the next search.
func (c *sandboxChoice) remember(sandbox backend.Sandbox) {
	for _, marker := range c.seenMarkers {
		if marker.Cookie == sandbox.Cookie {
			marker.NoteFoundAt(sandbox.Path)
			marker.Memo.ResolvedFor = slices.Clone(c.pod.IPs)
			return
		}
	}
}
