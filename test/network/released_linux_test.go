package network

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/vishvananda/netlink"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/internal/testnet"
)

// runRelease has a daemon that was built from the last release work on a pod.
func (r *rig) runRelease(verb string, p *testnet.Pod) {
	r.Helper()
	output, err := exec.Command("released-daemon", verb, filepath.Join(r.node.BPFFS, "daemon"), p.UID, p.NetnsPath, p.IPs[0].String()).CombinedOutput()
	if errors.Is(err, exec.ErrNotFound) {
		r.Skip("this clone lacks the last release")
	}
	if err != nil {
		r.Fatalf("%s: %v: %s", verb, err, output)
	}
}

// enforceByTailCall leaves the pod with a program that gets to the test's by a tail call,
// and that only the pin folder keeps loaded. It returns the program's ID.
func (r *rig) enforceByTailCall(p *testnet.Pod) ebpf.ProgramID {
	r.Helper()
	array, err := ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.ProgramArray, KeySize: 4, ValueSize: 4, MaxEntries: 2})
	r.must(err)
	entry := r.program("entry", asm.LoadMapPtr(asm.R2, array.FD()), asm.Mov.Imm(asm.R3, 0), asm.FnTailCall.Call(), asm.Mov.Imm(asm.R0, -1), asm.Return())
	id, err := testnet.ProgramID(entry)
	r.must(errors.Join(err, array.Put(uint32(0), r.programs.TC), array.Put(uint32(1), entry)))
	daemon := r.start(kernel.Config{Inbound: entry, Outbound: entry})
	r.enforce(daemon, p)
	r.must(errors.Join(daemon.Close(), entry.Close(), array.Close()))
	return id
}

func TestTheReleaseTakesOverAndCleansUp(t *testing.T) {
	networks := map[string]builder{"veth": bridged}
	if testnet.HaveTCX() {
		networks["netkit"] = netkit(netlink.NETKIT_MODE_L2)
	}
	for name, build := range networks {
		for _, rollsBack := range []bool{true, false} {
			t.Run(fmt.Sprintf("%s, with a rollback: %t", name, rollsBack), func(t *testing.T) {
				r, pod, other := on(t, build)
				todays := r.enforceByTailCall(pod)
				if rollsBack {
					if n := r.leakedDuring(other, pod, func() { r.runRelease("enroll", pod) }) + r.leaked(pod, other); n > 0 {
						t.Errorf("%d forbidden packets pass", n)
					}
				}
				r.runRelease("uninstall", pod)
				if left, err := os.ReadDir(filepath.Join(r.node.BPFFS, "daemon")); !errors.Is(err, os.ErrNotExist) {
					t.Fatalf("the pin folder is left, with %v (%v)", left, err)
				}
				r.must(testnet.Eventually(func() error {
					prog, err := ebpf.NewProgramFromID(todays)
					if errors.Is(err, os.ErrNotExist) {
						return nil
					}
					return errors.Join(errors.New("today's program is still loaded"), err, prog.Close())
				}))
				if in, out := r.leaked(other, pod), r.leaked(pod, other); in != burst || out != burst {
					t.Errorf("only %d and %d of %d packets pass after the uninstall", in, out, burst)
				}
			})
		}
	}
}

func TestTheReleaseTakesOverAndCleansUpBesidePlans(t *testing.T) {
	for _, mode := range mechanisms() {
		t.Run(string(mode), func(t *testing.T) {
			testnet.RequireVM(t)
			table, err := testnet.NewControlMap(1)
			entry := kernel.MapEntries(func(pod backend.StepPod) []kernel.Entry {
				return []kernel.Entry{{Map: table, Key: binary.NativeEndian.AppendUint64(nil, pod.Sandbox.Cookie), Value: make([]byte, 4)}}
			})
			r := newPlanRig(t, bridged, kernel.Config{TCMode: mode, Steps: map[string]backend.Step{"entry": entry}})
			r.must(err)
			r.closeLater(table)
			hasEntry := func() bool { return table.Lookup(r.pod.Cookie, new(uint32)) == nil }
			plan := []kernel.Part{both("guard", r.programs.TC), both("one", r.stamp(1, next)), {Name: "entry"}}
			r.give(plan...)
			leaked := r.leakedDuring(r.other, r.pod, func() {
				r.must(r.daemon.Close())
				r.runRelease("enroll", r.pod)
				r.restart()
				r.give(plan...)
			})
			if leaked > 0 {
				t.Errorf("%d forbidden packets pass in a rollback, or on the way back", leaked)
			}
			r.wantStamps(1)

			r.must(r.daemon.Close())
			r.runRelease("uninstall", r.pod)
			if left, err := os.ReadDir(r.node.BPFFS + "/daemon"); len(left) != 1 || left[0].Name() != "notes" || !hasEntry() {
				t.Fatalf("the release has left %v (%v), want the step and its note", left, err)
			}
			r.restart()
			r.leave()
			if hasEntry() {
				t.Error("the step's entry is left")
			}
		})
	}
}
