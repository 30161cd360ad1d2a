package kernel

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/fake"
	"github.com/podenroll/podenroll/internal/testnet"
)

func fakeConfig(o testnet.Options) fake.Config {
	return fake.Config{GenericXDP: o.GenericXDP, ClsBPF: o.ClsBPF, Strict: o.Strict, EndsChain: o.EndsChain}
}

// describeHooks leaves out what may differ: IDs, names, the words of a cause, and the order.
func describeHooks(report backend.Report) string {
	var hooks []string
	for _, h := range report.Hooks {
		mode := h.Mode
		if mode == "cls_bpf" && !testnet.HaveTCX() {
			mode = "tcx" // the fake's default, which this kernel lacks
		}
		hooks = append(hooks, fmt.Sprintf("[%s %s %s %s, %d ahead, %d skipped]", h.Interface, h.Point, mode, h.Verdict, len(h.Ahead), len(h.Skipped)))
	}
	slices.Sort(hooks)
	return strings.Join(hooks, " ")
}

// watchedWorld adds a line for the hooks of each inspection.
type watchedWorld struct {
	backend.PlanWorld
	lines *[]string
}

func (w watchedWorld) Start(program string) (backend.Backend, error) {
	daemon, err := w.PlanWorld.Start(program)
	return watchedBackend{daemon, w.lines}, err
}

type watchedBackend struct {
	backend.Backend
	lines *[]string
}

func (b watchedBackend) Inspect(ctx context.Context, uid string, sandbox backend.Sandbox) (backend.Report, error) {
	report, err := b.Backend.Inspect(ctx, uid, sandbox)
	*b.lines = append(*b.lines, describeHooks(report))
	return report, err
}

func (w watchedWorld) StartPlans(program string, plans map[string][]backend.PartSpec, steps map[string]backend.Step) (backend.Dataplane, error) {
	daemon, err := w.PlanWorld.StartPlans(program, plans, steps)
	return watchedDataplane{daemon, w.lines}, err
}

type watchedDataplane struct {
	backend.Dataplane
	lines *[]string
}

func (d watchedDataplane) Open(target backend.Target) backend.Session {
	return watchedSession{d.Dataplane.Open(target), d.lines}
}

type watchedSession struct {
	backend.Session
	lines *[]string
}

func (s watchedSession) Inspect(ctx context.Context, sandbox backend.Sandbox) (backend.Report, error) {
	report, err := s.Session.Inspect(ctx, sandbox)
	*s.lines = append(*s.lines, describeHooks(report))
	return report, err
}

// walk takes random steps on two pods without a state machine, whose guarantees do not
// allow for a strict daemon. It returns what each step has led to.
func walk(t *testing.T, world backend.World, configure func(testnet.Options), seed uint64) (lines []string) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	defer func() { must(world.Close()) }()
	random := rand.New(rand.NewPCG(seed, 0))
	coin := func() bool { return random.IntN(2) == 0 }
	var daemon backend.Backend
	restart := func() string {
		options := testnet.Options{GenericXDP: coin(), ClsBPF: coin() || !testnet.HaveTCX(), Strict: coin(), EndsChain: coin()}
		configure(options)
		var err error
		daemon, err = world.Start(fmt.Sprint("ends the chain: ", options.EndsChain))
		must(err)
		return fmt.Sprintf("start with %+v", options)
	}
	lines = append(lines, restart())

	uids, sandboxes := []string{"a", "b"}, map[string]backend.Sandbox{}
	for i, uid := range uids {
		pod := backend.Pod{UID: uid, IPs: []netip.Addr{netip.AddrFrom4([4]byte{10, 0, 0, byte(i + 1)})}}
		var err error
		pod.NetnsPath, err = world.CreateSandbox(uid, pod.IPs, 1)
		must(err)
		sandboxes[uid], err = daemon.Resolve(t.Context(), pod)
		must(err)
	}
	hasForeign := map[string]bool{}
	for range 60 {
		uid, part := uids[random.IntN(2)], []backend.Part{backend.XDP, backend.TC}[random.IntN(2)]
		var step string
		switch random.IntN(6) {
		case 0:
			step = restart()
		case 1:
			hasForeign[uid] = !hasForeign[uid]
			step = fmt.Sprint("foreign TC on ", uid, ": ", hasForeign[uid])
			must(world.SetForeign(uid, backend.TC, hasForeign[uid]))
		case 2:
			step = fmt.Sprint("detach ", part, " from ", uid)
			must(daemon.Detach(t.Context(), uid, sandboxes[uid], part))
		default:
			step = fmt.Sprint("attach ", part, " to ", uid, " ", errorClass(daemon.Attach(t.Context(), uid, sandboxes[uid], part)))
		}
		lines = append(lines, step)
		for _, uid := range uids {
			report, err := daemon.Inspect(t.Context(), uid, sandboxes[uid])
			must(err)
			lines = append(lines, fmt.Sprint(uid, report.Parts[backend.XDP:], describeHooks(report)))
		}
	}
	return lines
}

func TestTheFakeJudgesAsTheKernel(t *testing.T) {
	testnet.Require(t)
	var all []string
	for seed := range uint64(8) {
		simulated := fake.NewKernel()
		want := walk(t, simulated, func(o testnet.Options) { simulated.Configure(fakeConfig(o)) }, seed)
		world, err := testnet.NewWorld(testnet.Options{})
		if err != nil {
			t.Fatal(err)
		}
		got := walk(t, world, world.(interface{ Configure(testnet.Options) }).Configure, seed)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Fatalf("seed %d (-fake +kernel):\n%.3000s", seed, diff)
		}
		all = append(all, got...)
	}
	for _, met := range []string{"generic covered", "driver doubtful", "doubtful, 1 ahead", "1 skipped", backend.ErrBypassed.Error()} {
		if !strings.Contains(strings.Join(all, "\n"), met) {
			t.Errorf("no walk has met %q", met)
		}
	}
}
