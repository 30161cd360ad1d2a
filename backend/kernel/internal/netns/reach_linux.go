package netns

import (
	"net/netip"
	"slices"

	"github.com/podenroll/podenroll/backend/kernel/internal/rtnl"
)

// Touches reports whether one of the interfaces belongs to hardware, may do so, or links
// into the host's namespace. They must have been listed through ns.
func (ns *Netns) Touches(host *Netns, interfaces []rtnl.Interface) (bool, error) {
	hostID, err := ns.IDOf(host)
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(interfaces, func(i rtnl.Interface) bool {
		if i.LinksOut {
			return i.LinkNetns == hostID && hostID != rtnl.NoNetnsID
		}
		return !i.Internal()
	}), nil
}

// ReachesThrough reports whether the namespace that ns knows as far touches the host, or
// links to one that does, however many lie between. A way does not count if it leads back
// through ns, or through a namespace that holds one of the barred IPs.
func (ns *Netns) ReachesThrough(far rtnl.NetnsID, host *Netns, barred []netip.Addr) (bool, error) {
	queue := []rtnl.NetnsID{far}
	for next := 0; next < len(queue); next++ {
		interfaces, err := ns.interfacesUnlessBarred(queue[next], barred)
		if err != nil {
			return false, err
		}
		if touches, err := ns.Touches(host, interfaces); err != nil || touches {
			return touches, err
		}
		self, err := ns.IDOf(ns)
		if err != nil {
			return false, err
		}
		for _, i := range interfaces {
			if i.LinksOut && i.LinkNetns != self && !slices.Contains(queue, i.LinkNetns) {
				queue = append(queue, i.LinkNetns)
			}
		}
	}
	return false, nil
}

func (ns *Netns) interfacesUnlessBarred(id rtnl.NetnsID, barred []netip.Addr) ([]rtnl.Interface, error) {
	if len(barred) > 0 {
		if holds, err := ns.Route.HoldsAnyIn(id, barred); err != nil || holds {
			return nil, err
		}
	}
	return ns.Route.InterfacesIn(id)
}
