package testnet

import (
	"bytes"
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Datagram is one UDP packet between a pod's first IPv4 address and a remote one.
type Datagram struct {
	Remote netip.Addr
	// Port is the receiver's. Zero means any.
	Port    uint16
	Payload []byte
}

// end is one end of a veth, with the address that it has for a Datagram.
type end struct {
	handle *netlink.Handle
	do     func(func() error) error
	index  int
	ip     netip.Addr
}

// Deliver sends a datagram through the pod's first interface, with the host standing in for
// the remote address, and reports whether it has arrived. Unlike a Wire's, it is no broadcast.
func (p *Pod) Deliver(d Direction, datagram Datagram) (arrived bool, err error) {
	first := slices.IndexFunc(p.IPs, netip.Addr.Is4)
	if first < 0 || len(p.Veths) == 0 || !datagram.Remote.Is4() {
		return false, errors.New("a packet needs a pod with an interface and an IPv4 address, and a remote IPv4 address")
	}
	host := end{p.node.Netlink, func(fn func() error) error { return fn() }, p.Veths[0].Peer, datagram.Remote}
	pod := end{p.Netlink, p.Do, p.Veths[0].Index, p.IPs[first]}
	remote := &netlink.Addr{IPNet: &net.IPNet{IP: host.ip.AsSlice(), Mask: net.CIDRMask(32, 32)}}
	if err := host.handle.AddrReplace(Link(host.index), remote); err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, host.handle.AddrDel(Link(host.index), remote)) }()
	if d == ToPod {
		return host.sendTo(pod, datagram)
	}
	return pod.sendTo(host, datagram)
}

func (e end) sendTo(other end, datagram Datagram) (arrived bool, err error) {
	if err := e.learn(other); err != nil {
		return false, err
	}
	receiver, err := other.listen(datagram.Port)
	if err != nil {
		return false, err
	}
	defer receiver.Close()
	sender, err := e.listen(0)
	if err != nil {
		return false, err
	}
	defer sender.Close()
	// A link loses packets for a moment after it comes up, or XDP is turned on.
	const attempts, patience = 4, 50 * time.Millisecond
	buf := make([]byte, len(datagram.Payload)+1)
	for range attempts {
		_, err := sender.WriteTo(datagram.Payload, receiver.LocalAddr())
		droppedOnTheWayOut := errors.Is(err, unix.ENOBUFS) || errors.Is(err, unix.EPERM)
		if err != nil && !droppedOnTheWayOut {
			return false, err
		}
		if err := receiver.SetReadDeadline(time.Now().Add(patience)); err != nil {
			return false, err
		}
		n, _, err := receiver.ReadFrom(buf)
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return err == nil && bytes.Equal(buf[:n], datagram.Payload), err
		}
	}
	return false, nil
}

// learn spares the sender ARP, which a program may drop.
func (e end) learn(other end) error {
	link, err := other.handle.LinkByIndex(other.index)
	if err != nil {
		return err
	}
	return e.handle.NeighSet(&netlink.Neigh{LinkIndex: e.index, IP: other.ip.AsSlice(), HardwareAddr: link.Attrs().HardwareAddr, State: netlink.NUD_PERMANENT})
}

// listen binds to the interface too, so that no route is needed.
func (e end) listen(port uint16) (conn net.PacketConn, err error) {
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		var bindErr error
		err := raw.Control(func(fd uintptr) {
			bindErr = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_BINDTOIFINDEX, e.index)
		})
		return errors.Join(err, bindErr)
	}}
	err = e.do(func() (err error) {
		conn, err = config.ListenPacket(context.Background(), "udp4", netip.AddrPortFrom(e.ip, port).String())
		return err
	})
	return conn, err
}
