package steps

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/backendtest"
	"github.com/podenroll/podenroll/proptest"
	"github.com/podenroll/podenroll/replay"
)

// accusations has words that the failure must have, for each bug.
var accusations = map[bug]string{
	ensureTwice:       "Remove has succeeded, and something of it is left",
	removeTwice:       "Remove is not idempotent",
	noTeardown:        "Remove has succeeded, and something of it is left",
	halfATeardown:     "Remove has succeeded, and something of it is left",
	removeFromMemory:  "Remove has succeeded, and something of it is left",
	earlySuccess:      "Ensure has succeeded, and it is not all set",
	swallowedError:    `it has swallowed the error at the checkpoint "add a jump"`,
	halfDoneLooksDone: "Inspect calls it current, and it is not all set",
}

const lifeOfAPod = `
parts: [firewall]
steps:
  - create: shop/web
  - delete: shop/web
`

// ways are a user's tests of a step, in full.
var ways = map[string]func(*testing.T, func() backend.StepKit){
	"conformance": backendtest.RunStep,
	"properties": func(t *testing.T, newKit func() backend.StepKit) {
		proptest.Check(t, proptest.Config{Steps: map[string]func() backend.StepKit{"firewall": newKit}, Dir: t.TempDir()})
	},
	"exploration": func(t *testing.T, newKit func() backend.StepKit) {
		scenario, err := replay.Parse("life.yaml", []byte(lifeOfAPod))
		if err != nil {
			t.Fatal(err)
		}
		options := replay.Options{Steps: map[string]func() backend.StepKit{"firewall": newKit}}
		result, err := replay.Explore(t.Context(), scenario, replay.ExploreOptions{Options: options})
		if err != nil || result.Failure != nil {
			t.Fatal(result.Failure, err)
		}
	},
}

const bugVariable = "STEP_BUG"

// TestTheStep passes, unless the variable plants a bug.
func TestTheStep(t *testing.T) {
	planted := noBug
	if name := os.Getenv(bugVariable); name != "" {
		planted = bug(name)
	}
	for name, way := range ways {
		t.Run(name, func(t *testing.T) { way(t, kitWith(planted)) })
	}
}

func TestEachWayCatchesEachBug(t *testing.T) {
	for _, planted := range bugs {
		for way := range ways {
			t.Run(string(planted)+"/"+way, func(t *testing.T) {
				cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestTheStep$/^"+way+"$",
					"-rapid.seed=1", "-rapid.checks=1000", "-rapid.shrinktime=1ms", "-rapid.nofailfile")
				cmd.Env = append(os.Environ(), bugVariable+"="+string(planted))
				out, err := cmd.CombinedOutput()
				if err == nil || !strings.Contains(string(out), accusations[planted]) {
					t.Errorf("want a failure that says %q, got %v:\n%.2000s", accusations[planted], err, out)
				}
			})
		}
	}
}
