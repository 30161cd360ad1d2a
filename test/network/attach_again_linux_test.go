package network

import (
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/internal/testnet"
)

// This file's name makes its tests run early. They change XDP programs under traffic, which is
// when the emulated kernel is likeliest to die, and scripts/test-vm.sh then starts over.

const jumboMTU = 9000

// xdpJudge loads an XDP program that drops forbidden packets.
func (r *rig) xdpJudge(flags uint32, attachType ebpf.AttachType) *ebpf.Program {
	r.Helper()
	const payload, xdpDrop, xdpPass = 14 + 20 + 8, 1, 2
	prog, err := ebpf.NewProgram(&ebpf.ProgramSpec{Name: "judge", Type: ebpf.XDP, Flags: flags, AttachType: attachType, Instructions: asm.Instructions{
		asm.Mov.Imm(asm.R0, xdpPass),
		asm.LoadMem(asm.R2, asm.R1, 0, asm.Word),
		asm.LoadMem(asm.R3, asm.R1, 4, asm.Word),
		asm.Add.Imm(asm.R2, payload+4),
		asm.JGT.Reg(asm.R2, asm.R3, "exit"),
		asm.LoadMem(asm.R2, asm.R2, -4, asm.Word),
		asm.JNE.Imm(asm.R2, int32(binary.NativeEndian.Uint32([]byte(testnet.Forbidden))), "exit"),
		asm.Mov.Imm(asm.R0, xdpDrop),
		asm.Return().WithSymbol("exit"),
	}})
	r.must(err)
	r.closeLater(prog)
	return prog
}

// leakedDuring is leaked, with forbidden packets sent without a pause during change.
func (r *rig) leakedDuring(from, to *testnet.Pod, change func()) int {
	r.Helper()
	sender, receiver := r.listen(from), r.listen(to)
	defer sender.Close()
	defer receiver.Close()
	target := netip.AddrPortFrom(to.IPs[0], uint16(receiver.LocalAddr().(*net.UDPAddr).Port))
	send := func(payload string) error {
		_, err := sender.WriteToUDPAddrPort([]byte(payload), target)
		return err
	}
	before := r.count(receiver, send)
	var stopping atomic.Bool
	defer stopping.Store(true)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for !stopping.Load() {
			_ = send(string(testnet.Forbidden)) // a drop can show as an error, and count sees any other
		}
	}()
	change()
	stopping.Store(true)
	<-stopped
	return before + r.count(receiver, send)
}

// fragsPod returns a pod at a jumbo MTU that runs an XDP program for frags in driver mode.
func fragsPod(t *testing.T, build builder) (r *rig, pod, other *testnet.Pod) {
	r = newRig(t)
	pod, other = r.emptyPods()
	build(r, pod, other, jumboMTU)
	daemon := r.start(kernel.Config{XDP: r.xdpJudge(unix.BPF_F_XDP_HAS_FRAGS, ebpf.AttachXDP), XDPMode: kernel.XDPDriver})
	r.enforce(daemon, pod)
	r.must(daemon.Close())
	return r, pod, other
}

// wantRefusal checks that a daemon cannot upgrade the pod, and leaves it enforced.
func (r *rig) wantRefusal(cfg kernel.Config, pod, other *testnet.Pod, text string) {
	r.Helper()
	old, err := pod.XDP(pod.Veths[0])
	r.must(err)
	daemon := r.start(cfg)
	leaked := r.leakedDuring(other, pod, func() {
		if _, err := r.enroll(daemon, pod); !errors.Is(err, unix.ERANGE) || !strings.Contains(err.Error(), text) {
			r.Errorf("got %v, want ERANGE and %q", err, text)
		}
	})
	if now, err := pod.XDP(pod.Veths[0]); leaked > 0 || now != old || err != nil {
		r.Errorf("%d forbidden packets arrived, and the program %d has become %d (%v)", leaked, old, now, err)
	}
	r.must(daemon.Close())
}

func TestXDPForFragsIsUpgradedToAPlainProgram(t *testing.T) {
	r, pod, other := fragsPod(t, routed)
	plain := r.xdpJudge(0, ebpf.AttachXDP)
	r.wantRefusal(kernel.Config{XDP: plain, XDPMode: kernel.XDPDriver}, pod, other, "set XDPMode to auto")
	// The attach type is refused first, so the MTU shows only once the hook is empty.
	r.wantRefusal(kernel.Config{XDP: r.xdpJudge(0, ebpf.AttachNone), XDPMode: kernel.XDPDriver}, pod, other, "re-attach")

	daemon := r.start(kernel.Config{XDP: plain})
	leaked := r.leakedDuring(other, pod, func() {
		if hook := r.enforce(daemon, pod).Hooks[0]; hook.Mode != string(kernel.XDPGeneric) || hook.Found != hook.Want {
			t.Errorf("the hook is %+v, want the new program in generic mode", hook)
		}
	})
	if leaked > 0 {
		t.Errorf("%d forbidden packets arrived", leaked)
	}
	if r.leakedDuring(other, pod, func() { r.optOut(daemon, pod) }) == 0 {
		t.Error("no forbidden packet arrived without a program")
	}
}

