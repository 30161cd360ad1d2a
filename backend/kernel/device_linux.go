package kernel

import (
	"net/netip"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// device is an interface inside a pod.
type device struct {
	Interface
	index    int
	eligible bool
	// link is the index of its peer or parent. If linksOut, that is in another
	// namespace, which the pod's knows as linkNetns.
	link      int
	linksOut  bool
	linkNetns int32
	// xdp is the program on its XDP hook, or zero.
	xdp     ebpf.ProgramID
	xdpMode XDPMode
}

// internal reports whether the device cannot itself carry a packet out of the
// pod, as a bridge, a tunnel or a veth pair that is all inside it.
func (d *device) internal() bool { return d.Loopback || d.Kind != "" && !d.linksOut }

// devices lists the namespace's interfaces, by index.
func (ns *netns) devices() ([]device, error) {
	const skipStats = 1 << 3 // RTEXT_FILTER_SKIP_STATS
	devices, err := dump(&ns.route, request(unix.RTM_GETLINK, unix.NLM_F_DUMP,
		nl.NewIfInfomsg(unix.AF_UNSPEC), nl.NewRtAttr(unix.IFLA_EXT_MASK, nl.Uint32Attr(skipStats))), parseDevice)
	slices.SortFunc(devices, func(a, b device) int { return a.index - b.index })
	return devices, during("list interfaces", err)
}

func parseDevice(reply []byte) (device, bool) {
	header := nl.DeserializeIfInfomsg(reply)
	d := device{index: int(header.Index), link: int(header.Index)}
	d.Up, d.Loopback = header.Flags&unix.IFF_UP != 0, header.Flags&unix.IFF_LOOPBACK != 0
	for kind, value := range attributes(reply[unix.SizeofIfInfomsg:]) {
		switch kind {
		case unix.IFLA_IFNAME:
			d.Name = unix.ByteSliceToString(value)
		case unix.IFLA_LINKINFO:
			d.Kind = unix.ByteSliceToString(attribute(value, unix.IFLA_INFO_KIND))
		case unix.IFLA_LINK:
			d.link = int(u32(value))
		case unix.IFLA_LINK_NETNSID:
			d.linksOut, d.linkNetns = true, int32(u32(value))
		case unix.IFLA_XDP:
			if id := u32(attribute(value, unix.IFLA_XDP_DRV_PROG_ID)); id != 0 {
				d.xdp, d.xdpMode = ebpf.ProgramID(id), XDPDriver
			} else if id := u32(attribute(value, unix.IFLA_XDP_SKB_PROG_ID)); id != 0 {
				d.xdp, d.xdpMode = ebpf.ProgramID(id), XDPGeneric
			}
		}
	}
	return d, true
}

// idOf returns the number by which ns knows another namespace, or -1. It is
// given out with the first list of interfaces that needs it, and never changes.
func (ns *netns) idOf(other *netns) (int32, error) {
	id := int32(unix.NETNSA_NSID_NOT_ASSIGNED)
	err := ns.exchange(request(unix.RTM_GETNSID, unix.NLM_F_ACK,
		nl.NewRtGenMsg(), nl.NewRtAttr(unix.NETNSA_FD, nl.Uint32Attr(uint32(other.fd)))),
		func(reply []byte) {
			if value := attribute(reply[align(unix.SizeofRtGenmsg):], unix.NETNSA_NSID); value != nil {
				id = int32(u32(value))
			}
		})
	return id, err
}

// pairedInto reports whether the device's other end is in the namespace with the
// given number. An index alone means nothing outside its own namespace, and a
// macvlan's link is its parent, which other pods share.
func (d *device) pairedInto(id int32) bool {
	return (d.Kind == "veth" || d.Kind == "netkit") && d.linksOut && id >= 0 && d.linkNetns == id
}

// holdsAny reports whether the namespace has one of the addresses.
func (ns *netns) holdsAny(ips []netip.Addr) (bool, error) {
	for _, ip := range ips {
		family := unix.AF_INET6
		if ip = plainIP(ip); ip.Is4() {
			family = unix.AF_INET
		}
		if held, err := ns.addresses(family); err != nil || slices.Contains(held, ip) {
			return err == nil, err
		}
	}
	return false, nil
}

// addresses lists the namespace's IP addresses of one family, or all.
func (ns *netns) addresses(family int) ([]netip.Addr, error) {
	ips, err := dump(&ns.route, request(unix.RTM_GETADDR, unix.NLM_F_DUMP, nl.NewIfAddrmsg(family)),
		func(reply []byte) (netip.Addr, bool) {
			// Where both are given, IFA_ADDRESS is the far end of the link.
			if local := attribute(reply[unix.SizeofIfAddrmsg:], unix.IFA_LOCAL); local != nil {
				return netip.AddrFromSlice(local)
			}
			return netip.AddrFromSlice(attribute(reply[unix.SizeofIfAddrmsg:], unix.IFA_ADDRESS))
		})
	return ips, during("list addresses", err)
}
