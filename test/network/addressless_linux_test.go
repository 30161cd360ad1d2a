package network

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/internal/testnet"
)

// packetSocket opens one on the pod's eth0, for all protocols.
func (r *rig) packetSocket(p *testnet.Pod) *os.File {
	r.Helper()
	return r.packetSocketOn(p, r.bringUp(p, "eth0").Attrs().Index)
}

// packetSocketOn opens one on an interface or, for the index zero, on all.
func (r *rig) packetSocketOn(p *testnet.Pod, index int) *os.File {
	r.Helper()
	var fd int
	r.must(p.Do(func() (err error) {
		fd, err = unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
		return err
	}))
	socket := os.NewFile(uintptr(fd), "packet socket")
	r.closeLater(socket)
	r.must(unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: nl.Swap16(unix.ETH_P_ALL), Ifindex: index}))
	return socket
}

// frameReader reads from a packet socket in place of a UDP socket.
type frameReader struct {
	net.PacketConn
	frames *os.File
}

func (f frameReader) SetReadDeadline(t time.Time) error { return f.frames.SetReadDeadline(t) }

func (f frameReader) ReadFrom(buf []byte) (int, net.Addr, error) {
	n, err := f.frames.Read(buf)
	return n, nil, err
}

// leakedToAPacketSocket is leaked for a receiver with a network stack of its own.
func (r *rig) leakedToAPacketSocket(from, to *testnet.Pod) int {
	r.Helper()
	// The UDP socket keeps the kernel from answering with an error that quotes the packet.
	sender, receiver, frames := r.listen(from), r.listen(to), r.packetSocket(to)
	defer sender.Close()
	defer receiver.Close()
	defer frames.Close()
	target := netip.AddrPortFrom(to.IPs[0], uint16(receiver.LocalAddr().(*net.UDPAddr).Port))
	return r.count(frameReader{receiver, frames}, func(payload string) error {
		_, err := sender.WriteToUDPAddrPort([]byte(payload), target)
		return err
	})
}

// takeAddresses leaves the pod's eth0 without an IPv4 address.
func (r *rig) takeAddresses(p *testnet.Pod) {
	r.Helper()
	eth0 := r.bringUp(p, "eth0")
	addresses, err := p.Netlink.AddrList(eth0, netlink.FAMILY_V4)
	r.must(err)
	for _, address := range addresses {
		r.must(p.Netlink.AddrDel(eth0, &address))
	}
}

// moveAddressToLoopback lets the kernel's stack go on receiving from an eth0 without an address.
func (r *rig) moveAddressToLoopback(p *testnet.Pod) {
	r.Helper()
	r.takeAddresses(p)
	r.must(p.AddIPs(r.bringUp(p, "lo").Attrs().Index, p.IPs...))
}

func TestMatrixWithoutAnAddress(t *testing.T) {
	testnet.RequireVM(t)
	for _, mode := range mechanisms() {
		var lines []string
		for _, d := range deliveries {
			// An ipvlan is found by its address, and so gets nothing without one.
			if d.needsNetkit && !testnet.HaveTCX() || strings.HasPrefix(d.name, "ipvlan") {
				continue
			}
			t.Run(fmt.Sprintf("%s/%s", mode, d.name), func(t *testing.T) {
				lines = append(lines, newRig(t).measureWithoutAnAddress(d, mode))
			})
		}
		const head = "| Delivery | The kernel's stack | A packet socket | A packet socket, with generic XDP added | Gated, with `UserspaceStack` |\n" +
			"| --- | --- | --- | --- | --- |\n"
		compareSection(t, heading(t, mode)+", without an address", head, lines)
	}
}

