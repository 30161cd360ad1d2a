package replay

import (
	"fmt"
	"math"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/internal/plain"
	"github.com/podenroll/podenroll/internal/recordfile"
)

// Scenario is a story to play: either steps, or a recording.
type Scenario struct {
	// File is where it was read from, for messages.
	File string
	// Name says what it shows.
	Name string
	// Settings are the machine's. Start from [DefaultSettings]: no field may be
	// left out.
	Settings fsm.Settings
	// Seed decides the jitter.
	Seed uint64
	// Parts is the default plan, and Plans has others by name. Without Parts, that is control,
	// xdp and tc, each after those before it. Either needs a [backend.PlanWorld].
	Parts []Part
	Plans map[string][]Part
	// NoAnnotation is the machine's, and Observe that of the first daemon.
	NoAnnotation, Observe bool
	// Steps are what happens, in order.
	Steps []Step

	recording      fsm.Recording
	recordingLines []int
	fileState      recordfile.State
}

// DefaultSettings returns the settings of a file that gives none. They are the
// library's, but without jitter and, since calls take no time unless a step says so, without a bound
// on the workers.
func DefaultSettings() fsm.Settings {
	s := fsm.DefaultSettings()
	s.Retry.Jitter = 0
	s.Workers = math.MaxInt32
	return s
}

// FromRecording returns the scenario that replays a flight recorder's contents.
// [Scenario.Marshal] writes it as a file.
func FromRecording(name string, recording fsm.Recording) *Scenario {
	return &Scenario{Name: name, Settings: DefaultSettings(), recording: recording, fileState: recordfile.Whole}
}

// Step is one step of a scenario. Get one from [NewStep], which fills in the
// format's defaults. Each field is the argument of the same name, and matters
// only to the verbs that have that argument.
type Step struct {
	// Verb is the step's name in a file, such as "create".
	Verb string
	// Line is its line in the file, or zero.
	Line int
	// Pod is "namespace/name", or a pattern with *. Where it is optional, empty
	// means all.
	Pod string

	Enroll, Sandbox, Annotated bool // create
	Static, Unlisted           bool // create
	Interfaces                 int  // create
	Count                      int  // create; negative means one pod, without a suffix
	IPs, Stale                 bool // touch
	Force                      bool // delete, finish
	Linger                     bool // sandbox, cni-add; kill's lingering
	Age                        int  // late-add
	Silent                     bool // sandbox
	Remove                     bool // foreign
	Applied                    bool // fail
	Stubborn                   bool // hold
	Synced                     bool // start, restart

	// What is the step's one choice: watch's "paused" or "live", gate's "on" or "off",
	// tamper's remove, lost's part, foreign's hook, inject's fault, the mode of start and
	// restart, or the address of create, sandbox and cni-add.
	What string
	// Plan is create's plan, or plan's use. For create, empty means "default".
	Plan string
	// Account is create's serviceAccount. Empty means "default".
	Account string
	// Label and Annotation are metadata's, each "key=value" or empty.
	Label, Annotation string
	// At is the checkpoint of fail, crash or inject. Zero means the whole call.
	At int
	// Op is the op of fail, hold, slow and release, or crash's after.
	Op backend.Op
	// Error is fail's error, by name.
	Error string
	// On is fail's interfaces.
	On []int
	// Times is that of repeat or fail; for fail, negative means until heal.
	Times int
	// Call is inject's call.
	Call int
	// Duration is that of advance or slow, or fail's retryAfter.
	Duration time.Duration
	// Program is that of start or restart. Empty means the last one.
	Program string
	// Steps are repeat's.
	Steps []Step

	expect *expectation
}

// NewStep returns a step with the defaults of a file.
func NewStep(verb string) Step {
	return Step{Verb: verb, Enroll: true, Sandbox: true, Interfaces: 1, Count: -1, Age: 1, IPs: true, Synced: true, Times: -1}
}

// InputError tells what is wrong with a scenario, and where.
type InputError struct {
	File string
	// Line counts from 1. It is zero for a scenario that was not read from a file.
	Line  int
	Cause string
}

func (e *InputError) Error() string { return place(e.File, e.Line) + plain.Text(e.Cause) }

// place returns the start of a message about a line of a file.
func place(file string, line int) string {
	switch {
	case line > 0:
		return fmt.Sprintf("%s:%d: ", plain.Text(file), line)
	case file != "":
		return plain.Text(file) + ": "
	}
	return ""
}

func invalid(line int, cause string) *InputError { return &InputError{Line: line, Cause: cause} }
