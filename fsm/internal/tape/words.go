package tape

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm/internal/podstate"
	"github.com/podenroll/podenroll/fsm/internal/sched"
)

// Each of these is stored as a word. State and Intent have the values of the exported
// types of package fsm, which never change.
type (
	// State is a place in the lifecycle.
	State uint8
	// Intent tells whether a pod should be enrolled.
	Intent uint8

	sight    podstate.Sight
	progress podstate.Progress
	lane     sched.Lane
	// step is a place in stepWords.
	step uint8
)

var (
	stateWords     = []string{"Unmanaged", "Pending", "Attaching", "Attached", "Annotated", "Failed", "Detaching", "Detached"}
	intentWords    = []string{"unknown", "wanted", "unwanted"}
	conditionWords = []string{backend.Missing: "missing", backend.Outdated: "outdated", backend.Current: "current"}
	sightWords     = []string{
		podstate.Unseen: "unseen", podstate.Gone: "gone", podstate.Bare: "bare",
		podstate.OldPrograms: "oldPrograms", podstate.Outdated: "outdated", podstate.Enforced: "enforced",
	}
	progressWords = []string{podstate.ToVisit: "toVisit", podstate.Visiting: "visiting", podstate.Visited: "visited", podstate.Deferred: "deferred"}
	laneWords     = []string{
		sched.Added: "added", sched.Ongoing: "ongoing", sched.New: "new", sched.Inherited: "inherited",
		sched.Check: "check", sched.Backlog: "backlog", sched.Retry: "retry",
	}
	// Only v0.1.0 wrote "resolveReported" and "lastLook".
	stepWords = []string{"idle", "resolve", "recall", "inspect", "change", "confirm", "write", "resolveReported", "lastLook", "prune", "sweep"}

	// The ops that a pod's call in flight can have, beside those that change a part.
	readOps  = []backend.Op{"netns", "inspect"}
	writeOps = []backend.Op{"annotate", "unannotate"}
)

func word[T ~uint8](words []string, value T) ([]byte, error) {
	if int(value) >= len(words) {
		return nil, fmt.Errorf("the value %d has no word", value)
	}
	return []byte(words[value]), nil
}

func parseWord[T ~uint8](words []string, kind string, text []byte, value *T) error {
	i := slices.Index(words, string(text))
	if i < 0 {
		return fmt.Errorf("unknown %s %q", kind, text)
	}
	*value = T(i)
	return nil
}

// MarshalText returns the state's word.
func (s State) MarshalText() ([]byte, error) { return word(stateWords, s) }

// UnmarshalText reads it.
func (s *State) UnmarshalText(text []byte) error { return parseWord(stateWords, "state", text, s) }

// MarshalText returns the intent's word.
func (i Intent) MarshalText() ([]byte, error) { return word(intentWords, i) }

// UnmarshalText reads it.
func (i *Intent) UnmarshalText(text []byte) error { return parseWord(intentWords, "intent", text, i) }

func (s sight) MarshalText() ([]byte, error)     { return word(sightWords, s) }
func (s *sight) UnmarshalText(text []byte) error { return parseWord(sightWords, "sight", text, s) }

func (p progress) MarshalText() ([]byte, error) { return word(progressWords, p) }
func (p *progress) UnmarshalText(text []byte) error {
	return parseWord(progressWords, "progress", text, p)
}

func (l lane) MarshalText() ([]byte, error)     { return word(laneWords, l) }
func (l *lane) UnmarshalText(text []byte) error { return parseWord(laneWords, "priority", text, l) }

func (s step) MarshalText() ([]byte, error)     { return word(stepWords, s) }
func (s *step) UnmarshalText(text []byte) error { return parseWord(stepWords, "step", text, s) }

// finding reads "current", or "current+owned".
type finding backend.Finding

const ownedSuffix = "+owned"

func (f finding) MarshalText() ([]byte, error) {
	text, err := word(conditionWords, f.Condition)
	if f.Owned {
		text = append(text, ownedSuffix...)
	}
	return text, err
}

func (f *finding) UnmarshalText(text []byte) error {
	name, owned := strings.CutSuffix(string(text), ownedSuffix)
	f.Owned = owned
	return parseWord(conditionWords, "condition", []byte(name), &f.Condition)
}

// Offset is a duration, stored as Go writes one.
type Offset time.Duration

// MarshalText writes it in ASCII.
func (o Offset) MarshalText() ([]byte, error) {
	return []byte(strings.Replace(time.Duration(o).String(), "µ", "u", 1)), nil
}

// UnmarshalText reads it.
func (o *Offset) UnmarshalText(text []byte) error {
	d, err := time.ParseDuration(string(text))
	if err != nil {
		return fmt.Errorf("%q is not a duration", text)
	}
	*o = Offset(d)
	return nil
}

// Since returns the offset of a time from a recording's start.
func Since(start, t time.Time) Offset { return Offset(t.Sub(start)) }

// From is the inverse of Since.
func (o Offset) From(start time.Time) time.Time { return start.Add(time.Duration(o)) }
