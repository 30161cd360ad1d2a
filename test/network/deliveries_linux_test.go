package network

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/internal/testnet"
)

// delivery is one way in which a network gets packets from pod to pod.
type delivery struct {
	name string
	// build connects the pod under test and another.
	build func(r *rig, pod, other *testnet.Pod, mtu int)
	// later, if set, changes the network once the pod is enrolled. It returns what keeps it from that.
	later func(r *rig, pod *testnet.Pod) error
	// needsNetkit tells that Linux 6.1 cannot build it.
	needsNetkit bool
}

// The CNIs that use eBPF are stand-ins. All others are the real plugins.
var deliveries = []delivery{
	{name: "routed (ptp)", build: routed},
	{name: "bridge", build: bridged},
	{name: "bpf_redirect", build: redirected(asm.FnRedirect)},
	{name: "bpf_redirect_peer", build: redirected(asm.FnRedirectPeer)},
	{name: "netkit L2", build: netkit(netlink.NETKIT_MODE_L2), needsNetkit: true},
	{name: "netkit L3", build: netkit(netlink.NETKIT_MODE_L3), needsNetkit: true},
	{name: "macvlan", build: onUplink(`"type": "macvlan", "mode": "bridge"`)},
	{name: "ipvlan l2", build: onUplink(`"type": "ipvlan", "mode": "l2"`)},
	{name: "ipvlan l3", build: onUplink(`"type": "ipvlan", "mode": "l3"`)},
	{name: "ipvlan l3s", build: onUplink(`"type": "ipvlan", "mode": "l3s"`)},
	{name: "shaper before us", build: then(routed, (*rig).shape)},
	{name: "shaper after us", build: routed, later: (*rig).shape},
	{name: "CNI ends the chain, before us", build: then(routed, (*rig).endChain)},
	{name: "CNI ends the chain, after us", build: routed, later: (*rig).endChain},
}

type builder = func(r *rig, pod, other *testnet.Pod, mtu int)

func then(build builder, change func(*rig, *testnet.Pod) error) builder {
	return func(r *rig, pod, other *testnet.Pod, mtu int) {
		build(r, pod, other, mtu)
		r.must(change(r, pod))
	}
}

func routed(r *rig, pod, other *testnet.Pod, mtu int) {
	r.must(os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0o600))
	r.connect(`"type": "ptp"`, mtu, pod, other)
}

func bridged(r *rig, pod, other *testnet.Pod, mtu int) {
	name := fmt.Sprint("bridge", subnets)
	r.Cleanup(func() { r.must(r.node.Netlink.LinkDel(&netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: name}})) })
	r.connect(fmt.Sprintf(`"type": "bridge", "bridge": %q`, name), mtu, pod, other)
}

// onLink gives the pods their addresses, and makes them neighbours on their interfaces.
func (r *rig) onLink(pod, other *testnet.Pod) {
	r.Helper()
	for _, pair := range [][2]*testnet.Pod{{pod, other}, {other, pod}} {
		from, to := pair[0], pair[1]
		r.must(from.AddIPs(from.Veths[0].Index, from.IPs...))
		r.must(from.Netlink.RouteAdd(&netlink.Route{LinkIndex: from.Veths[0].Index, Scope: netlink.SCOPE_LINK, Dst: only(to.IPs[0])}))
	}
}

func only(ip netip.Addr) *net.IPNet { return &net.IPNet{IP: ip.AsSlice(), Mask: net.CIDRMask(32, 32)} }

// redirectTo loads a CNI's program that hands every packet to a pod.
func (r *rig) redirectTo(p *testnet.Pod, helper asm.BuiltinFunc) *ebpf.Program {
	r.Helper()
	return r.program("cni_deliver", asm.Mov.Imm(asm.R1, int32(p.Veths[0].Peer)), asm.Mov.Imm(asm.R2, 0), helper.Call(), asm.Return())
}

// redirected has a CNI's program on each peer deliver the packets.
func redirected(helper asm.BuiltinFunc) builder {
	return func(r *rig, pod, other *testnet.Pod, mtu int) {
		for _, p := range []*testnet.Pod{pod, other} {
			r.must(p.AddVeth())
			r.must(errors.Join(p.Netlink.LinkSetMTU(testnet.Link(p.Veths[0].Index), mtu), r.node.Netlink.LinkSetMTU(testnet.Link(p.Veths[0].Peer), mtu)))
		}
		r.onLink(pod, other)
		r.must(attachCNI(r.node.HostHook(pod.Veths[0].Peer), r.redirectTo(other, helper)))
		r.must(attachCNI(r.node.HostHook(other.Veths[0].Peer), r.redirectTo(pod, helper)))
	}
}

