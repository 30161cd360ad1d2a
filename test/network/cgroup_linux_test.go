package network

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/internal/testnet"
)

const cgroupMount = "/sys/fs/cgroup"

// cgroupRig is a planRig whose pod has a cgroup, which holds no process.
type cgroupRig struct {
	*planRig
	cgroup string
}

// newCgroupRig takes the path of the pod's cgroup, with %s for its UID. The VM ends the cgroups.
func newCgroupRig(t *testing.T, path string) cgroupRig {
	testnet.RequireVM(t)
	root, err := os.MkdirTemp(cgroupMount, "node")
	r := cgroupRig{planRig: newPlanRig(t, bridged, kernel.Config{CgroupRoot: root})}
	r.must(err)
	uid := r.pod.UID
	if strings.HasSuffix(path, ".slice") {
		uid = strings.ReplaceAll(uid, "-", "_")
	}
	r.cgroup = filepath.Join(root, fmt.Sprintf(path, uid))
	r.must(os.MkdirAll(r.cgroup+"/container", 0o700))
	return r
}

// guard loads a part that drops the forbidden packets which the cgroup's sockets send or receive.
func (r cgroupRig) guard(name string, attach ebpf.AttachType) kernel.Part {
	const payload = 20 + 8
	prog, err := ebpf.NewProgram(&ebpf.ProgramSpec{Name: name, Type: ebpf.CGroupSKB, AttachType: attach, License: "Apache-2.0", Instructions: asm.Instructions{
		asm.Mov.Imm(asm.R2, payload),
		asm.Mov.Reg(asm.R3, asm.RFP),
		asm.Add.Imm(asm.R3, -4),
		asm.Mov.Imm(asm.R4, 4),
		asm.FnSkbLoadBytes.Call(),
		asm.Mov.Imm(asm.R0, 1),
		asm.LoadMem(asm.R1, asm.RFP, -4, asm.Word),
		asm.JNE.Imm(asm.R1, int32(binary.NativeEndian.Uint32([]byte(testnet.Forbidden))), "end"),
		asm.Mov.Imm(asm.R0, 0),
		asm.Return().WithSymbol("end"),
	}})
	r.must(err)
	r.closeLater(prog)
	return kernel.Part{Name: name, Cgroup: prog, CgroupAttach: attach}
}

// leakedFromAContainer counts the forbidden packets that a socket of the cgroup gets to send.
func (r cgroupRig) leakedFromAContainer() int {
	r.Helper()
	moveTo := func(cgroup string) { r.must(os.WriteFile(cgroup+"/cgroup.procs", []byte("0"), 0o600)) }
	moveTo(r.cgroup + "/container")
	sender := r.listen(r.other) // which namespace it is in makes no difference
	moveTo(cgroupMount)
	receiver := r.listen(r.other)
	defer sender.Close()
	defer receiver.Close()
	target := netip.AddrPortFrom(r.other.IPs[0], uint16(receiver.LocalAddr().(*net.UDPAddr).Port))
	return r.count(receiver, func(payload string) error {
		_, err := sender.WriteToUDPAddrPort([]byte(payload), target)
		return err
	})
}

// wantLinks checks the egress hook, and returns what it runs.
func (r cgroupRig) wantLinks(want int) []link.AttachedProgram {
	r.Helper()
	folder, err := os.Open(r.cgroup)
	r.must(err)
	defer folder.Close()
	found, err := link.QueryPrograms(link.QueryOptions{Target: int(folder.Fd()), Attach: ebpf.AttachCGroupInetEgress})
	r.must(err)
	if leaked := r.leakedFromAContainer(); len(found.Programs) != want || want > 0 && leaked > 0 || want == 0 && leaked != burst {
		r.Fatalf("the cgroup has %d programs, want %d; %d of %d forbidden packets pass", len(found.Programs), want, leaked, burst)
	}
	return found.Programs
}

// link opens the pin of a part.
func (r cgroupRig) link(part string) (link.Link, link.ID) {
	r.Helper()
	pinned, err := link.LoadPinnedLink(filepath.Join(r.node.BPFFS, "daemon/programs/cgroups", r.pod.UID, part), nil)
	r.must(err)
	r.closeLater(pinned)
	info, err := pinned.Info()
	r.must(err)
	return pinned, info.ID
}

