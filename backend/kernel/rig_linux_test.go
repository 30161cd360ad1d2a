package kernel_test

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cilium/ebpf"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/internal/testnet"
)

var (
	setUp    = []backend.Part{backend.Control, backend.XDP, backend.TC}
	tearDown = []backend.Part{backend.TC, backend.XDP, backend.Control}
	podCount atomic.Uint32
)

// rig is a node and a daemon on it. Its helpers fail the test.
type rig struct {
	*testing.T
	node *testnet.Node
	// cfg is what the next start uses.
	cfg      kernel.Config
	programs *testnet.Programs
	daemon   *kernel.Backend
	// wrapResolvers makes startWith put each resolver behind one of the daemon's own.
	wrapResolvers bool
}

// newRig returns a rig whose daemon has not started.
func newRig(t *testing.T) *rig {
	t.Helper()
	testnet.Require(t)
	r := &rig{T: t}
	var err error
	r.node, err = testnet.NewNode()
	r.must(err)
	r.closeLater(r.node)
	r.cfg = kernel.Config{PinPath: filepath.Join(r.node.BPFFS, "daemon"), Resolvers: []kernel.Resolver{kernel.FromPath()}}
	r.cfg.ControlMap, err = testnet.NewControlMap(2048)
	r.must(err)
	r.closeLater(r.cfg.ControlMap)
	r.load()
	return r
}

// eachTCMode runs test with each mechanism that the kernel has.
func eachTCMode(t *testing.T, test func(*rig)) {
	for _, mode := range []kernel.TCMode{kernel.TCX, kernel.TCClsBPF} {
		t.Run(string(mode), func(t *testing.T) {
			r := newRig(t)
			r.cfg.TCMode = mode
			if mode == kernel.TCX {
				r.needTCX()
			}
			test(r)
		})
	}
}

func (r *rig) needTCX() {
	if testnet.HaveTCX() {
		return
	}
	release, err := os.ReadFile("/proc/sys/kernel/osrelease")
	r.must(err)
	var major, minor int
	if _, err := fmt.Sscanf(string(release), "%d.%d", &major, &minor); err != nil || major > 6 || major == 6 && minor >= 6 {
		r.Fatalf("Linux %s should have TCX", release)
	}
	r.Skip("the kernel has no TCX")
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// wantError checks that err matches want, unless that is nil, and has the texts.
func (r *rig) wantError(err, want error, texts ...string) {
	r.Helper()
	if err == nil || want != nil && !errors.Is(err, want) ||
		slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(err.Error(), text) }) {
		r.Fatalf("got the error %v, want %v with %q", err, want, texts)
	}
}

func (r *rig) closeLater(c interface{ Close() error }) {
	r.Cleanup(func() {
		if err := c.Close(); err != nil {
			r.Error(err)
		}
	})
}

// load loads the test programs anew, for the next start.
func (r *rig) load() {
	r.Helper()
	var err error
	r.programs, err = testnet.LoadPrograms()
	r.must(err)
	r.closeLater(r.programs)
	r.cfg.XDP = r.programs.XDP
	r.cfg.TC = r.programs.TC
}

func (r *rig) passProgram(kind ebpf.ProgramType, name string) (*ebpf.Program, ebpf.ProgramID) {
	r.Helper()
	prog, err := testnet.PassProgram(kind, name)
	r.must(err)
	r.closeLater(prog)
	id, err := testnet.ProgramID(prog)
	r.must(err)
	return prog, id
}

func (r *rig) stop() {
	if r.daemon != nil {
		r.must(r.daemon.Close())
	}
}

func (r *rig) start() {
	r.Helper()
	r.stop()
	var err error
	r.daemon, err = kernel.New(r.cfg)
	r.must(err)
	r.closeLater(r.daemon)
}

func (r *rig) upgrade() {
	r.Helper()
	r.load()
	r.start()
}

func newIdentity() (uid string, ips []netip.Addr) {
	n := podCount.Add(1)
	return fmt.Sprintf("%08x-0000-4000-8000-%012x", os.Getpid(), n), []netip.Addr{
		netip.AddrFrom4([4]byte{10, 1, byte(n >> 8), byte(n)}),
		netip.AddrFrom16([16]byte{0: 0xfd, 14: byte(n >> 8), 15: byte(n)}),
	}
}

func (r *rig) pod(interfaces int) *testnet.Pod {
	r.Helper()
	uid, ips := newIdentity()
	p, err := r.node.NewPod(uid, ips, interfaces)
	r.must(err)
	return p
}

func (r *rig) inspect(p *testnet.Pod) backend.Report {
	r.Helper()
	report, err := r.daemon.Inspect(r.Context(), p.UID, p.Sandbox())
	r.must(err)
	return report
}

func (r *rig) attach(p *testnet.Pod, part backend.Part) error {
	return r.daemon.Attach(r.Context(), p.UID, p.Sandbox(), part)
}

// enroll does one attempt as the state machine does.
func enroll(ctx context.Context, b backend.Backend, pod backend.Pod) error {
	sandbox, err := b.Resolve(ctx, pod)
	if err != nil {
		return err
	}
	report, err := b.Inspect(ctx, pod.UID, sandbox)
	for _, part := range setUp {
		if err == nil && report.Parts[part].Condition != backend.Current {
			err = b.Attach(ctx, pod.UID, sandbox, part)
		}
	}
	if err != nil {
		return err
	}
	if report, err = b.Inspect(ctx, pod.UID, sandbox); err == nil && !report.Enforced() {
		err = fmt.Errorf("not enforced after an attempt: %+v", report)
	}
	return err
}