// attachCNI puts a program first on a hook, by the kernel's newest mechanism.
func attachCNI(hook testnet.TCHook, prog *ebpf.Program) error {
	if testnet.HaveTCX() {
		return hook.AddTCX(prog)
	}
	return hook.AddFilter(prog, 1, unix.ETH_P_ALL)
}

// endChain gives both hooks of the pod's peer a CNI's program that returns TC_ACT_OK.
func (r *rig) endChain(p *testnet.Pod) error {
	accepts, ingress := r.returning("cni_accept", 0), r.node.HostHook(p.Veths[0].Peer)
	return errors.Join(attachCNI(ingress, accepts), attachCNI(ingress.Egress(), accepts))
}

// addNetkit gives a pod a netkit that drops what it sends while its hook is empty.
func (r *rig) addNetkit(p *testnet.Pod, mode netlink.NetkitMode, mtu int) {
	r.Helper()
	outer := &netlink.Netkit{LinkAttrs: netlink.NewLinkAttrs(), Mode: mode, PeerPolicy: netlink.NETKIT_POLICY_BLACKHOLE}
	outer.Name, outer.MTU = fmt.Sprint("netkit", p.Cookie), mtu
	inner := netlink.NewLinkAttrs()
	inner.Name, inner.MTU, inner.Namespace = "eth0", mtu, netlink.NsFd(p.FD())
	outer.SetPeerAttrs(&inner)
	r.must(r.node.Netlink.LinkAdd(outer))
	r.noteInterface(p)
	r.must(errors.Join(r.node.Netlink.LinkSetUp(outer), p.Netlink.LinkSetUp(testnet.Link(p.Veths[0].Index))))
}

// deliverByNetkit has a CNI's program on one pod's netkit hook send its packets to another.
func (r *rig) deliverByNetkit(from, to *testnet.Pod) link.Link {
	r.Helper()
	attached, err := link.AttachNetkit(link.NetkitOptions{Interface: from.Veths[0].Peer, Program: r.redirectTo(to, asm.FnRedirect), Attach: ebpf.AttachNetkitPeer})
	r.must(err)
	r.closeLater(attached)
	return attached
}

func netkit(mode netlink.NetkitMode) builder {
	return func(r *rig, pod, other *testnet.Pod, mtu int) {
		r.addNetkit(pod, mode, mtu)
		r.addNetkit(other, mode, mtu)
		r.onLink(pod, other)
		r.deliverByNetkit(pod, other)
		r.deliverByNetkit(other, pod)
	}
}

// onUplink puts the pod on an interface of the host. The other pod stands for a machine
// at the far end of that, since packets from outside take another path than a sibling's.
func onUplink(settings string) builder {
	return func(r *rig, pod, other *testnet.Pod, mtu int) {
		r.must(other.AddVeth())
		far := other.Veths[0]
		r.must(errors.Join(other.Netlink.LinkSetMTU(testnet.Link(far.Index), mtu), r.node.Netlink.LinkSetMTU(testnet.Link(far.Peer), mtu)))
		uplink, err := r.node.Netlink.LinkByIndex(far.Peer)
		r.must(err)
		r.connect(fmt.Sprintf(`%s, "master": %q`, settings, uplink.Attrs().Name), mtu, pod)

		// In ipvlan's layer 3 modes the host routes for the pod, and nobody answers ARP for it.
		inner, err := pod.Netlink.LinkByName("eth0")
		r.must(err)
		r.must(errors.Join(
			other.AddIPs(far.Index, other.IPs...),
			other.Netlink.RouteAdd(&netlink.Route{LinkIndex: far.Index, Scope: netlink.SCOPE_LINK, Dst: only(pod.IPs[0])}),
			other.Netlink.NeighSet(&netlink.Neigh{LinkIndex: far.Index, State: netlink.NUD_PERMANENT, IP: pod.IPs[0].AsSlice(), HardwareAddr: inner.Attrs().HardwareAddr}),
			r.node.Netlink.RouteAdd(&netlink.Route{LinkIndex: far.Peer, Scope: netlink.SCOPE_LINK, Dst: only(other.IPs[0])}),
		))
	}
}
