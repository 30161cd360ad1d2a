package replay_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"strings"
	"testing"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/fake"
	"github.com/podenroll/podenroll/replay"
)

func ExamplePlay() {
	scenario, err := replay.Parse("example.yaml", []byte(`
steps:
  - fail: {op: annotate, error: Unavailable, times: 1}
  - create: shop/web
  - advance: 1s
  - expect: {pod: shop/web, state: Annotated, calls: {annotate: 2}}`))
	if err != nil {
		log.Fatal(err)
	}
	report, err := replay.Play(context.Background(), scenario, replay.Options{OnEvent: func(e replay.Event) {
		if e.Kind == replay.EventCall && !e.Routine() {
			fmt.Println(e.At, e.Pod, e)
		}
	}})
	fmt.Println(report.Failure == nil, err)
	// Output:
	// 0s shop/web control.set
	// 0s shop/web xdp.attach
	// 0s shop/web tc.attach
	// 0s shop/web annotate failed: service unavailable
	// 100ms shop/web annotate
	// true <nil>
}

func TestEveryExpectationCanFail(t *testing.T) {
	for expect, want := range map[string]string{
		"pod: shop/web, state: Failed":              `"state": "Annotated"`,
		"pod: shop/web, failedAt: netns":            `not failed, but Annotated`,
		"pod: shop/web, annotated: false":           `"annotated": "true"`,
		"pod: shop/*, enforced: true":               `shop/idle: the expectation`,
		"pod: shop/web, program: v2":                `"program": "v1"`,
		"pod: shop/web, clean: true":                `"clean": "false"`,
		"pod: shop/web, foreign: true":              `"foreign": "false"`,
		"pod: '*/w*b', calls: {annotate: {min: 2}}": `"calls of annotate": "1"`,
		"calls: {xdp.attach: {max: 0}}":             `"calls of xdp.attach": "1"`,
		"running: false":                            `"running": "true"`,
		"leftovers: 1":                              `"leftovers": "0"`,
		"pod: shop/wbe, clean: true":                `no pod matches "shop/wbe"; did you mean "shop/web"?`,
		"pod: shop/w*x, clean: true":                `no pod matches`,
	} {
		s := parse(t, "steps:\n  - create: shop/web\n  - create: {pod: shop/idle, enroll: false}\n  - expect: {"+expect+"}\n  - mark")
		report := play(t, s, replay.Options{})
		if f := report.Failure; f == nil || !strings.HasPrefix(f.Error(), "test.yaml:4: ") || !strings.Contains(f.Error(), want) || report.Steps != 3 {
			t.Errorf("%s: got %v, want %s", expect, f, want)
		}
	}
}

// faulty is a world whose backend does harm after one kind of call.
type faulty struct {
	*fake.Kernel
	backend.Backend
	after backend.Op
	harm  func(k *fake.Kernel, uid string) error
	blind bool // no packet reaches the programs
}

func (f *faulty) Start(program string) (_ backend.Backend, err error) {
	f.Backend, err = f.Kernel.Start(program)
	return f, err
}

func (f *faulty) Attach(ctx context.Context, uid string, sandbox backend.Sandbox, part backend.Part) error {
	err := f.Backend.Attach(ctx, uid, sandbox, part)
	if f.after == part.AttachOp() {
		return f.harm(f.Kernel, uid)
	}
	return err
}

func (f *faulty) Crash() error {
	if f.after == "crash" {
		return f.harm(f.Kernel, "00000000-0000-4000-8000-000000000001")
	}
	return f.Kernel.Crash()
}

func (f *faulty) Probe(uid string) (bool, error) {
	ran, err := f.Kernel.Probe(uid)
	return ran && !f.blind, err
}

// The machine's own faults are the mutants' part. These are a backend's.
func TestTheCheckerBelievesTheWorldAndNotTheBackend(t *testing.T) {
	loseXDP := func(k *fake.Kernel, uid string) error { return k.Tamper(uid, backend.XDP) }
	s := parse(t, `steps: [{create: {pod: a/b, enroll: false}}, {foreign: {pod: a/b, hook: tc}}, enroll: a/b, restart, converge]`)
	for _, c := range []struct {
		want  string
		world *faulty
	}{
		{"not-ours-untouched", &faulty{after: backend.OpTCAttach, harm: func(k *fake.Kernel, uid string) error { return k.SetForeign(uid, backend.TC, false) }}},
		{"no-gap", &faulty{after: backend.OpTCAttach, harm: loseXDP}},
		{"no-gap", &faulty{after: "crash", harm: loseXDP}},
		{"convergence", &faulty{after: backend.OpXDPAttach, harm: loseXDP}},
		{"convergence", &faulty{blind: true}},
	} {
		c.world.Kernel = fake.NewKernel()
		report := play(t, s, replay.Options{World: func() (backend.World, error) { return c.world, nil }})
		if report.Failure == nil || report.Failure.Guarantee != c.want {
			t.Errorf("harm after %q: %v, want %s", c.world.after, report.Failure, c.want)
		}
	}
}

