package network

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/internal/testnet"
)

// on returns a rig with two pods on a network.
func on(t *testing.T, build builder) (r *rig, pod, other *testnet.Pod) {
	t.Helper()
	r = newRig(t)
	pod, other = r.emptyPods()
	build(r, pod, other, 1500)
	return r, pod, other
}

func needTCX(t *testing.T) {
	t.Helper()
	testnet.RequireVM(t)
	if !testnet.HaveTCX() {
		t.Skip("the kernel has neither TCX nor netkit")
	}
}

func (r *rig) wantHook(report backend.Report, point, mode string) {
	r.Helper()
	if h := report.Hooks[0]; h.Point != point || h.Mode != mode {
		r.Fatalf("the program is on %s by %s, want %s by %s", h.Point, h.Mode, point, mode)
	}
}

// leakedPastTheQdisc is leaked for a sender with CAP_NET_RAW, which hands its frames
// straight to the driver.
func (r *rig) leakedPastTheQdisc(from, to *testnet.Pod) int {
	r.Helper()
	var socket int
	r.must(from.Do(func() (err error) {
		socket, err = unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
		return err
	}))
	defer unix.Close(socket)
	r.must(unix.SetsockoptInt(socket, unix.SOL_PACKET, unix.PACKET_QDISC_BYPASS, 1))
	receiver := r.listen(to)
	defer receiver.Close()
	broadcast := &unix.SockaddrLinklayer{
		Protocol: nl.Swap16(unix.ETH_P_IP), Ifindex: from.Veths[0].Index, Halen: 6, Addr: [8]byte{0xff, 0xff, 0xff, 0xff, 0xff, 0xff},
	}
	return r.count(receiver, func(payload string) error {
		return unix.Sendto(socket, datagram(from, to, receiver.LocalAddr().(*net.UDPAddr).Port, payload), 0, broadcast)
	})
}

// datagram returns an IPv4 packet with a UDP payload.
func datagram(from, to *testnet.Pod, port int, payload string) []byte {
	const ipHeader, udpHeader, ttl = 20, 8, 64
	packet := make([]byte, ipHeader+udpHeader)
	packet[0], packet[8], packet[9] = 4<<4|ipHeader/4, ttl, unix.IPPROTO_UDP
	binary.BigEndian.PutUint16(packet[2:], uint16(len(packet)+len(payload)))
	copy(packet[12:], from.IPs[0].AsSlice())
	copy(packet[16:], to.IPs[0].AsSlice())
	var sum uint32
	for i := 0; i < ipHeader; i += 2 {
		sum += uint32(binary.BigEndian.Uint16(packet[i:]))
	}
	binary.BigEndian.PutUint16(packet[10:], ^uint16(sum+sum>>16))
	binary.BigEndian.PutUint16(packet[ipHeader:], 1)
	binary.BigEndian.PutUint16(packet[ipHeader+2:], uint16(port))
	binary.BigEndian.PutUint16(packet[ipHeader+4:], uint16(udpHeader+len(payload)))
	return append(packet, payload...)
}

func TestOutboundOnTheHostsSideSeesWhatSkipsThePodsEgress(t *testing.T) {
	// By cls_bpf it goes there if the peer has a qdisc already.
	networks := map[string]builder{"cls_bpf": then(bridged, func(r *rig, p *testnet.Pod) error {
		return r.node.HostHook(p.Veths[0].Peer).AddFilter(r.returning("cni_accept", 0), 1, unix.ETH_P_ALL)
	})}
	if testnet.HaveTCX() {
		networks["tcx"], networks["netkit"] = bridged, netkit(netlink.NETKIT_MODE_L2)
	}
	for mode, build := range networks {
		t.Run(mode, func(t *testing.T) {
			r, pod, other := on(t, build)
			daemon := r.start(kernel.Config{TCPodEgress: r.programs.TC})
			r.enforce(daemon, pod)
			if n := r.leakedPastTheQdisc(pod, other); n != burst {
				t.Fatalf("the control: %d of %d pass the pod's egress", n, burst)
			}
			r.optOut(daemon, pod)
			cfg := kernel.Config{Outbound: r.programs.TC}
			if mode == "cls_bpf" {
				cfg.TCMode = kernel.TCClsBPF
			}
			r.wantHook(r.enforce(r.start(cfg), pod), "peer-tc-ingress", mode)
			if n := r.leakedPastTheQdisc(pod, other); n != 0 {
				t.Errorf("%d forbidden packets pass", n)
			}
		})
	}
}

