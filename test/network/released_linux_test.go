package network

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/vishvananda/netlink"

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
