package network

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/internal/testnet"
)

// planRig is a daemon whose plans a test writes as it goes, and a pod with another to talk to.
type planRig struct {
	*rig
	pod, other *testnet.Pod
	cfg        kernel.Config
	plans      map[string][]kernel.Part
	daemon     *kernel.Backend
}

func newPlanRig(t *testing.T, build builder, cfg kernel.Config) *planRig {
	r := &planRig{cfg: cfg, plans: map[string][]kernel.Part{}}
	r.rig, r.pod, r.other = on(t, build)
	r.cfg.LoadPlan = r.loadPlan
	r.restart()
	return r
}

// onEachMechanism runs a test with cls_bpf and, where the kernel has them, TCX and netkit.
func onEachMechanism(t *testing.T, test func(*planRig)) {
	for _, mode := range mechanisms() {
		t.Run(string(mode), func(t *testing.T) { test(newPlanRig(t, bridged, kernel.Config{TCMode: mode})) })
	}
	t.Run("netkit", func(t *testing.T) {
		needTCX(t)
		test(newPlanRig(t, netkit(netlink.NETKIT_MODE_L2), kernel.Config{}))
	})
}

func (r *planRig) loadPlan(_ context.Context, name string) ([]kernel.Part, error) {
	return r.plans[name], nil
}

func (r *planRig) restart() {
	r.Helper()
	if r.daemon != nil {
		r.must(r.daemon.Close())
	}
	r.daemon = r.start(r.cfg)
}

// addPlan returns the name that it gives the plan.
func (r *planRig) addPlan(parts []kernel.Part) string {
	name := fmt.Sprint("plan ", len(r.plans))
	r.plans[name] = parts
	return name
}

// try gives the pod a new plan.
func (r *planRig) try(parts ...kernel.Part) (backend.Report, error) {
	return testnet.Attempt(r.Context(), r.daemon, backend.Target{UID: r.pod.UID, IPs: r.pod.IPs, Plan: r.addPlan(parts)}, r.pod.Sandbox())
}

func (r *planRig) give(parts ...kernel.Part) backend.Report {
	r.Helper()
	report, err := r.try(parts...)
	r.must(err)
	return report
}

// leave tears the pod down as a daemon does that knows only its marker.
func (r *planRig) leave() {
	r.Helper()
	_, err := testnet.Attempt(r.Context(), r.daemon, backend.Target{UID: r.pod.UID, Plan: "never loaded", Leaving: true}, backend.Sandbox{})
	r.must(err)
	for _, tree := range []string{"pods", "notes", "programs/parts", "programs/cgroups", "programs/tailcalls"} {
		if left, _ := os.ReadDir(filepath.Join(r.node.BPFFS, "daemon", tree)); len(left) > 0 {
			r.Fatalf("%s still has %v", tree, left)
		}
	}
}

const (
	stampable  = "SEEN"
	next, ends = -1, 0
)

// stamp loads a program that appends a digit to the number in a stampable packet.
func (r *rig) stamp(digit, verdict int32) *ebpf.Program {
	const data, payload = 76, 14 + 20 + 8
	return r.program(fmt.Sprint("stamp", digit),
		asm.LoadMem(asm.R2, asm.R1, data, asm.Word),
		asm.LoadMem(asm.R3, asm.R1, data+4, asm.Word),
		asm.Mov.Reg(asm.R4, asm.R2),
		asm.Add.Imm(asm.R4, payload+8),
		asm.JGT.Reg(asm.R4, asm.R3, "end"),
		asm.LoadMem(asm.R4, asm.R2, payload, asm.Word),
		asm.JNE.Imm(asm.R4, int32(binary.NativeEndian.Uint32([]byte(stampable))), "end"),
		asm.LoadMem(asm.R4, asm.R2, payload+4, asm.Word),
		asm.Mul.Imm(asm.R4, 10),
		asm.Add.Imm(asm.R4, digit),
		asm.StoreMem(asm.R2, payload+4, asm.R4, asm.Word),
		asm.Mov.Imm(asm.R0, verdict).WithSymbol("end"),
		asm.Return())
}

func both(name string, prog *ebpf.Program) kernel.Part {
	return kernel.Part{Name: name, Inbound: prog, Outbound: prog}
}

// stamps returns the digits that a packet has got on its way.
func (r *rig) stamps(from, to *testnet.Pod) uint32 {
	r.Helper()
	sender, receiver := r.listen(from), r.listen(to)
	defer sender.Close()
	defer receiver.Close()
	packet := append([]byte(stampable), 0, 0, 0, 0)
	r.must(testnet.Eventually(func() error {
		_, err := sender.WriteToUDPAddrPort(packet, netip.AddrPortFrom(to.IPs[0], uint16(receiver.LocalAddr().(*net.UDPAddr).Port)))
		if err := errors.Join(err, receiver.SetReadDeadline(time.Now().Add(200*time.Millisecond))); err != nil {
			return err
		}
		_, err = receiver.Read(packet)
		return err
	}))
	return binary.NativeEndian.Uint32(packet[len(stampable):])
}