// measureWithoutAnAddress returns a line of the manual's table.
func (r *rig) measureWithoutAnAddress(d delivery, mode kernel.TCMode) string {
	pod, other := r.emptyPods()
	d.build(r, pod, other, 1500)
	cfg := kernel.Config{Inbound: r.programs.TC, TCMode: mode}
	if stack, socket := r.leaked(other, pod), r.leakedToAPacketSocket(other, pod); stack != burst || socket != burst {
		r.Fatalf("without a program %d and %d of %d forbidden packets arrive", stack, socket, burst)
	}
	gated := r.measureGated(d, mode, pod, other)
	daemon := r.start(cfg)
	if d.later != nil { // a runtime takes the address only once the CNI is done
		r.must(errors.Join(pod.Close(), other.Close(), r.node.Settle()))
		pod, other = r.emptyPods()
		d.build(r, pod, other, 1500)
		r.enforce(daemon, pod)
		r.must(d.later(r, pod))
		r.moveAddressToLoopback(pod)
	}
	stack := cell{verdict: verdictOf(r.enroll(daemon, pod)), leaks: r.leaked(other, pod) > 0}
	r.packetSocket(pod)
	socket := cell{verdict: verdictOf(r.enroll(daemon, pod)), leaks: r.leakedToAPacketSocket(other, pod) > 0}
	r.must(daemon.Close())

	cfg.XDP, cfg.XDPMode = r.programs.XDP, kernel.XDPGeneric
	remedied := cell{verdict: verdictOf(r.enroll(r.start(cfg), pod)), leaks: r.leakedToAPacketSocket(other, pod) > 0}
	dishonest := socket.verdict == backend.Covered && socket.leaks || socket.verdict == backend.Bypassed && !socket.leaks
	if stack.leaks || remedied.leaks || dishonest {
		r.Errorf("the kernel's stack: %+v; a packet socket: %+v; with the remedy: %+v", stack, socket, remedied)
	}
	return fmt.Sprintf("| %s | %s | %s | %s | %s |\n", d.name, stack, socket, remedied, gated)
}

// measureGated enrolls a pod with UserspaceStack, and then takes its address without a check.
// It leaves the pod without an address or a program.
func (r *rig) measureGated(d delivery, mode kernel.TCMode, pod, other *testnet.Pod) (got cell) {
	daemon := r.start(kernel.Config{Inbound: r.programs.TC, TCMode: mode, UserspaceStack: true})
	got.verdict = verdictOf(r.admit(daemon, pod), nil)
	if d.later != nil {
		got.harms = d.later(r, pod) != nil
		got.verdict = verdictOf(r.enroll(daemon, pod))
	}
	r.moveAddressToLoopback(pod)
	got.leaks = r.leakedToAPacketSocket(other, pod) > 0
	if got.verdict == backend.Covered && got.leaks {
		r.Error("the gated pod is covered, and forbidden packets pass")
	}
	r.optOut(daemon, pod)
	return got
}

func TestInboundStaysInThePodBelowAVLAN(t *testing.T) {
	r, pod, other := on(t, bridged)
	for _, p := range []*testnet.Pod{pod, other} {
		r.takeAddresses(p)
		vlan := &netlink.Vlan{LinkAttrs: named("vlan7"), VlanId: 7}
		vlan.ParentIndex = p.Veths[0].Index
		r.must(p.Netlink.LinkAdd(vlan))
		r.must(p.Netlink.AddrAdd(r.bringUp(p, "vlan7"), &netlink.Addr{IPNet: &net.IPNet{IP: p.IPs[0].AsSlice(), Mask: net.CIDRMask(24, 32)}}))
	}
	if n := r.leaked(other, pod); n != burst {
		t.Fatalf("without a program %d of %d forbidden packets arrive", n, burst)
	}
	daemon := r.start(kernel.Config{Inbound: r.programs.TC})
	hooks := r.enforce(daemon, pod).Hooks
	if n := r.leaked(other, pod); n > 0 || len(hooks) != 1 || hooks[0].Point != "tc-ingress" || hooks[0].Verdict != backend.Covered {
		t.Errorf("%d forbidden packets pass the hooks %+v", n, hooks)
	}
	r.must(pod.Netlink.LinkDel(r.bringUp(pod, "vlan7")))
	if h := r.enforce(daemon, pod).Hooks[0]; h.Point != "peer-tc-egress" {
		t.Errorf("without the VLAN the program is on %s", h.Point)
	}
}
