package kernel

import (
	"net/netip"
	"slices"

	"github.com/podenroll/podenroll/backend/kernel/internal/netns"
	"github.com/podenroll/podenroll/backend/kernel/internal/rtnl"
)

// exit is how packets get from a namespace to the host's. It tells a sandbox from a
// namespace that a pod has made for itself.
type exit uint8

const (
	// noInterface means that it has only loopback.
	noInterface exit = iota
	// noExit means that its interfaces end in a program, or in the pod.
	noExit
	// indirectExit leads through a third namespace, as some CNIs make.
	indirectExit
	// directExit is hardware, or an interface that links into the host's namespace.
	directExit
)

func (e exit) reachesHost() bool { return e == directExit || e == indirectExit }

// exitOf returns the best exit of ns, given its interfaces. None leads through another
// namespace with one of the pod's IPs: that would be the sandbox, and ns nested in it.
func (b *Backend) exitOf(ns *netns.Netns, interfaces []rtnl.Interface, podIPs []netip.Addr) (exit, error) {
	if direct, err := ns.Touches(b.host, interfaces); err != nil {
		return noExit, err
	} else if direct {
		return directExit, nil
	}
	for _, i := range interfaces {
		if !i.LinksOut {
			continue
		}
		if reaches, err := ns.ReachesThrough(i.LinkNetns, b.host, podIPs); err != nil {
			return noExit, err
		} else if reaches {
			return indirectExit, nil
		}
	}
	// Some tunnel drivers put an interface, which is down, into every namespace.
	if slices.ContainsFunc(interfaces, func(i rtnl.Interface) bool { return i.LinksOut || i.Up && !i.Loopback }) {
		return noExit, nil
	}
	return noInterface, nil
}

// isUserspaceSandbox reports whether ns looks as gVisor leaves a sandbox: connected to
// the host, and without any address that a pod could have.
func (b *Backend) isUserspaceSandbox(ns *netns.Netns) (bool, error) {
	addresses, err := ns.Route.Addresses()
	if err != nil || slices.ContainsFunc(addresses, netip.Addr.IsGlobalUnicast) {
		return false, err
	}
	interfaces, err := ns.Route.Interfaces()
	if err != nil {
		return false, err
	}
	return ns.Touches(b.host, interfaces)
}