func TestOutboundInThePodIsDoubtfulWhileAPacketSocketIsOpen(t *testing.T) {
	r, pod, _ := on(t, bridged)
	daemon := r.start(kernel.Config{Outbound: r.programs.TC, TCMode: kernel.TCClsBPF})
	r.wantHook(r.enforce(daemon, pod), "tc-egress", "cls_bpf")
	for _, c := range []struct {
		boundTo string
		index   int
		want    backend.Verdict
	}{
		{"eth0", pod.Veths[0].Index, backend.Doubtful},
		{"nothing", 0, backend.Doubtful},
		{"loopback", r.bringUp(pod, "lo").Attrs().Index, backend.Covered},
	} {
		socket := r.packetSocketOn(pod, c.index)
		if h := r.inspect(daemon, pod).Hooks[0]; h.Verdict != c.want || strings.Contains(h.Cause, "CAP_NET_RAW") != (c.want == backend.Doubtful) {
			t.Errorf("with a socket bound to %s: %s: %s", c.boundTo, h.Verdict, h.Cause)
		}
		r.must(socket.Close())
	}
	if h := r.inspect(daemon, pod).Hooks[0]; h.Verdict != backend.Covered {
		t.Errorf("without one: %s: %s", h.Verdict, h.Cause)
	}
}

func TestAProgramDoesNotMoveToWhereItWouldBeRefused(t *testing.T) {
	needTCX(t)
	for name, c := range map[string]struct {
		build builder
		next  kernel.Config
	}{
		"from netkit to TCX":  {netkit(netlink.NETKIT_MODE_L2), kernel.Config{Strict: true}},
		"from TCX to cls_bpf": {then(routed, (*rig).shape), kernel.Config{TCMode: kernel.TCClsBPF, TCPriority: 2}},
	} {
		t.Run(name, func(t *testing.T) {
			r, pod, other := on(t, c.build)
			daemon := r.start(kernel.Config{Outbound: r.programs.TC})
			r.enforce(daemon, pod)
			r.must(daemon.Close())
			c.next.TC = r.programs.TC
			daemon = r.start(c.next)
			if _, err := r.enroll(daemon, pod); !errors.Is(err, backend.ErrBypassed) {
				t.Errorf("got %v, want the move refused", err)
			}
			if n := r.leaked(pod, other); n > 0 {
				t.Errorf("%d forbidden packets pass", n)
			}
			r.optOut(daemon, pod)
			if n := r.leaked(pod, other); n != burst {
				t.Errorf("without a program %d of %d forbidden packets arrive", n, burst)
			}
		})
	}
}

func TestAMoveToANetkitsHookKeepsTheOldLinkUntilTheNewIsPinned(t *testing.T) {
	needTCX(t)
	r, pod, other := on(t, netkit(netlink.NETKIT_MODE_L2))
	daemon := r.start(kernel.Config{TC: r.programs.TC})
	r.wantHook(r.enforce(daemon, pod), "peer-tc-ingress", "tcx")
	r.must(daemon.Close())

	daemon = r.start(kernel.Config{Outbound: r.programs.TC})
	inTheWay := fmt.Sprintf("%s/daemon/programs/new-link@%d", r.node.BPFFS, pod.Cookie)
	r.must(os.MkdirAll(inTheWay+"/full", 0o700))
	report, err := r.enroll(daemon, pod)
	if err == nil {
		t.Fatal("the new link was pinned, so nothing is tested")
	}
	r.must(os.RemoveAll(inTheWay))
	if left, err := r.node.HostHook(pod.Veths[0].Peer).Programs(); err != nil || len(left) != 1 {
		t.Fatalf("the old hook runs %v (%v), and the report is %+v", left, err, report)
	}

	r.wantHook(r.enforce(daemon, pod), "peer-tc-ingress", "netkit")
	r.must(daemon.Close())
	left, err := r.node.HostHook(pod.Veths[0].Peer).Programs()
	if n := r.leaked(pod, other); n > 0 || err != nil || len(left) > 0 {
		t.Errorf("%d forbidden packets pass, and the old hook runs %v (%v)", n, left, err)
	}
}

