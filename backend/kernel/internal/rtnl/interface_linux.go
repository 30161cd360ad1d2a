package rtnl

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend/kernel/internal/failure"
)

// NetnsID is the number by which one namespace knows another.
type NetnsID int32

// NoNetnsID stands for a namespace that has been given no number.
const NoNetnsID NetnsID = unix.NETNSA_NSID_NOT_ASSIGNED

// The kinds of interfaces that callers tell apart.
const (
	// KindNetkit is the kind of both ends of a netkit pair.
	KindNetkit = "netkit"
	KindBridge = "bridge"
	// KindTun is the kind of a tun and of a tap.
	KindTun = "tun"
	// KindIFB is the kind of the interface through which a shaper passes packets.
	KindIFB = "ifb"
)

// internalKinds cannot carry a packet to another namespace unless the kernel names that
// as their link's. Some others can: a Geneve interface sends from the namespace that it
// was made in, and an Open vSwitch port to a switch in any. So does WireGuard, but that is
// nearly always the pod's own VPN.
var internalKinds = []string{
	KindBridge, KindTun, KindNetkit, "veth", "dummy", KindIFB, "nlmon", "vrf", "bond", "team",
	"vlan", "macvlan", "macvtap", "ipvlan", "ipvtap", "macsec",
	"vxlan", "ipip", "sit", "ip6tnl", "gre", "gretap", "erspan", "ip6gre", "ip6gretap", "ip6erspan", "vti", "vti6", "xfrm", "wireguard",
}

// Interface is a network interface.
type Interface struct {
	Index int
	Name  string
	// Kind is its driver. It is empty for loopback and for hardware.
	Kind         string
	Up, Loopback bool
	MTU          int
	// LinkIndex is the index of its peer or parent. If LinksOut, that is in another
	// namespace, which this one knows as LinkNetns.
	LinkIndex int
	LinksOut  bool
	LinkNetns NetnsID
	// XDP is what its XDP hook runs.
	XDP XDP

	// Ethernet tells that its packets begin with an Ethernet header.
	Ethernet bool
	// Enslaved tells that it is a port of a bridge, a bond or the like.
	Enslaved bool
	// Master is then the index of that.
	Master int
	// L3S tells that it is an ipvlan in l3s mode.
	L3S bool
	// Netkit is zero for any other kind.
	Netkit Netkit
}

// Netkit is how one end of a netkit pair is set up.
type Netkit struct {
	// Primary tells that it is the end through which both ends' hooks are managed.
	Primary bool
	// DropsByDefault tells that it drops what it sends while its hook is empty.
	DropsByDefault bool
}

// XDP is the state of an XDP hook.
type XDP struct {
	// Program is a program's ID, or zero if there is none.
	Program uint32
	// Generic tells that it runs in the network stack, and not in the driver.
	Generic bool
}

// Internal reports whether the interface cannot itself carry a packet out of its
// namespace, as a bridge, a tunnel or a veth pair that is all inside it.
func (i *Interface) Internal() bool {
	return i.Loopback || !i.LinksOut && slices.Contains(internalKinds, i.Kind)
}

// Paired reports whether the interface is one end of a pair.
func (i *Interface) Paired() bool { return i.Kind == "veth" || i.Kind == KindNetkit }

// PairedInto reports whether the interface's other end is in the given
// namespace. An index alone means nothing outside its own namespace, and a
// macvlan's link is its parent, which others share.
func (i *Interface) PairedInto(id NetnsID) bool {
	return i.Paired() && i.LinksOut && id != NoNetnsID && i.LinkNetns == id
}

// Interfaces lists the namespace's interfaces, by index.
func (c *Conn) Interfaces() ([]Interface, error) { return c.interfaces() }

func (c *Conn) interfaces(selectors ...nl.NetlinkRequestData) ([]Interface, error) {
	const skipStats = 1 << 3 // RTEXT_FILTER_SKIP_STATS
	request := newRequest(unix.RTM_GETLINK, unix.NLM_F_DUMP,
		nl.NewIfInfomsg(unix.AF_UNSPEC), nl.NewRtAttr(unix.IFLA_EXT_MASK, nl.Uint32Attr(skipStats)))
	request.Data = append(request.Data, selectors...)
	list, err := dump(c, request, parseInterface)
	slices.SortFunc(list, func(a, b Interface) int { return cmp.Compare(a.Index, b.Index) })
	return list, failure.During("list interfaces", err)
}

