package network

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/internal/testnet"
)

// gvisorSpec is an OCI configuration, given the root folder and the network namespace.
const gvisorSpec = `{
	"ociVersion": "1.0.0",
	"root": {"path": %q, "readonly": true},
	"process": {"args": ["/busybox", "sleep", "3600"], "cwd": "/"},
	"linux": {"namespaces": [{"type": "network", "path": %q}]}
}`

// runUserspaceStack has gVisor take over a pod or, where that does not run, a stand-in.
// Debian 12's runsc takes any namespace with the file below for the host's, and refuses
// it. Linux 6.12 has that file in every namespace, and 6.1 does not.
func (r *rig) runUserspaceStack(p, other *testnet.Pod) {
	r.Helper()
	err := p.Do(func() error { return unix.Access("/proc/sys/net/core/rmem_default", unix.F_OK) })
	if errors.Is(err, unix.ENOENT) {
		r.Log("under runsc")
		r.runGVisor(p)
		return
	}
	r.must(err)
	r.Log("under a stand-in for runsc")
	r.runStandIn(p, other)
}

// runStandIn takes the pod's addresses, and answers pings from a packet socket. It does not
// answer ARP, so the other pod is told where it is.
func (r *rig) runStandIn(p, other *testnet.Pod) {
	r.Helper()
	r.processOf(p, p)
	eth0 := r.bringUp(p, "eth0")
	r.takeAddresses(p)
	r.must(other.Netlink.NeighSet(&netlink.Neigh{
		LinkIndex: other.Veths[0].Index, State: netlink.NUD_PERMANENT, IP: p.IPs[0].AsSlice(), HardwareAddr: eth0.Attrs().HardwareAddr,
	}))

	socket := r.packetSocket(p)
	go func() {
		frame := make([]byte, 2048)
		for {
			n, err := socket.Read(frame)
			if err != nil {
				return
			}
			if reply := replyToPing(frame[:n]); reply != nil {
				_, _ = socket.Write(reply) // fails if a program drops it
			}
		}
	}()
}

// replyToPing returns the Ethernet frame that answers one, or nil if that is no ping.
func replyToPing(frame []byte) []byte {
	const etherType, protocol, source, destination, icmp, payload = 12, 23, 26, 30, 34, 42
	if len(frame) < payload || binary.BigEndian.Uint16(frame[etherType:]) != unix.ETH_P_IP ||
		frame[protocol] != unix.IPPROTO_ICMP || frame[icmp] != echoRequest {
		return nil
	}
	return slices.Concat(frame[6:etherType], frame[:6], frame[etherType:source],
		frame[destination:icmp], frame[source:destination], echo(echoReply, string(frame[payload:])))
}

// runGVisor starts an idle container under runsc, in the pod's cgroup and namespace.
func (r *rig) runGVisor(p *testnet.Pod) {
	r.Helper()
	bundle, root, state := r.TempDir(), r.TempDir(), r.TempDir()
	busybox, err := os.ReadFile("/bin/busybox")
	r.must(err)
	r.must(os.WriteFile(filepath.Join(root, "busybox"), busybox, 0o700))
	r.must(os.WriteFile(filepath.Join(bundle, "config.json"), fmt.Appendf(nil, gvisorSpec, root, p.NetnsPath), 0o600))

	cgroupPath := "/sys/fs/cgroup/pod" + p.UID
	r.must(os.Mkdir(cgroupPath, 0o700))
	r.Cleanup(func() { r.must(testnet.Eventually(func() error { return os.Remove(cgroupPath) })) })
	cgroup, err := os.Open(cgroupPath)
	r.must(err)
	defer cgroup.Close()
	// A file, since the sandbox would keep a pipe open.
	output, err := os.Create(filepath.Join(bundle, "output"))
	r.must(err)
	defer output.Close()
	r.Cleanup(func() { r.must(os.WriteFile(cgroupPath+"/cgroup.kill", []byte("1"), 0o600)) })

	cmd := exec.Command("runsc", "--root", state, "--platform=ptrace", "--ignore-cgroups", "run", "--detach", "--bundle", bundle, "idle")
	cmd.SysProcAttr = &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(cgroup.Fd())}
	cmd.Stdout, cmd.Stderr = output, output
	if err := cmd.Run(); err != nil {
		text, _ := os.ReadFile(output.Name())
		r.Fatalf("runsc: %v: %s", err, text)
	}
}