func (r *planRig) wantStamps(want uint32) {
	r.Helper()
	if in, out := r.stamps(r.other, r.pod), r.stamps(r.pod, r.other); in != want || out != want {
		r.Fatalf("a packet to the pod meets the programs %d, and one from it %d, want %d", in, out, want)
	}
}

func TestPartsRunInThePlansOrder(t *testing.T) {
	onEachMechanism(t, func(r *planRig) {
		one, two, three := both("one", r.stamp(1, next)), both("tc", r.stamp(2, next)), both("three", r.stamp(3, next))
		r.wantStamps(0)
		r.give(one, three)
		r.wantStamps(13)
		report := r.give(one, two, three)
		r.wantStamps(123)
		var parts []string
		for _, h := range report.Hooks {
			parts = append(parts, h.Part)
			if h.Verdict != backend.Covered || len(h.Ahead) > 0 {
				r.Errorf("a part's siblings count against it: %+v", h)
			}
		}
		if want := []string{"", "", "one", "one", "three", "three"}; !slices.Equal(parts, want) {
			r.Errorf("the hooks are of the parts %q, want %q", parts, want)
		}
		r.give(three, two, one)
		r.wantStamps(321)
		r.give(two, one, three)
		r.wantStamps(213)
		r.give(two, both("one", r.stamp(4, next)), three)
		r.wantStamps(243)
		r.give(both("renamed", three.Inbound), both("three", two.Inbound))
		r.wantStamps(32)

		r.restart()
		r.give(both("three", two.Inbound))
		r.wantStamps(2)
		r.restart()
		r.leave()
		r.wantStamps(0)
	})
}

func TestLastPartsGoBehindOthersInOrder(t *testing.T) {
	needTCX(t)
	r := newPlanRig(t, bridged, kernel.Config{TCXLast: true})
	one, two := both("one", r.stamp(1, next)), both("two", r.stamp(2, next))
	foreign := r.stamp(9, next)
	hook := r.pod.Hook(r.pod.Veths[0].Index)
	r.must(errors.Join(hook.AddTCX(foreign), hook.Egress().AddTCX(foreign)))
	r.give(two)
	r.give(one, two)
	r.wantStamps(912)
}

func TestAChangeOfPlanLeavesNoGap(t *testing.T) {
	onEachMechanism(t, func(r *planRig) {
		newer, err := testnet.LoadPrograms()
		r.must(err)
		r.closeLater(newer)
		guard, idle := both("guard", r.programs.TC), both("idle", r.stamp(1, next))
		last := kernel.Part{Name: "last", Inbound: r.stamp(2, ends)} // ahead of the guard, it would let all pass
		for _, way := range [][2]*testnet.Pod{{r.other, r.pod}, {r.pod, r.other}} {
			r.give(guard)
			leaked := r.leakedDuring(way[0], way[1], func() {
				r.give(guard, idle, last)
				r.give(idle, guard, last)
				r.give(both("guard", newer.TC), idle)
				r.give(both("renamed", newer.TC))
				r.give(both("tc", r.programs.TC))
				r.give(guard)
			})
			if leaked > 0 {
				r.Errorf("%d forbidden packets pass", leaked)
			}
			r.give(idle)
			if n := r.leaked(way[0], way[1]); n != burst {
				r.Errorf("without the guard, only %d of %d pass", n, burst)
			}
		}
	})
}

func TestAPartThatEndsTheChainMakesLaterOnesDoubtful(t *testing.T) {
	onEachMechanism(t, func(r *planRig) {
		ender, later := both("ender", r.stamp(1, ends)), both("later", r.stamp(2, next))
		report := r.give(ender, later)
		r.wantStamps(1)
		for _, h := range report.Hooks {
			warned := h.Verdict == backend.Doubtful && strings.Contains(h.Cause, `"ender"`)
			if warned != (h.Part == "later") || (len(h.Skipped) == 1) != (h.Part == "ender") {
				r.Errorf("got %+v", h)
			}
		}
		r.cfg.Strict = true
		r.restart()
		if _, err := r.try(ender, later); !errors.Is(err, backend.ErrBypassed) {
			r.Errorf("under Strict, got %v", err)
		}
		r.give(later, ender)
		r.wantStamps(21)
	})
}

func TestEachPodAndPartKeepsItsOwn(t *testing.T) {
	onEachMechanism(t, func(r *planRig) {
		plan := []kernel.Part{{Name: "one", Inbound: r.stamp(1, next)}, {Name: "two", Inbound: r.stamp(2, next)}}
		r.give(plan...)
		r.pod, r.other = r.other, r.pod
		r.give(kernel.Part{Name: "one", Inbound: r.stamp(3, next)})
		r.pod, r.other = r.other, r.pod
		if own, others := r.stamps(r.other, r.pod), r.stamps(r.pod, r.other); own != 12 || others != 3 {
			r.Fatalf("the pods run %d and %d, want 12 and 3", own, others)
		}

		hook := r.pod.Hook(r.pod.Veths[0].Index)
		attached, err := hook.Programs()
		r.must(errors.Join(err, hook.Remove(attached[0])))
		session := r.daemon.Open(backend.Target{UID: r.pod.UID, Plan: "plan 0"})
		report, err := session.Inspect(r.Context(), r.pod.Sandbox())
		session.Close()
		if err != nil || report.Named[0].Condition != backend.Missing || report.Named[1].Condition != backend.Current {
			r.Fatalf("with the first part removed, got %+v and %v", report.Named, err)
		}
		r.give(plan...)
		if got := r.stamps(r.other, r.pod); got != 12 {
			r.Errorf("after the repair the pod runs %d, want 12", got)
		}
	})
}

