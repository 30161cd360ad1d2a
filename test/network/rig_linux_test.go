package network

import (
	"errors"
	"fmt"
	"io"
	"net/netip"
	"path/filepath"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/internal/testnet"
)

func TestMain(m *testing.M) { testnet.Main(m) }

// rig is a node with the test programs loaded. Its helpers fail the test.
type rig struct {
	*testing.T
	node     *testnet.Node
	programs *testnet.Programs
}

func newRig(t *testing.T) *rig {
	t.Helper()
	testnet.RequireVM(t)
	r := &rig{T: t}
	var err error
	r.node, err = testnet.NewNode()
	r.must(err)
	r.closeLater(r.node)
	r.programs, err = testnet.LoadPrograms()
	r.must(err)
	r.closeLater(r.programs)
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) closeLater(c io.Closer) { r.Cleanup(func() { _ = c.Close() }) }

// subnets counts the subnets that have been handed out.
var subnets byte

// emptyPods returns two pods without interfaces, whose IPs are to be in a new subnet.
func (r *rig) emptyPods() (a, b *testnet.Pod) {
	r.Helper()
	subnets++
	var pods [2]*testnet.Pod
	for i := range pods {
		p, err := r.node.NewPod(fmt.Sprintf("pod-%d-%d", subnets, i), nil, 0)
		r.must(err)
		p.IPs = []netip.Addr{netip.AddrFrom4([4]byte{10, 7, subnets, byte(10 + i)})}
		pods[i] = p
	}
	return pods[0], pods[1]
}

// program loads a TC program.
func (r *rig) program(name string, code ...asm.Instruction) *ebpf.Program {
	r.Helper()
	prog, err := ebpf.NewProgram(&ebpf.ProgramSpec{Name: name, Type: ebpf.SchedCLS, License: "Apache-2.0", Instructions: code})
	r.must(err)
	r.closeLater(prog)
	return prog
}

// returning loads a TC program that gives every packet one verdict.
func (r *rig) returning(name string, verdict int32) *ebpf.Program {
	r.Helper()
	return r.program(name, asm.Mov.Imm(asm.R0, verdict), asm.Return())
}

// start runs a daemon. All of a rig's daemons have the same pin folder, so the last one
// must have been closed.
func (r *rig) start(cfg kernel.Config) *kernel.Backend {
	r.Helper()
	cfg.PinPath = filepath.Join(r.node.BPFFS, "daemon")
	cfg.Resolvers = []kernel.Resolver{kernel.FromPath()}
	daemon, err := kernel.New(cfg)
	r.must(err)
	r.closeLater(daemon)
	return daemon
}

// enroll makes one attempt, or one check with its repair, as the state machine does. The
// error is an attach's.
func (r *rig) enroll(daemon *kernel.Backend, p *testnet.Pod) (backend.Report, error) {
	r.Helper()
	report := r.inspect(daemon, p)
	for _, part := range []backend.Part{backend.XDP, backend.TC} {
		if report.Parts[part].Condition == backend.Current {
			continue
		}
		if err := daemon.Attach(r.Context(), p.UID, p.Sandbox(), part); err != nil {
			return r.inspect(daemon, p), err
		}
	}
	return r.inspect(daemon, p), nil
}

// enforce is enroll for a pod that must end up enforced.
func (r *rig) enforce(daemon *kernel.Backend, p *testnet.Pod) backend.Report {
	r.Helper()
	report, err := r.enroll(daemon, p)
	if err != nil || !report.Enforced() {
		r.Fatalf("not enforced: %v: %+v", err, report)
	}
	return report
}

// admit is enforce for a pod that comes through a gate.
func (r *rig) admit(daemon *kernel.Backend, p *testnet.Pod) backend.Report {
	r.Helper()
	_, err := daemon.Resolve(r.Context(), backend.Pod{UID: p.UID, IPs: p.IPs, NetnsPath: p.NetnsPath, Added: true})
	r.must(err)
	return r.enforce(daemon, p)
}

func (r *rig) inspect(daemon *kernel.Backend, p *testnet.Pod) backend.Report {
	r.Helper()
	report, err := daemon.Inspect(r.Context(), p.UID, p.Sandbox())
	r.must(err)
	return report
}

// optOut takes all of ours from a pod, and stops the daemon.
func (r *rig) optOut(daemon *kernel.Backend, p *testnet.Pod) {
	r.Helper()
	for _, part := range []backend.Part{backend.TC, backend.XDP, backend.Control} {
		r.must(daemon.Detach(r.Context(), p.UID, p.Sandbox(), part))
	}
	if report := r.inspect(daemon, p); report.Owned() {
		r.must(errors.New("something is left after the teardown"))
	}
	r.must(daemon.Close())
}