// The types of ICMP packets.
const echoReply, echoRequest = 0, 8

// echo returns an ICMP packet, whose payload is where a UDP packet has its own.
func echo(kind byte, payload string) []byte {
	packet := append([]byte{kind, 0, 0, 0, 0, 1, 0, 1}, payload...)
	sum := 0
	for i, b := range packet {
		sum += int(b) << (8 * (1 - i%2))
	}
	for sum > 0xffff {
		sum = sum&0xffff + sum>>16
	}
	binary.BigEndian.PutUint16(packet[2:], ^uint16(sum))
	return packet
}

// echoed pings a pod with forbidden packets, and returns how many come back. A program
// that sees either direction stops them.
func (r *rig) echoed(from, to *testnet.Pod) int {
	r.Helper()
	var socket *net.IPConn
	r.must(from.Do(func() (err error) {
		socket, err = net.ListenIP("ip4:icmp", nil)
		return err
	}))
	defer socket.Close()
	return r.count(socket, func(payload string) error {
		_, err := socket.WriteTo(echo(echoRequest, payload), &net.IPAddr{IP: to.IPs[0].AsSlice()})
		return err
	})
}

func TestGVisor(t *testing.T) {
	r := newRig(t)
	p, other := r.emptyPods()
	p.UID = "00000000-0000-4000-8000-ffffffffffff" // a cgroup names a pod by a UUID
	bridged(r, p, other, 1500)

	// As at the gate, the pod is enrolled before the runtime takes its address.
	daemon := r.startSearching(kernel.Config{Inbound: r.programs.TC, UserspaceStack: true})
	r.admit(daemon, p)
	r.runUserspaceStack(p, other)
	if passed := r.echoed(other, p); passed > 0 {
		t.Errorf("%d forbidden packets pass before the first check", passed)
	}
	r.wantSandbox(daemon, p, p)
	r.wantCoveredOn(r.inspect(daemon, p), "peer-tc-egress", "tc-ingress") // without a repair
	r.optOut(daemon, p)

	for _, c := range []struct {
		name  string
		cfg   kernel.Config
		holds bool
	}{
		{"Inbound", kernel.Config{Inbound: r.programs.TC}, true},
		{"Outbound", kernel.Config{Outbound: r.programs.TC}, true},
		{"Outbound by cls_bpf", kernel.Config{Outbound: r.programs.TC, TCMode: kernel.TCClsBPF}, true},
		{"XDP in driver mode", kernel.Config{XDP: r.programs.XDP, XDPMode: kernel.XDPDriver}, true},
		{"XDP in generic mode", kernel.Config{XDP: r.programs.XDP, XDPMode: kernel.XDPGeneric}, true},
		{"TC", kernel.Config{TC: r.programs.TC}, true},
		{"TCPeerEgress", kernel.Config{TCPeerEgress: r.programs.TC}, true},
		{"TCPodIngress", kernel.Config{TCPodIngress: r.programs.TC}, false},
		{"TCPodEgress", kernel.Config{TCPodEgress: r.programs.TC}, true},
	} {
		daemon := r.startSearching(c.cfg)
		r.wantSandbox(daemon, p, p) // by its cgroup, since the marker is gone
		report, err := r.enroll(daemon, p)
		if !errors.Is(err, backend.ErrBypassed) {
			r.must(err)
		}
		hook, passed := report.Hooks[0], r.echoed(other, p)
		t.Logf("%s, at %s: %v, and %d of %d forbidden packets pass", c.name, hook.Point, hook.Verdict, passed, burst)
		if c.holds != (passed == 0) || c.holds != (hook.Verdict == backend.Covered) {
			t.Errorf("%s: want it to hold, and to be Covered: %t", c.name, c.holds)
		}
		r.optOut(daemon, p)
	}
}
