package podstate

import (
	"fmt"
	"slices"
	"time"

	"github.com/podenroll/podenroll/fsm/internal/callerr"
	"github.com/podenroll/podenroll/fsm/internal/sched"
)

// Kind is what a series of calls is for.
type Kind uint8

const (
	// Idle means that there is none. A call that is still in flight will be ignored.
	Idle Kind = iota
	// Setup gives a wanted pod what it lacks.
	Setup
	// Check looks at a pod that was enforced, and changes nothing.
	Check
	// LastLook is a Check right before the annotation is set.
	LastLook
	// Teardown takes from an unwanted pod what it has.
	Teardown
	// Write sets or removes the annotation.
	Write
	// Observe is the only kind of a machine that changes nothing.
	Observe
)

// Stage is the call that a pod makes next, or has in flight.
type Stage uint8

const (
	// NoStage is that of Idle and Write, and of the others until their first call is
	// chosen.
	NoStage Stage = iota
	// Lookup finds a sandbox.
	Lookup
	// Recall asks the markers for sandboxes, as no lead has found one.
	Recall
	// Inspect sees what needs doing.
	Inspect
	// Change attaches or detaches the next part.
	Change
	// Confirm sees that it was done.
	Confirm
	// Prune detaches the next part that a wanted pod's plan does not have.
	Prune
	// Sweep detaches the next step of a wanted pod that has no sandbox left.
	Sweep
)

// Step is where an attempt stands.
type Step struct {
	Kind  Kind
	Stage Stage
}

// nextVisit has the stages with which the visit of a lead can begin.
var nextVisit = []Stage{Lookup, Inspect, Recall}

// nextStages has every step that makes a backend call, and where it can lead. Each can
// also end the attempt.
var nextStages = map[Step][]Stage{
	{Setup, NoStage}: nextVisit,
	{Setup, Lookup}:  nextVisit,
	{Setup, Recall}:  {Lookup, Inspect, Sweep},
	{Setup, Sweep}:   {},
	{Setup, Inspect}: {Change, Lookup, Inspect, Recall, Prune},
	{Setup, Change}:  {Confirm},
	{Setup, Confirm}: {Lookup, Inspect, Recall, Prune},
	{Setup, Prune}:   nextVisit,

	{Check, NoStage}: nextVisit,
	{Check, Lookup}:  nextVisit,
	{Check, Recall}:  {Inspect},
	{Check, Inspect}: nextVisit,

	{LastLook, NoStage}: nextVisit,
	{LastLook, Lookup}:  nextVisit,
	{LastLook, Recall}:  {Inspect},
	{LastLook, Inspect}: nextVisit,

	{Teardown, NoStage}: {Lookup, Inspect},
	{Teardown, Lookup}:  {Inspect},
	{Teardown, Inspect}: {Change},
	{Teardown, Change}:  {Confirm},

	{Observe, NoStage}: {Lookup, Inspect},
	{Observe, Lookup}:  {Inspect},
}

// Attempt is the series of calls that is under way for a pod.
type Attempt struct {
	step Step
	// lane is the priority of its backend calls, and of the next attempt's.
	lane sched.Lane
	// began is its place in line.
	began time.Time
	// holdsWriterSlot is set from a LastLook or a Write until the attempt has ended and
	// its call has too.
	holdsWriterSlot bool

	// recalled and pruned tell that it has been at the stages Recall and Prune.
	recalled, pruned bool
	// miss is why a lead of this pass found nothing, or nil.
	miss *callerr.Failure
	// firstSeen is the start of this pass's first inspection that saw every part.
	firstSeen time.Time

	// illegal is the first move that nextStages does not have.
	illegal error
}

// Step returns where the attempt stands.
func (a *Attempt) Step() Step { return a.step }

// Idle reports whether there is no attempt.
func (a *Attempt) Idle() bool { return a.step.Kind == Idle }

// Lane returns its priority.
func (a *Attempt) Lane() sched.Lane { return a.lane }

// Began returns its place in line.
func (a *Attempt) Began() time.Time { return a.began }

// HoldsWriterSlot reports whether it is the pod's turn at the API server.
func (a *Attempt) HoldsWriterSlot() bool { return a.holdsWriterSlot }

// Miss returns why a lead of this pass found nothing, or nil.
func (a *Attempt) Miss() *callerr.Failure { return a.miss }

// FirstSeen returns the start of this pass's first inspection that saw every part.
func (a *Attempt) FirstSeen() time.Time { return a.firstSeen }

// Begin starts a series of calls, in place of any other.
func (a *Attempt) Begin(kind Kind, now time.Time) {
	a.step = Step{Kind: kind}
	a.began = now
	a.recalled = false
	a.pruned = false
	a.miss = nil
	a.firstSeen = time.Time{}
	a.holdsWriterSlot = a.holdsWriterSlot || kind == LastLook || kind == Write
}

// GoTo chooses the next call.
func (a *Attempt) GoTo(stage Stage) {
	if a.illegal == nil && !slices.Contains(nextStages[a.step], stage) {
		a.illegal = fmt.Errorf("stage %d cannot follow stage %d in an attempt of kind %d", stage, a.step.Stage, a.step.Kind)
	}
	a.step.Stage = stage
	a.recalled = a.recalled || stage == Recall
	a.pruned = a.pruned || stage == Prune
}

// HasRecalled reports whether the attempt has been at the stage Recall.
func (a *Attempt) HasRecalled() bool { return a.recalled }

// HasPruned reports whether the attempt has been at the stage Prune.
func (a *Attempt) HasPruned() bool { return a.pruned }

// End ends the attempt, or abandons it.
func (a *Attempt) End() { a.step = Step{} }

// ReleaseWriterSlot is for when the attempt has ended, and its call too.
func (a *Attempt) ReleaseWriterSlot() { a.holdsWriterSlot = false }

// SetLane sets the priority of this attempt, and of the next.
func (a *Attempt) SetLane(lane sched.Lane) { a.lane = lane }

// GoToBackOfLine gives up the attempt's place in its lane.
func (a *Attempt) GoToBackOfLine(now time.Time) { a.began = now }

// Missed takes why a lead has found nothing. The first reason is kept, unless a later
// one is decisive.
func (a *Attempt) Missed(why *callerr.Failure, decisive bool) {
	if a.miss == nil || decisive {
		a.miss = why
	}
}

// SawAllParts takes the start of an inspection that saw every part of one sandbox.
func (a *Attempt) SawAllParts(started time.Time) { a.firstSeen = earliest(a.firstSeen, started) }