func TestOutboundMovesIntoThePodOnceAndStays(t *testing.T) {
	needTCX(t)
	r, pod, _ := on(t, routed)
	daemon := r.start(kernel.Config{Outbound: r.programs.TC})
	r.wantHook(r.enforce(daemon, pod), "peer-tc-ingress", "tcx")
	r.must(r.endChain(pod))
	if r.inspect(daemon, pod).Enforced() {
		t.Fatal("it counts as enforced behind a program that ends the chain")
	}
	r.wantHook(r.enforce(daemon, pod), "tc-egress", "tcx")
	r.must(daemon.Close())
	r.wantHook(r.enforce(r.start(kernel.Config{Outbound: r.programs.TC}), pod), "tc-egress", "tcx")
	if left, err := r.node.HostHook(pod.Veths[0].Peer).Programs(); err != nil || len(left) != 1 {
		t.Errorf("the peer runs %v (%v), want only the CNI's program", left, err)
	}
}

func TestOutboundDoesNotLiftANetkitsDefault(t *testing.T) {
	needTCX(t)
	r := newRig(t)
	pod, other := r.emptyPods()
	r.addNetkit(pod, netlink.NETKIT_MODE_L2, 1500)
	r.addNetkit(other, netlink.NETKIT_MODE_L2, 1500)
	r.onLink(pod, other)
	daemon := r.start(kernel.Config{Outbound: r.programs.TC})
	cni := r.deliverByNetkit(pod, other)
	r.wantHook(r.enforce(daemon, pod), "peer-tc-ingress", "netkit")
	r.must(testnet.DetachLink(cni))
	r.wantHook(r.enforce(daemon, pod), "tc-egress", "tcx")
}

func TestANetkitLinkIsUpgradedAndReplaced(t *testing.T) {
	needTCX(t)
	r, pod, other := on(t, netkit(netlink.NETKIT_MODE_L3))
	for _, step := range []struct {
		cfg   kernel.Config
		mode  string
		leaks int
	}{
		{kernel.Config{Outbound: r.returning("first_version", -1)}, "netkit", burst},
		{kernel.Config{Outbound: r.programs.TC}, "netkit", 0},
		{kernel.Config{TC: r.programs.TC}, "tcx", burst}, // behind the CNI again
	} {
		daemon := r.start(step.cfg)
		r.wantHook(r.enforce(daemon, pod), "peer-tc-ingress", step.mode)
		r.must(daemon.Close())
		if n := r.leaked(pod, other); n != step.leaks {
			t.Errorf("on %s, with the daemon gone, %d forbidden packets pass, want %d", step.mode, n, step.leaks)
		}
	}
}

func TestAProgramThatEndsTheChainIsNamedOrKeptFromTheCNIs(t *testing.T) {
	for _, mode := range mechanisms() {
		t.Run(string(mode), func(t *testing.T) {
			r, pod, other := on(t, routed)
			r.must(r.node.HostHook(pod.Veths[0].Peer).AddFilter(r.programs.TC, 2, unix.ETH_P_ALL)) // the CNI's policy
			accepts, handsOn := r.returning("accepts", 0), r.returning("hands_on", -1)
			for name, c := range map[string]struct {
				cfg   kernel.Config
				skips bool
			}{
				"TC that accepts":       {kernel.Config{TC: accepts}, true},
				"TC that hands on":      {kernel.Config{TC: handsOn}, false},
				"Outbound that accepts": {kernel.Config{Outbound: accepts}, false},
			} {
				c.cfg.TCMode = mode
				daemon := r.start(c.cfg)
				skipped := r.enforce(daemon, pod).Hooks[0].Skipped
				if leaks := r.leaked(pod, other) > 0; leaks != c.skips || (len(skipped) == 1 && skipped[0].Name == testnet.TCName) != c.skips {
					t.Errorf("%s: the CNI's policy is skipped: %v; the report names %v", name, leaks, skipped)
				}
				r.optOut(daemon, pod)
			}
		})
	}
}