func TestTheSeedAloneDecidesAPlay(t *testing.T) {
	transcript := func(seed int) (lines []string) {
		s := parse(t, fmt.Sprintf(`{seed: %d, retry: {jitter: 0.5}, steps: [hold: {op: annotate}, create: {pod: a/b, count: 20}, advance: 1m, release, restart, uninstall]}`, seed))
		mustPass(t, s, replay.Options{OnEvent: func(e replay.Event) { lines = append(lines, fmt.Sprint(e.At, e.Pod, e)) }})
		return lines
	}
	if first := transcript(1); !slices.Equal(first, transcript(1)) || slices.Equal(first, transcript(2)) {
		t.Error("one seed must give one play, and another seed another")
	}
}

func TestPlayEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	s := parse(t, `steps: [create: a/b, advance: 8000h]`)
	report, err := replay.Play(ctx, s, replay.Options{OnEvent: func(e replay.Event) {
		if e.At > 0 {
			cancel()
		}
	}})
	if !errors.Is(err, context.Canceled) || report.Calls > 20 {
		t.Errorf("%v after %d calls", err, report.Calls)
	}
}

func TestExploreTriesEverySingleFaultAndPair(t *testing.T) {
	s := parse(t, `steps: [create: a/b, expect: {calls: {annotate: 1}}]`)
	last := 0
	got, err := replay.Explore(t.Context(), s, replay.ExploreOptions{Progress: func(done, _ int) { last = done }})
	if err != nil || got.Failure != nil {
		t.Fatal(err, got.Failure)
	}
	// A crash brings more calls, and so more places for a second fault.
	if got.Calls != 7 || got.Variants < 4*7+2*4*7*6/2 || last != got.Variants {
		t.Errorf("%+v, with progress up to %d", got, last)
	}
	if got, _ := replay.Explore(t.Context(), s, replay.ExploreOptions{MaxSize: 7}); !got.Skipped || got.Variants != 0 {
		t.Errorf("with a limit: %+v", got)
	}
}

// fragile loses a pod's XDP program at its third start, which takes two crashes.
type fragile struct {
	faulty
	starts int
}

func (f *fragile) Start(program string) (backend.Backend, error) {
	f.starts++
	if f.starts == 2 {
		f.after = "crash"
		f.harm = func(k *fake.Kernel, uid string) error { return k.Tamper(uid, backend.XDP) }
	}
	return f.faulty.Start(program)
}

func TestExploreFindsWhatTakesTwoFaults(t *testing.T) {
	options := replay.Options{World: func() (backend.World, error) { return &fragile{faulty: faulty{Kernel: fake.NewKernel()}}, nil }}
	got, err := replay.Explore(t.Context(), parse(t, `steps: [create: a/b]`), replay.ExploreOptions{Options: options})
	if err != nil || got.Failure == nil {
		t.Fatalf("%+v, %v", got, err)
	}
	file := marshal(t, got.Failing)
	if again := play(t, parse(t, file), options).Failure; strings.Count(file, "inject") != 2 || again == nil || again.Guarantee != "no-gap" {
		t.Errorf("%v from:\n%s", again, file)
	}
}

func TestWhichCallsAFaultHits(t *testing.T) {
	for name, steps := range map[string]string{
		"faults of single interfaces add up": `
			fail: {op: xdp.attach, error: EBUSY, interfaces: [0]}, fail: {op: xdp.attach, error: EPERM, interfaces: [1]},
			create: {pod: a/b, interfaces: 2}, advance: 9s, expect: {calls: {xdp.attach: 1}}`,
		"a call that cannot fail does not count": `
			fail: {op: xdp.attach, error: EBUSY, interfaces: [1], times: 1}, create: a/one, create: {pod: a/two, interfaces: 2},
			expect: {pod: a/one, state: Annotated}, expect: {pod: a/two, state: Failed}`,
		"a name does not mean a pod that had lost it": `
			create: a/b, crash, create: a/b, fail: {op: tc.detach, pod: a/b, error: EBUSY}, start, expect: {leftovers: 0}`,
		"a name goes on meaning the pod that had it": `
			create: a/b, fail: {op: tc.detach, pod: a/b, error: EBUSY}, create: a/b, expect: {leftovers: 1}`,
	} {
		t.Run(name, func(t *testing.T) {
			mustPass(t, parse(t, "steps: ["+strings.ReplaceAll(steps, "\t", " ")+"]"), replay.Options{})
		})
	}
	report := mustPass(t, parse(t, "steps:\n- hold: {op: netns, pod: a/wbe}\n- hold: {op: annotate, pod: a/*}\n- create: a/web"), replay.Options{})
	if want := []string{`test.yaml:2: hold did nothing: no pod matches "a/wbe"; did you mean "a/web"?`}; !slices.Equal(report.Warnings, want) {
		t.Errorf("warnings: %q", report.Warnings)
	}
}

func TestConvergeCannotOverflowTime(t *testing.T) {
	s := parse(t, `{verify: 8000h, steps: [repeat: {times: 1000, steps: [converge]}]}`)
	if _, err := replay.Play(t.Context(), s, replay.Options{}); err == nil || !strings.Contains(err.Error(), "366 days") {
		t.Error(err)
	}
}
