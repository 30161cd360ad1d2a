package network

import (
	"errors"
	"strings"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"
	"github.com/vishvananda/netlink"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/internal/testnet"
)

func TestStrictFailsADoubtfulHook(t *testing.T) {
	r, pod, other := on(t, redirected(asm.FnRedirectPeer))
	daemon := r.start(kernel.Config{XDP: r.programs.XDP, Strict: true})
	report, err := r.enroll(daemon, pod)
	r.wantBypassed(report, err, `"cni_deliver" runs on the host`, "use Inbound")
	r.must(daemon.Close())

	r.enforce(r.start(kernel.Config{Inbound: r.programs.TC, Strict: true}), pod)
	if n := r.leaked(other, pod); n != 0 {
		t.Errorf("the remedy lets %d forbidden packets pass", n)
	}
}

func (r *rig) wantBypassed(report backend.Report, err error, texts ...string) {
	r.Helper()
	if !errors.Is(err, backend.ErrBypassed) || report.Protected() {
		r.Fatalf("got %v and %+v, want the pod to fail as bypassed", err, report)
	}
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) {
			r.Errorf("%q lacks %q", err, text)
		}
	}
}

func TestAFilterBehindAShaperIsBypassedAndTheRemedyWorks(t *testing.T) {
	r, pod, other := on(t, then(routed, (*rig).shape))
	daemon := r.start(kernel.Config{TC: r.programs.TC, TCMode: kernel.TCClsBPF, TCPriority: 2})
	report, err := r.enroll(daemon, pod)
	r.wantBypassed(report, err, "a u32 filter ahead of ours redirects packets", "use Outbound")
	if n := r.leaked(pod, other); n != burst {
		t.Errorf("only %d of %d forbidden packets pass", n, burst)
	}
	r.must(daemon.Close())

	r.enforce(r.start(kernel.Config{Outbound: r.programs.TC, TCMode: kernel.TCClsBPF, TCPriority: 2}), pod)
	if n := r.leaked(pod, other); n != 0 {
		t.Errorf("the remedy lets %d forbidden packets pass", n)
	}
}

func TestTheRemedyForAProgramAheadInThePodWorks(t *testing.T) {
	r, pod, other := on(t, routed)
	r.must(pod.Hook(pod.Veths[0].Index).AddFilter(r.stamp(9, ends), 1, 3))
	cfg := kernel.Config{TCPodIngress: r.programs.TC, TCMode: kernel.TCClsBPF, TCPriority: 2, Strict: true}
	daemon := r.start(cfg)
	report, err := r.enroll(daemon, pod)
	r.wantBypassed(report, err, "a lower TCPriority")
	if n := r.leaked(other, pod); n != burst {
		t.Errorf("only %d of %d forbidden packets pass", n, burst)
	}
	r.must(daemon.Close())

	cfg.TCPriority = 1
	r.enforce(r.start(cfg), pod)
	if n := r.leaked(other, pod); n != 0 {
		t.Errorf("the remedy lets %d forbidden packets pass", n)
	}
}

func TestAnInterfaceWithoutEthernetIsRefused(t *testing.T) {
	r, pod, _ := on(t, routed)
	tun := &netlink.Tuntap{LinkAttrs: netlink.LinkAttrs{Name: "vpn0"}, Mode: netlink.TUNTAP_MODE_TUN, Flags: netlink.TUNTAP_NO_PI, Queues: 1, NonPersist: true}
	r.must(pod.Do(func() error { return netlink.LinkAdd(tun) }))
	r.closeLater(tun.Fds[0])
	r.must(pod.Netlink.LinkSetUp(tun))
	daemon := r.start(kernel.Config{Outbound: r.programs.TC, Interfaces: func(i kernel.Interface) bool { return !i.Loopback }})
	report, err := r.enroll(daemon, pod)
	r.wantBypassed(report, err, "vpn0", "no Ethernet header")
	if left, err := pod.Hook(tun.Index).Egress().Programs(); err != nil || len(left) > 0 {
		t.Errorf("the tun runs %v (%v)", left, err)
	}
	r.must(daemon.Close())
	r.enforce(r.start(kernel.Config{Outbound: r.programs.TC, Interfaces: func(i kernel.Interface) bool { return i.HostPeer }}), pod)
}

func TestAForeignXDPProgramAheadIsADoubt(t *testing.T) {
	r, pod, _ := on(t, routed)
	foreign, err := testnet.PassProgram(ebpf.XDP, "tracer")
	r.must(err)
	r.closeLater(foreign)
	r.must(errors.Join(
		pod.SetXDP(pod.Veths[0], foreign, link.XDPGenericMode),
		netlink.LinkSetXdpFdWithFlags(testnet.Link(pod.Veths[0].Peer), foreign.FD(), int(link.XDPGenericMode)),
	))
	for name, c := range map[string]struct {
		cfg  kernel.Config
		want backend.Verdict
	}{
		"TC":       {kernel.Config{TC: r.programs.TC}, backend.Doubtful},
		"Inbound":  {kernel.Config{Inbound: r.programs.TC}, backend.Doubtful},
		"Outbound": {kernel.Config{Outbound: r.programs.TC}, backend.Covered},
	} {
		daemon := r.start(c.cfg)
		if h := r.enforce(daemon, pod).Hooks[0]; h.Verdict != c.want || strings.Contains(h.Cause, "tracer") != (c.want == backend.Doubtful) {
			t.Errorf("%s: %s: %s", name, h.Verdict, h.Cause)
		}
		r.optOut(daemon, pod)
	}
}