func TestNamedPartsAreRemovedAfterTheSandboxAndARestart(t *testing.T) {
	onEachMechanism(t, func(r *planRig) {
		r.give(both("one", r.stamp(1, next)), both("two", r.stamp(2, next)))
		r.must(errors.Join(r.pod.Close(), r.node.Settle()))
		r.restart()
		if uids, err := r.daemon.List(r.Context()); err != nil || len(uids) != 1 {
			r.Fatalf("listed %v, with %v", uids, err)
		}
		r.leave()
	})
}

func TestNamedPartsTakeOverAndSurviveHiddenPins(t *testing.T) {
	for _, mode := range mechanisms() {
		t.Run(string(mode), func(t *testing.T) {
			r := newPlanRig(t, bridged, kernel.Config{TCMode: mode, TakeOver: []string{"stamp9"}})
			hook, old := r.pod.Hook(r.pod.Veths[0].Index), r.stamp(9, next)
			r.must(errors.Join(hook.AddFilter(old, 1, 0x0800), hook.Egress().AddFilter(old, 5, 3)))
			r.wantStamps(9)
			r.give(both("one", r.stamp(1, next)), both("two", r.stamp(2, next)))
			r.wantStamps(12)

			r.must(errors.Join(r.daemon.Close(), r.node.MountBPFFS()))
			r.cfg.TakeOver = nil
			r.restart()
			r.give(both("two", r.stamp(3, next)), both("other", r.stamp(4, next)))
			r.wantStamps(34)
			r.leave()
			r.wantStamps(0)
		})
	}
}

// jumpingTo loads a program that gets to another by a tail call, and passes all if that fails.
// Closing the array leaves it to the backend.
func (r *rig) jumpingTo(target *ebpf.Program) (*ebpf.Program, *ebpf.Map) {
	array, err := ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.ProgramArray, KeySize: 4, ValueSize: 4, MaxEntries: 1})
	r.must(err)
	entry := r.program("entry", asm.LoadMapPtr(asm.R2, array.FD()), asm.Mov.Imm(asm.R3, 0), asm.FnTailCall.Call(), asm.Mov.Imm(asm.R0, next), asm.Return())
	r.must(array.Put(uint32(0), target))
	return entry, array
}

func TestAPlansTailCallsOutliveUnloadAndTheDaemon(t *testing.T) {
	r := newPlanRig(t, bridged, kernel.Config{})
	entry, array := r.jumpingTo(r.stamp(1, next))
	r.give(both("one", entry))
	r.must(errors.Join(array.Close(), r.daemon.Unload("plan 0"), r.daemon.Close()))

	// The kernel empties arrays in turn, so ours would have gone before one that nothing keeps.
	control, array := r.jumpingTo(r.stamp(2, next))
	r.must(errors.Join(r.other.Hook(r.other.Veths[0].Index).AddFilter(control, 1, 3), array.Close()))
	r.must(testnet.Eventually(func() error {
		if got := r.stamps(r.pod, r.other); got%10 == 2 {
			return fmt.Errorf("got %d", got)
		}
		return nil
	}))
	r.wantStamps(1)
	r.restart()
	r.leave()
}

func TestAnXDPProgramIsReattachedByNetlinkBesideNamedParts(t *testing.T) {
	r := &planRig{plans: map[string][]kernel.Part{}}
	r.rig, r.pod, r.other = fragsPod(t, bridged)
	r.cfg = kernel.Config{XDPNetlink: true, LoadPlan: r.loadPlan}
	r.restart()
	one := both("one", r.stamp(1, next))
	r.give(one, kernel.Part{Name: "xdp", XDP: r.xdpJudge(unix.BPF_F_XDP_HAS_FRAGS, ebpf.AttachXDP)})
	plain := kernel.Part{Name: "xdp", XDP: r.xdpJudge(0, ebpf.AttachXDP)}
	var report backend.Report
	leaked := r.leakedDuring(r.other, r.pod, func() {
		if _, err := r.try(both("one", r.stamp(1, ends)), plain); err == nil || !strings.Contains(err.Error(), `"one" can end the chain`) {
			t.Errorf("behind a part that ends the chain, got %v", err)
		}
		report = r.give(one, plain)
	})
	if leaked > 0 || report.Hooks[0].Mode != "generic" {
		t.Errorf("%d forbidden packets pass, and the hooks are %+v", leaked, report.Hooks)
	}
	r.wantStamps(1)
	r.leave()
	if n := r.leaked(r.other, r.pod); n != burst {
		t.Errorf("after the teardown only %d of %d pass", n, burst)
	}
}