func parseInterface(reply []byte) (Interface, bool) {
	header := nl.DeserializeIfInfomsg(reply)
	found := Interface{
		Index:     int(header.Index),
		LinkIndex: int(header.Index),
		Up:        header.Flags&unix.IFF_UP != 0,
		Loopback:  header.Flags&unix.IFF_LOOPBACK != 0,
		Ethernet:  header.Type == unix.ARPHRD_ETHER || header.Type == unix.ARPHRD_LOOPBACK,
	}
	for kind, value := range attributes(reply[unix.SizeofIfInfomsg:]) {
		switch kind {
		case unix.IFLA_IFNAME:
			found.Name = unix.ByteSliceToString(value)
		case unix.IFLA_MTU:
			found.MTU = int(uint32Of(value))
		case unix.IFLA_LINKINFO:
			found.parseLinkInfo(value)
		case unix.IFLA_MASTER:
			found.Master = int(uint32Of(value))
			found.Enslaved = found.Master != 0
		case unix.IFLA_LINK:
			found.LinkIndex = int(uint32Of(value))
		case unix.IFLA_LINK_NETNSID:
			found.LinksOut = true
			found.LinkNetns = NetnsID(uint32Of(value))
		case unix.IFLA_XDP:
			found.XDP = parseXDP(value)
		}
	}
	return found, true
}

func (i *Interface) parseLinkInfo(info []byte) {
	const ipvlanL3S, netkitDrop = 2, 2 // IPVLAN_MODE_L3S, NETKIT_DROP
	i.Kind = unix.ByteSliceToString(attribute(info, unix.IFLA_INFO_KIND))
	switch data := attribute(info, unix.IFLA_INFO_DATA); i.Kind {
	case "ipvlan":
		mode := attribute(data, unix.IFLA_IPVLAN_MODE)
		i.L3S = len(mode) >= 2 && binary.NativeEndian.Uint16(mode) == ipvlanL3S
	case KindNetkit:
		i.Netkit.Primary = slices.Contains(attribute(data, unix.IFLA_NETKIT_PRIMARY), 1)
		i.Netkit.DropsByDefault = uint32Of(attribute(data, unix.IFLA_NETKIT_POLICY)) == netkitDrop
	}
}

func parseXDP(value []byte) XDP {
	if id := uint32Of(attribute(value, unix.IFLA_XDP_DRV_PROG_ID)); id != 0 {
		return XDP{Program: id}
	}
	if id := uint32Of(attribute(value, unix.IFLA_XDP_SKB_PROG_ID)); id != 0 {
		return XDP{Program: id, Generic: true}
	}
	return XDP{}
}

// NetnsID returns the number by which the socket's namespace knows the one that
// fd refers to. It is given out with the first list of interfaces that needs it,
// and never changes.
func (c *Conn) NetnsID(fd int) (NetnsID, error) {
	id := NoNetnsID
	request := newRequest(unix.RTM_GETNSID, unix.NLM_F_ACK, nl.NewRtGenMsg(), nl.NewRtAttr(unix.NETNSA_FD, nl.Uint32Attr(uint32(fd))))
	err := c.exchange(request, func(reply []byte) {
		if value := attribute(skip(reply, unix.SizeofRtGenmsg), unix.NETNSA_NSID); value != nil {
			id = NetnsID(uint32Of(value))
		}
	})
	return id, err
}

// NoProgram in place of a descriptor makes [Conn.ReplaceXDP] empty the hook.
const NoProgram = -1

// ReplaceXDP swaps the program oldFD on the interface's XDP hook for newFD,
// atomically and in the same mode. It fails with EEXIST if another program has
// come in the meantime, and with EBUSY if a link holds the hook.
func (c *Conn) ReplaceXDP(on *Interface, oldFD, newFD int) error {
	expected := nl.NewRtAttr(unix.IFLA_XDP_EXPECTED_FD, nl.Uint32Attr(uint32(oldFD)))
	return failure.During("replace the XDP program by netlink", c.setXDP(on.Index, on.XDP.Generic, newFD, unix.XDP_FLAGS_REPLACE, expected))
}

// AttachXDP puts a program on an empty XDP hook. If that has one, it fails with EBUSY, or
// with EEXIST if that one is in the other mode.
func (c *Conn) AttachXDP(index int, generic bool, fd int) error {
	return c.setXDP(index, generic, fd, unix.XDP_FLAGS_UPDATE_IF_NOEXIST)
}

func (c *Conn) setXDP(index int, generic bool, fd int, flags uint32, more ...*nl.RtAttr) error {
	var mode uint32 = unix.XDP_FLAGS_DRV_MODE
	if generic {
		mode = unix.XDP_FLAGS_SKB_MODE
	}
	header := nl.NewIfInfomsg(unix.AF_UNSPEC)
	header.Index = int32(index)
	xdp := nl.NewRtAttr(unix.IFLA_XDP|unix.NLA_F_NESTED, nil)
	xdp.AddRtAttr(unix.IFLA_XDP_FD, nl.Uint32Attr(uint32(fd)))
	for _, attr := range more {
		xdp.AddChild(attr)
	}
	xdp.AddRtAttr(unix.IFLA_XDP_FLAGS, nl.Uint32Attr(flags|mode))
	return c.change(unix.RTM_SETLINK, 0, header, xdp)
}