func TestGenericModeThatCouldBeBypassedMustBeAskedFor(t *testing.T) {
	r, pod, other := fragsPod(t, redirected(asm.FnRedirect))
	cfg := kernel.Config{XDP: r.xdpJudge(0, ebpf.AttachXDP)}
	r.wantRefusal(cfg, pod, other, "set XDPReattach")

	cfg.XDPReattach = true
	if hook := r.enforce(r.start(cfg), pod).Hooks[0]; hook.Mode != string(kernel.XDPGeneric) || hook.Found != hook.Want {
		t.Errorf("the hook is %+v, want the new program in generic mode", hook)
	}
	// Linux 6.1, which has no TCX either, still runs generic XDP on such a packet.
	if r.leaked(other, pod) == 0 && testnet.HaveTCX() {
		t.Error("generic mode is not bypassed, so the refusal had no reason")
	}
}

// This delivery skips the peer's egress, so only the pod's own half of the cover serves.
func TestTheCoverHoldsUnderRedirectPeer(t *testing.T) {
	r := newRig(t)
	pod, other := r.emptyPods()
	redirected(asm.FnRedirectPeer)(r, pod, other, 1500)
	daemon := r.start(kernel.Config{XDP: r.xdpJudge(0, ebpf.AttachXDP), XDPMode: kernel.XDPGeneric})
	r.enforce(daemon, pod)
	r.must(daemon.Close())
	daemon = r.start(kernel.Config{XDP: r.xdpJudge(0, ebpf.AttachNone)})
	if leaked := r.leakedDuring(other, pod, func() { r.enforce(daemon, pod) }); leaked > 0 {
		t.Errorf("%d forbidden packets arrived", leaked)
	}
	if r.leakedDuring(other, pod, func() { r.optOut(daemon, pod) }) == 0 {
		t.Error("no forbidden packet arrived without a program")
	}
}

// lostDuring returns how many permitted packets do not arrive while change runs.
// The other pod sends them without a pause.
func (r *rig) lostDuring(from, to *testnet.Pod, change func()) (lost int) {
	r.Helper()
	r.leaked(from, to) // so that the way is known
	sender, receiver := r.listen(from), r.listen(to)
	defer sender.Close()
	defer receiver.Close()
	target := netip.AddrPortFrom(to.IPs[0], uint16(receiver.LocalAddr().(*net.UDPAddr).Port))
	var stopping atomic.Bool
	defer stopping.Store(true)
	started, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		close(started)
		for !stopping.Load() {
			_, _ = sender.WriteToUDPAddrPort([]byte(testnet.Permitted), target) // a drop can show as an error
			_ = receiver.SetReadDeadline(time.Now().Add(2 * time.Second))
			if _, err := receiver.Read(make([]byte, 16)); err != nil {
				lost++
			}
		}
	}()
	<-started
	change()
	stopping.Store(true)
	<-stopped
	return lost
}

func TestARefusedReattachDropsNothing(t *testing.T) {
	for name, c := range map[string]struct {
		build builder
		cfg   kernel.Config
	}{
		"behind a program on the peer's egress":  {then(routed, (*rig).endChain), kernel.Config{TCXLast: true, TCPriority: 2}},
		"with a plain ingress qdisc on the peer": {then(routed, (*rig).shape), kernel.Config{TCMode: kernel.TCClsBPF}},
	} {
		t.Run(name, func(t *testing.T) {
			r, pod, other := on(t, c.build)
			daemon := r.start(kernel.Config{XDP: r.xdpJudge(0, ebpf.AttachXDP)})
			r.enforce(daemon, pod)
			r.must(daemon.Close())
			c.cfg.XDP = r.xdpJudge(0, ebpf.AttachNone)
			daemon = r.start(c.cfg)
			if lost := r.lostDuring(other, pod, func() { r.retryInVain(daemon, pod, "set XDPReattach") }); lost > 0 {
				t.Errorf("%d permitted packets were lost", lost)
			}
		})
	}
}

func (r *rig) retryInVain(daemon *kernel.Backend, pod *testnet.Pod, text string) {
	r.Helper()
	for range 5 {
		if _, err := r.enroll(daemon, pod); err == nil || !strings.Contains(err.Error(), text) {
			r.Errorf("got %v, want %q", err, text)
		}
	}
}

func TestAReattachThatFailedOnTheMTUWaitsForAnother(t *testing.T) {
	r, pod, other := fragsPod(t, routed)
	daemon := r.start(kernel.Config{XDP: r.xdpJudge(0, ebpf.AttachNone), XDPMode: kernel.XDPDriver})
	retry := func() { r.retryInVain(daemon, pod, "re-attach") }
	if r.lostDuring(other, pod, retry) == 0 {
		t.Error("the first try lost no packet under its cover, so nothing is tested")
	}
	if lost := r.lostDuring(other, pod, retry); lost > 0 {
		t.Errorf("%d permitted packets were lost in later tries", lost)
	}
	r.must(r.node.Netlink.LinkSetMTU(testnet.Link(pod.Veths[0].Peer), 1500))
	r.enforce(daemon, pod)
}