func TestACgroupPartIsThePodsAndNotItsSandboxes(t *testing.T) {
	for driver, path := range map[string]string{
		"cgroupfs": "kubepods/burstable/pod%s",
		"systemd":  "kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-pod%s.slice",
	} {
		t.Run(driver, func(t *testing.T) {
			r := newCgroupRig(t, path)
			r.wantLinks(0)
			report := r.give(r.guard("guard", ebpf.AttachCGroupInetEgress))
			if h := report.Hooks; len(h) != 1 || h[0].Part != "guard" || h[0].Point != "cgroup" || h[0].Found != h[0].Want {
				t.Errorf("the hooks are %+v", h)
			}
			before := r.wantLinks(1)
			_, first := r.link("guard")

			r.must(errors.Join(r.pod.Close(), r.node.Settle()))
			r.restart()
			r.wantLinks(1)
			var err error
			r.pod, err = r.node.NewPod(r.pod.UID, r.pod.IPs, 1)
			r.must(err)
			r.give(r.guard("guard", ebpf.AttachCGroupInetEgress))
			after := r.wantLinks(1)
			if _, second := r.link("guard"); second != first || after[0].ID == before[0].ID {
				t.Errorf("link %d with program %d became %d with %d: want the same link, updated", first, before[0].ID, second, after[0].ID)
			}
			if markers, _ := os.ReadDir(r.node.BPFFS + "/daemon/pods"); len(markers) != 1 {
				t.Errorf("the markers are %v, want only the new sandbox's", markers)
			}

			r.must(errors.Join(r.pod.Close(), r.node.Settle()))
			r.restart()
			r.leave()
			r.wantLinks(0)
		})
	}
}

func TestCgroupPartsAreRepairedMovedAndTakenOver(t *testing.T) {
	r := newCgroupRig(t, "kubepods/pod%s")
	one, two := r.guard("one", ebpf.AttachCGroupInetEgress), r.guard("two", ebpf.AttachCGroupInetEgress)
	r.give(one, two)
	r.wantLinks(2)
	r.give(one)
	pinned, _ := r.link("one")
	r.must(testnet.DetachLink(pinned))
	r.wantLinks(0)
	r.give(one)
	r.wantLinks(1)

	r.must(errors.Join(r.daemon.Close(), r.node.MountBPFFS()))
	r.restart()
	r.give(r.guard("one", ebpf.AttachCGroupInetEgress), two)
	r.wantLinks(2)

	r.give(r.guard("one", ebpf.AttachCGroupInetIngress), both("two", r.stamp(2, next)))
	r.wantLinks(0)
	r.wantStamps(2)
	r.leave()
}

func TestAMissingCgroupFailsOnlyItsPart(t *testing.T) {
	r := newCgroupRig(t, "kubepods/pod%s")
	guard := r.guard("guard", ebpf.AttachCGroupInetEgress)
	r.give(guard)
	r.must(errors.Join(os.Remove(r.cgroup+"/container"), os.Remove(r.cgroup)))
	report, err := r.try(guard, both("one", r.stamp(1, next)))
	if err == nil || !strings.Contains(err.Error(), "cgroup was not found") || report.Named[0].Condition != backend.Missing {
		t.Errorf("got %+v and %v", report.Named, err)
	}
	r.wantStamps(1)
	r.must(os.MkdirAll(r.cgroup+"/container", 0o700))
	r.wantLinks(0)
	r.give(guard)
	r.wantLinks(1)

	guard.CgroupAttach = ebpf.AttachCGroupSockOps
	if _, err := r.try(guard); err == nil || !strings.Contains(err.Error(), "CgroupAttach is") {
		t.Errorf("with the wrong hook, got %v", err)
	}
}

func TestAnObserverKnowsNamedPartsByTheirCode(t *testing.T) {
	r := newCgroupRig(t, "kubepods/pod%s")
	plan := func(digit int32) []kernel.Part {
		return []kernel.Part{r.guard("guard", ebpf.AttachCGroupInetEgress), both("one", r.stamp(1, next)), both("two", r.stamp(digit, next))}
	}
	r.give(plan(2)...)
	for digit, want := range map[int32]backend.Condition{2: backend.Current, 3: backend.Outdated} {
		session := r.start(kernel.Config{Observe: true, Plan: plan(digit), CgroupRoot: r.cfg.CgroupRoot}).Open(backend.Target{UID: r.pod.UID})
		report, err := session.Inspect(t.Context(), r.pod.Sandbox())
		r.must(err)
		if n := report.Named; len(n) != 3 || n[0].Condition != backend.Current || n[1].Condition != backend.Current || n[2].Condition != want {
			t.Errorf("got %+v, want the last %v", n, want)
		}
	}
}