// remove does one teardown as the state machine does.
func remove(ctx context.Context, b backend.Backend, uid string, sandbox backend.Sandbox) error {
	report, err := b.Inspect(ctx, uid, sandbox)
	for _, part := range tearDown {
		if err == nil && report.Parts[part].Owned {
			err = b.Detach(ctx, uid, sandbox, part)
		}
	}
	if err != nil {
		return err
	}
	if report, err = b.Inspect(ctx, uid, sandbox); err == nil && report.Owned() {
		err = fmt.Errorf("something is left after a teardown: %+v", report)
	}
	return err
}

func (r *rig) enroll(p *testnet.Pod) *testnet.Pod {
	r.Helper()
	r.must(enroll(r.Context(), r.daemon, p.Pod))
	return p
}

func (r *rig) remove(p *testnet.Pod) {
	r.Helper()
	r.must(remove(r.Context(), r.daemon, p.UID, p.Sandbox()))
	if _, err := os.Lstat(r.marker(p)); !errors.Is(err, os.ErrNotExist) {
		r.Fatalf("the marker is still there: %v", err)
	}
}

func (r *rig) marker(p *testnet.Pod) string {
	return fmt.Sprintf("%s/pods/%s@%d", r.cfg.PinPath, p.UID, p.Cookie)
}

// pin returns the path of a pin for the pod's first interface.
func (r *rig) pin(p *testnet.Pod, point string) string {
	return fmt.Sprintf("%s/%s-%d", r.marker(p), point, p.Veths[0].Index)
}

func (r *rig) wantConditions(p *testnet.Pod, control, xdp, tc backend.Condition) {
	r.Helper()
	parts := r.inspect(p).Parts
	got, want := [...]backend.Condition{parts[0].Condition, parts[1].Condition, parts[2].Condition}, [...]backend.Condition{control, xdp, tc}
	if got != want {
		r.Fatalf("control, XDP and TC are %v, want %v", got, want)
	}
}

func (r *rig) peer(p *testnet.Pod) testnet.TCHook { return r.node.HostHook(p.Veths[0].Peer) }

func (r *rig) wantTC(hook testnet.TCHook, want ...ebpf.ProgramID) []testnet.TCProgram {
	r.Helper()
	programs, err := hook.Programs()
	r.must(err)
	var got []ebpf.ProgramID
	for _, program := range programs {
		got = append(got, program.ID)
	}
	if !slices.Equal(got, want) {
		r.Fatalf("the TC hook runs the programs %v, want %v", got, want)
	}
	return programs
}

func (r *rig) wantXDP(p *testnet.Pod, v testnet.Veth, want ebpf.ProgramID) {
	r.Helper()
	got, err := p.XDP(v)
	r.must(err)
	if got != want {
		r.Fatalf("XDP on %s runs the program %d, want %d", v.Name, got, want)
	}
}

// wantCurrent checks in the kernel that each hook runs just the current program,
// and with packets that it works.
func (r *rig) wantCurrent(p *testnet.Pod) {
	r.Helper()
	for _, v := range p.Veths {
		r.wantXDP(p, v, r.programs.XDPID)
		r.wantTC(r.node.HostHook(v.Peer), r.programs.TCID)
		if in, out := r.leaks(p, v); in || out {
			r.Fatalf("forbidden packets pass %s: to the pod %t, from it %t", v.Name, in, out)
		}
	}
}

func (r *rig) wantBare(p *testnet.Pod) {
	r.Helper()
	for _, v := range p.Veths {
		r.wantXDP(p, v, 0)
		r.wantTC(r.node.HostHook(v.Peer))
	}
}

func (r *rig) leaks(p *testnet.Pod, v testnet.Veth) (toPod, fromPod bool) {
	r.Helper()
	wire, err := p.Wire(v)
	r.must(err)
	toPod, err1 := wire.Exchange(testnet.ToPod)
	fromPod, err2 := wire.Exchange(testnet.FromPod)
	r.must(errors.Join(err1, err2, wire.Close()))
	return toPod, fromPod
}

// tally counts exchanges of one forbidden and one permitted packet.
type tally struct{ exchanges, leaked, lost uint64 }

// traffic sends packets both ways through the pods' first interfaces, without
// a pause, until stop is called.
func (r *rig) traffic(pods ...*testnet.Pod) (stop func() tally) {
	r.Helper()
	var wires []*testnet.Wire
	for _, p := range pods {
		wire, err := p.Wire(p.Veths[0])
		r.must(err)
		wires = append(wires, wire)
	}
	var sum tally
	round := func() (err error) {
		for _, wire := range wires {
			for _, direction := range []testnet.Direction{testnet.ToPod, testnet.FromPod} {
				leaked, failed := wire.Exchange(direction)
				sum.exchanges++
				if leaked {
					sum.leaked++
				}
				err = errors.Join(err, failed)
			}
		}
		return err
	}
	err := round()
	for _, wire := range wires {
		sum.lost -= wire.Resent() // while the link came up
	}
	var stopping atomic.Bool
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for err == nil && !stopping.Load() {
			err = round()
		}
	}()
	stop = sync.OnceValue(func() tally {
		stopping.Store(true)
		<-stopped
		for _, wire := range wires {
			sum.lost += wire.Resent()
			err = errors.Join(err, wire.Close())
		}
		if err != nil {
			r.Error(err)
		}
		return sum
	})
	r.Cleanup(func() { stop() })
	return stop
}

// withoutGap runs change under traffic, of which nothing forbidden may arrive.
func (r *rig) withoutGap(change func(), pods ...*testnet.Pod) {
	r.Helper()
	stop := r.traffic(pods...)
	change()
	if sum := stop(); sum.leaked > 0 {
		r.Fatalf("%d of %d forbidden packets arrived", sum.leaked, sum.exchanges)
	}
}
