// Package sched decides who makes the next backend call, and when a check must
// begin. It knows priorities and workers, and nothing of pods.
package sched

import (
	"time"

	"github.com/podenroll/podenroll/clock"
)

// Lane is a priority. Within a lane, the earliest time goes first.
type Lane uint8

// The first three are urgent: each goes before all below it. The others are
// routine, and share what is left: see [Lanes.NextRoutine].
const (
	// Added is for the attempt that a CNI ADD waits for.
	Added Lane = iota
	// Ongoing is for a first attempt that is under way, so that it ends soon.
	Ongoing
	// New is for a first attempt that can still start in time.
	New
	// Check is for drift checks, by their deadlines, and for repairs.
	Check
	// Backlog is for a first attempt that is late already, and a first teardown.
	Backlog
	// Retry is for the attempts after a failure.
	Retry

	laneCount
)

// NewWithin is how soon a first attempt should start. One that has waited longer
// belongs in the Backlog, so that a burst holds up neither the pods that come after
// it nor the checks.
const NewWithin = 200 * time.Millisecond

// How many calls in a row may pass a lane over. So while checks wait they get two
// calls in three, and while they never stop the others still get theirs.
const backlogPatience, retryPatience = 4, 7

// Lanes are the queues for a worker. The zero Lanes are empty and ready.
type Lanes[T comparable] struct {
	queues [laneCount]clock.Queue[T]
	// PassedOver is exported for snapshots.
	PassedOver PassedOver
}

// PassedOver counts the routine calls in a row that went to others while a lane
// waited.
type PassedOver struct{ Backlog, Retry int }

// Join puts an entry in a lane, taking it out of any other queue.
func (l *Lanes[T]) Join(e *clock.Entry[T], lane Lane, at time.Time) { l.queues[lane].Set(e, at) }

// Waiting reports whether anyone is in the lane.
func (l *Lanes[T]) Waiting(lane Lane) bool { return l.queues[lane].Len() > 0 }

// Empty reports whether nobody is in any lane.
func (l *Lanes[T]) Empty() bool {
	for lane := range laneCount {
		if l.Waiting(lane) {
			return false
		}
	}
	return true
}

// Late returns an entry that has been in New for too long, or nil.
func (l *Lanes[T]) Late(now time.Time) *clock.Entry[T] {
	if first := l.queues[New].First(); first != nil && now.Sub(first.Deadline()) > NewWithin {
		return first
	}
	return nil
}

// NextUrgent returns the first entry of the urgent lanes, or nil.
func (l *Lanes[T]) NextUrgent() *clock.Entry[T] {
	for _, lane := range [...]Lane{Added, Ongoing, New} {
		if l.Waiting(lane) {
			return l.queues[lane].First()
		}
	}
	return nil
}

// NextRoutine returns the entry whose turn it is among the routine lanes, or nil.
// The caller must give it the call.
func (l *Lanes[T]) NextRoutine() *clock.Entry[T] {
	chosen := Retry
	switch {
	case l.Waiting(Retry) && l.PassedOver.Retry >= retryPatience:
	case l.Waiting(Backlog) && l.PassedOver.Backlog >= backlogPatience:
		chosen = Backlog
	case l.Waiting(Check):
		chosen = Check
	case l.Waiting(Backlog):
		chosen = Backlog
	case !l.Waiting(Retry):
		return nil
	}
	l.PassedOver.Backlog = l.passOver(Backlog, chosen, l.PassedOver.Backlog)
	l.PassedOver.Retry = l.passOver(Retry, chosen, l.PassedOver.Retry)
	return l.queues[chosen].First()
}

func (l *Lanes[T]) passOver(lane, chosen Lane, before int) int {
	if lane == chosen || !l.Waiting(lane) {
		return 0
	}
	return before + 1
}
