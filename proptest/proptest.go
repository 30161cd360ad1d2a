// Package proptest checks the library's guarantees on random histories, with
// pgregory.net/rapid.
//
// A history is a scenario of package replay, drawn from all of its steps: pods
// come and go and reuse names, events lag, calls fail, hang and lose their
// answers, third parties tamper, the daemon crashes and is upgraded, the node
// reboots. Every safety guarantee is checked after every call. Then the faults
// stop, and each pod must reach its intent in time and stay there.
//
//	func TestEnrollment(t *testing.T) {
//		proptest.Check(t, proptest.Config{Settings: mySettings, Steps: mySteps})
//	}
//
// A history that fails is shrunk and written as a scenario file, and the message
// gives the command that replays it. rapid's flags apply: -rapid.checks sets the
// number of histories, and -rapid.seed makes a run repeatable.
package proptest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"pgregory.net/rapid"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/internal/bubble"
	"github.com/podenroll/podenroll/internal/plans"
	"github.com/podenroll/podenroll/replay"
)

// Config says what the properties run on. The zero Config is the machine's core
// on the simulated kernel, with random settings.
type Config struct {
	// Settings are the daemon's; a zero field has its default. If all are zero,
	// each history draws its own.
	Settings fsm.Settings

	// Steps has steps of your own, by name. Each function makes the kit for one history. They
	// imply Plans.
	Steps map[string]func() backend.StepKit
	// Plans draws [PlanHistories]. It excludes Wrap and Control, which are about a Backend.
	Plans bool

	// World makes the node for one history, for a backend of your own. Nil means
	// the simulated kernel.
	World func() (backend.World, error)
	// Wrap, if set, puts your code around the Backend of each daemon that starts.
	Wrap func(backend.Backend) backend.Backend
	// Control, if set, makes a control step of your own for one history. It runs
	// on the simulated kernel, so World must be nil. Steps are tested far more closely.
	Control func() Control

	// Shell runs the concurrent [fsm.Machine] in a synctest bubble, and not its
	// core. Use it with the race detector. It needs Go 1.25 or later: on Go 1.24
	// the test fails, and says so.
	Shell bool
	// Dir is where a failing history is written. Empty means testdata/failures.
	Dir string
}

// Check runs the properties on random histories.
func Check(t rapid.TB, config Config) {
	t.Helper()
	if err := config.validate(); err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, Property(config))
}

func (c Config) validate() error {
	if c.World != nil && c.Control != nil {
		return errors.New("proptest: Config.Control needs the simulated kernel, so Config.World must be nil")
	}
	if c.hasPlans() && (c.Wrap != nil || c.Control != nil) {
		return errors.New("proptest: Config.Steps and Config.Plans run on a Dataplane, so Config.Wrap and Config.Control must be nil")
	}
	for name, newKit := range c.Steps {
		if _, builtIn := backend.BuiltIn(name); builtIn || newKit == nil {
			return fmt.Errorf("proptest: Config.Steps[%q] needs a function, and a name that no built-in part has", name)
		}
		if err := plans.CheckName(name); err != nil {
			return fmt.Errorf("proptest: Config.Steps: %w", err)
		}
	}
	if c.Shell && !canRunShell {
		return errors.New("proptest: Config.Shell needs Go 1.25 or later, for testing/synctest")
	}
	_, err := fsm.NewCore(fsm.CoreConfig{Settings: c.Settings}, time.Now())
	return err
}

func (c Config) hasPlans() bool { return c.Plans || len(c.Steps) > 0 }

// Property returns the check of one history, for rapid.Check or rapid.MakeFuzz.
func Property(config Config) func(*rapid.T) {
	p := &property{config: config, histories: Histories(config.Settings), invalid: config.validate()}
	if config.hasPlans() {
		p.histories = PlanHistories(config.Settings, slices.Sorted(maps.Keys(config.Steps))...)
	}
	return p.check
}

type property struct {
	config    Config
	histories *rapid.Generator[*replay.Scenario]
	invalid   error

	// rapid tries thousands of variants of a failure. Only one that is shorter
	// than the best so far is worth shrinking and writing.
	mu       sync.Mutex
	shortest int
	message  string
}

func (p *property) check(t *rapid.T) {
	if p.invalid != nil {
		t.Fatal(p.invalid)
	}
	s := p.histories.Draw(t, "history")
	if p.play(t, s) == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.message == "" || len(s.Steps) < p.shortest {
		s = shrink(s, func(s *replay.Scenario) bool {
			// A step whose pod was shrunk away fails too, but breaks no guarantee.
			failure := p.play(t, s)
			return failure != nil && failure.Guarantee != ""
		})
		p.shortest = len(s.Steps)
		p.message = p.save(t, s)
	}
	t.Fatal(p.message)
}

func (p *property) play(t *rapid.T, s *replay.Scenario) *replay.Failure {
	options := replay.Options{World: p.config.newWorld, Steps: p.config.Steps}
	var report replay.Report
	var err error
	if p.config.Shell {
		options.Quiesce = bubble.Wait
		rapid.SyncTest(t, func(*rapid.T) { report, err = replay.Play(context.Background(), s, options) })
	} else {
		report, err = replay.Play(context.Background(), s, options)
	}
	if err != nil {
		t.Fatalf("the history could not be played: %v", err)
	}
	return report.Failure
}

var unsafeInName = regexp.MustCompile(`[^A-Za-z0-9_-]+`)

// save writes a failing history, and returns the message about it.
func (p *property) save(t *rapid.T, s *replay.Scenario) string {
	dir := p.config.Dir
	if dir == "" {
		dir = filepath.Join("testdata", "failures")
	}
	path, err := filepath.Abs(filepath.Join(dir, unsafeInName.ReplaceAllString(t.Name(), "_")+".yaml"))
	if err != nil {
		t.Fatal(err)
	}
	s.Name = "a history that " + t.Name() + " found"
	data, err := s.Marshal()
	if err != nil {
		t.Fatal(err)
	}
	// What is reported is the file's own failure, with its line.
	s, err = replay.Parse(path, data)
	if err != nil {
		t.Fatal(err)
	}
	var b strings.Builder
	if failure := p.play(t, s); failure != nil {
		fmt.Fprintf(&b, "%v\n\n", failure)
	} else {
		b.WriteString("the history failed, but does not do so every time\n\n")
	}
	fmt.Fprintf(&b, "the history, shrunk to %d steps:\n%s\n", len(s.Steps), data)
	if err := errors.Join(os.MkdirAll(dir, 0o755), os.WriteFile(path, data, 0o644)); err != nil {
		fmt.Fprintf(&b, "it could not be saved: %v", err)
		return b.String()
	}
	fmt.Fprintf(&b, "to see it again:\n\tpodenroll replay '%s'", strings.ReplaceAll(path, "'", `'\''`))
	if c := p.config; c.World != nil || c.Wrap != nil || c.Control != nil || c.Steps != nil || c.Shell {
		fmt.Fprintf(&b, "\nthat plays it on the core and the stock fake; to play it as here:\n\tproptest.Replay(t, config, %q)", path)
	}
	return b.String()
}
