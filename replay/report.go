package replay

import (
	"fmt"
	"strings"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/internal/plain"
)

// Report tells how a play went.
type Report struct {
	// Failure is the expectation or guarantee that ended it, or nil if all held.
	Failure *Failure
	// Warnings tell of steps that can have done nothing, with file and line.
	Warnings []string
	// Steps counts the steps that ran, or the entries of a recording.
	Steps int
	// Calls counts the calls that the machine began.
	Calls int
	// Elapsed is the virtual time at the end.
	Elapsed time.Duration
	// Recording is set if [Options.Record] is.
	Recording fsm.Recording

	// The rest is set when a recording is played.

	// Began is the wall-clock time at the virtual time 0, in UTC. It is zero for the recording of a play.
	Began time.Time
	// Truncated tells that the file was cut short, and has been played as far as it goes.
	Truncated bool
	// Unenforced has the pods that still are so at the end, and then those that were, the longest first.
	Unenforced []Unenforced
	// Observed tells that every daemon only observed, and so enforced nothing.
	Observed bool
}

// Failure is an expectation or a guarantee that did not hold.
type Failure struct {
	// File and Line name the step that was running.
	File string
	Line int
	// At is the virtual time.
	At time.Duration
	// Guarantee is its name, such as "no-gap". It is empty for an expectation.
	Guarantee string
	// Pod is the pod's name, if it is about one.
	Pod string
	// Message says what went wrong.
	Message string
	// Diff compares wanted (-) with found (+), if there is such a pair.
	Diff string
	// History has the pod's last events, oldest first. Only its calls have an Op.
	History []Event
}

// Error returns all of the failure, on several lines.
func (f *Failure) Error() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%sat %v: ", place(f.File, f.Line), f.At)
	if f.Guarantee != "" {
		fmt.Fprintf(&b, "guarantee %s: ", f.Guarantee)
	}
	if f.Pod != "" {
		b.WriteString(plain.Text(f.Pod) + ": ")
	}
	b.WriteString(plain.Text(f.Message))
	if f.Diff != "" {
		b.WriteString(" (-wanted +found):\n" + strings.TrimRight(f.Diff, "\n"))
	}
	if len(f.History) > 0 {
		b.WriteString("\nrecent history of " + plain.Text(f.Pod) + ":")
		for _, e := range f.History {
			fmt.Fprintf(&b, "\n  %10v  %s", e.At, e)
		}
	}
	return b.String()
}

// EventKind tells what an [Event] is. More kinds may be added.
type EventKind string

const (
	// EventStep is the start of a step.
	EventStep EventKind = "step"
	// EventCall is the end of a call: it has returned or timed out.
	EventCall EventKind = "call"
	// EventTransition is a pod's change of state.
	EventTransition EventKind = "transition"
	// EventFacts tells that a pod's Enforced or Annotated has changed; both are
	// false before its first. They are the world's truth or, in a recording,
	// what the machine knew.
	EventFacts EventKind = "facts"
	// EventWould tells, in Reason, the calls that a daemon which only observes would make for
	// a pod, whenever they change and are not none. A recording does not store them: they are
	// this version's, and end where it departs.
	EventWould EventKind = "would"
	// EventUnwanted tells, in Reason, why a pod of a recording is not wanted.
	EventUnwanted EventKind = "unwanted"
	// EventFound tells, in Reason, what a check of a recording found in place of our program.
	EventFound EventKind = "found"
	// EventGate is the gate's answer, in a recording. Reason is "enforced", "not wanted" or,
	// with Err, "held".
	EventGate EventKind = "gate"
	// EventStart is the start of a daemon, in which every pod is Unmanaged.
	EventStart EventKind = "start"
	// EventCrash is the end of a daemon.
	EventCrash EventKind = "crash"
	// EventReboot is a reboot of the node.
	EventReboot EventKind = "reboot"
)

// Event is one thing that happened in a play.
type Event struct {
	// At is the virtual time.
	At time.Duration
	// Time is the wall-clock time, in UTC. Only a real daemon's recording has one.
	Time time.Time
	Kind EventKind
	// Pod and UID name the pod, if it is about one. Several UIDs may share a name.
	Pod, UID string

	// Step is set for a step. Again tells that a repeat has run it before.
	Step  *Step
	Again bool

	// From, To and Reason are set for a transition, and NextRetry, a virtual
	// time, for one that begins a wait. For a start, Reason is the program.
	From, To  fsm.State
	Reason    string
	NextRetry time.Duration

	// Op and Err are set for a call, and for a transition to Failed.
	Op  backend.Op
	Err error

	// Took is how long the gate took to answer.
	Took time.Duration

	// Enforced and Annotated are set for facts.
	Enforced, Annotated bool
	// Observing is set for the start of a daemon that only observes.
	Observing bool
}

// Routine reports whether the event is a lookup, inspection or list that
// succeeded. Most events of a long run are, and a reader seldom wants them.
func (e Event) Routine() bool { return e.Kind == EventCall && e.Err == nil && readsOnly(e.Op) }

func readsOnly(op backend.Op) bool {
	return op == backend.OpResolve || op == backend.OpInspect || op == backend.OpList
}

// String describes the event on one line, without its time and pod.
func (e Event) String() string {
	var text string
	switch e.Kind {
	case EventStep:
		text = e.Step.String()
		if e.Step.Verb == "repeat" {
			text = fmt.Sprintf("repeat %d times:", e.Step.Times)
		}
	case EventCall:
		text = string(e.Op)
		if e.Err != nil {
			text += " failed: " + e.Err.Error()
		}
	case EventTransition:
		text = fmt.Sprintf("%v → %v (%s)", e.From, e.To, e.Reason)
		if e.NextRetry > e.At {
			text += fmt.Sprintf(", next attempt in %v", e.NextRetry-e.At)
		}
	case EventFacts:
		text = fmt.Sprintf("now enforced: %t, annotated: %t", e.Enforced, e.Annotated)
	case EventStart:
		text = "a daemon starts"
		if e.Reason != "" {
			text += " with program " + e.Reason
		}
		if e.Observing {
			text += ", and only observes"
		}
	case EventWould:
		text = "would call " + e.Reason
	case EventUnwanted:
		text = "not wanted: " + e.Reason
	case EventFound:
		text = "a check found " + e.Reason
	case EventGate:
		text = fmt.Sprintf("the gate let it through after %v: %s", e.Took.Round(time.Microsecond), e.Reason)
		if e.Err != nil {
			text = fmt.Sprintf("the gate held it after %v: %v", e.Took.Round(time.Microsecond), e.Err)
		}
	case EventCrash:
		text = "the daemon dies"
	case EventReboot:
		text = "the node reboots"
	}
	return plain.Text(text)
}

func transitionEvent(t *fsm.Transition, epoch time.Time) Event {
	e := Event{At: t.Time.Sub(epoch), Kind: EventTransition, From: t.From, To: t.To, Reason: t.Reason, Op: t.Op, Err: t.Err}
	if !t.NextRetry.IsZero() {
		e.NextRetry = t.NextRetry.Sub(epoch)
	}
	return e
}
