package kernel

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/fake"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/internal/testnet"
	"github.com/podenroll/podenroll/proptest"
	"github.com/podenroll/podenroll/replay"
	"github.com/podenroll/podenroll/replay/replaytest"
	"github.com/podenroll/podenroll/retry"
)

var (
	histories = flag.Int("histories", 40, "how many random histories each kernel variant plays")
	firstSeed = flag.Int("first-seed", 1, "the seed of the first of them")
)

func TestMain(m *testing.M) { testnet.Main(m) }

func onKernel(options testnet.Options) func() (backend.World, error) {
	return func() (backend.World, error) { return testnet.NewWorld(options) }
}

func TestScenarios(t *testing.T) {
	testnet.Require(t)
	for name, options := range map[string]testnet.Options{"default": {}, "cls_bpf": {ClsBPF: true}} {
		t.Run(name, func(t *testing.T) { replaytest.Run(t, "../../scenarios", replay.Options{World: onKernel(options)}) })
	}
}

// transcript returns every transition, call, error class, verdict and change of the truth.
func transcript(t *testing.T, s *replay.Scenario, world func() (backend.World, error)) (lines []string) {
	t.Helper()
	watched := func() (backend.World, error) {
		w, err := world()
		if err != nil {
			return nil, err
		}
		return watchedWorld{w.(backend.PlanWorld), &lines}, nil
	}
	report, err := replay.Play(t.Context(), s, replay.Options{World: watched, OnEvent: func(e replay.Event) {
		class := errorClass(e.Err)
		e.Err = nil
		lines = append(lines, fmt.Sprint(e.At, " ", e.Pod, " ", e, " ", class))
	}})
	if err != nil {
		t.Error(err)
	} else if report.Failure != nil {
		t.Error(report.Failure)
	}
	return lines
}

func errorClass(err error) string {
	if err == nil {
		return ""
	}
	class, _ := retry.Classify(err)
	text := string(class)
	for _, sentinel := range []error{backend.ErrNoSandbox, backend.ErrConflict, backend.ErrNoInterface, backend.ErrOccupied, backend.ErrBypassed, backend.ErrMapFull, backend.ErrUnknownPlan} {
		if errors.Is(err, sentinel) {
			text += ": " + sentinel.Error()
		}
	}
	return text
}

func TestTheFakeIsHeldToTheKernel(t *testing.T) {
	testnet.Require(t)
	plain, withPlans := proptest.Histories(fsm.Settings{}), proptest.PlanHistories(fsm.Settings{})
	for i, variant := range []struct {
		name      string
		options   testnet.Options
		generator *rapid.Generator[*replay.Scenario]
	}{
		{"default", testnet.Options{}, plain},
		{"cls_bpf and generic XDP", testnet.Options{ClsBPF: true, GenericXDP: true}, plain},
		{"own control step", testnet.Options{OpaqueControl: true}, plain},
		{"plans", testnet.Options{}, withPlans},
	} {
		t.Run(variant.name, func(t *testing.T) {
			simulated := func() (backend.World, error) {
				kernel := fake.NewKernel()
				kernel.Configure(fakeConfig(variant.options))
				if variant.options.OpaqueControl {
					kernel.UseOpaqueControl()
				}
				return kernel, nil
			}
			events, doubts := 0, 0
			for n := range *histories {
				seed := *firstSeed + i**histories + n
				s := variant.generator.Example(seed)
				want, got := transcript(t, s, simulated), transcript(t, s, onKernel(variant.options))
				events += len(want)
				doubts += strings.Count(strings.Join(want, "\n"), string(backend.Doubtful))
				if t.Failed() || !slices.Equal(want, got) {
					file, _ := s.Marshal()
					t.Fatalf("seed %d (-fake +kernel):\n%.3000s\nthe history:\n%s", seed, cmp.Diff(want, got), file)
				}
			}
			t.Logf("%d histories, %d events alike, with %d doubtful hooks", *histories, events, doubts)
		})
	}
}
