package nodetest

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"testing"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend/kernel/kerneltest"
)

// Route lets ordinary sockets reach a pod's IPs from the host and from other pods, as a CNI would.
// unplug deletes its interface, as the CNI's DEL does.
func Route(t testing.TB, pod *kerneltest.Pod) (unplug func()) {
	t.Helper()
	var eth0 netlink.Link
	Must(t, pod.Do(func() (err error) {
		eth0, err = netlink.LinkByName("eth0")
		return err
	}))
	peer, err := netlink.LinkByIndex(eth0.Attrs().ParentIndex)
	Must(t, err)
	for _, ip := range pod.IPs {
		gateway, setting := netip.MustParseAddr("169.254.1.1"), "ipv4/ip_forward"
		if ip.Is6() {
			gateway, setting = netip.MustParseAddr("fd00:1::1"), "ipv6/conf/all/forwarding"
			Must(t, os.WriteFile("/proc/sys/net/ipv6/conf/"+peer.Attrs().Name+"/disable_ipv6", []byte("0"), 0))
		}
		Must(t, os.WriteFile("/proc/sys/net/"+setting, []byte("1"), 0))
		Must(t, netlink.AddrAdd(peer, &netlink.Addr{IPNet: netlink.NewIPNet(gateway.AsSlice()), Flags: unix.IFA_F_NODAD}))
		Must(t, reach(peer, ip, eth0.Attrs().HardwareAddr))
		Must(t, pod.Do(func() error {
			err := reach(eth0, gateway, peer.Attrs().HardwareAddr)
			return errors.Join(err, netlink.RouteAdd(&netlink.Route{LinkIndex: eth0.Attrs().Index, Gw: gateway.AsSlice()}))
		}))
	}
	return func() { Must(t, netlink.LinkDel(peer)) }
}

func reach(link netlink.Link, ip netip.Addr, mac net.HardwareAddr) error {
	index := link.Attrs().Index
	return errors.Join(
		netlink.RouteAdd(&netlink.Route{LinkIndex: index, Dst: netlink.NewIPNet(ip.AsSlice()), Scope: netlink.SCOPE_LINK}),
		netlink.NeighSet(&netlink.Neigh{LinkIndex: index, IP: ip.AsSlice(), HardwareAddr: mac, State: netlink.NUD_PERMANENT}),
	)
}
