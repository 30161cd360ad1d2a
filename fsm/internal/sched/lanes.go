// Package sched decides who makes the next backend call, and when a check must
// begin. It knows priorities and workers, and nothing of pods.
package sched

import (
	"time"

	"github.com/podenroll/podenroll/clock"
)

// Lane is a priority. Within a lane, the earliest time goes first.
type Lane uint8

// The first four are urgent: see [Lanes.NextUrgent]. The others are routine, and share
// what is left: see [Lanes.NextRoutine].
const (
	// Added is for the attempt that a CNI ADD waits for.
	Added Lane = iota
	// Ongoing is for a first attempt that is under way, so that it ends soon.
	Ongoing
	// New is for a first attempt that has yet to start.
	New
	// Inherited is New for a pod that was there when the daemon started.
	Inherited
	// Check is for drift checks, by their deadlines, and for repairs.
	Check
	// Backlog is for a first attempt that is no longer urgent, and a first teardown.
	Backlog
	// Retry is for the attempts after a failure.
	Retry

	laneCount
)

const (
	// urgentFor is how long a first attempt is urgent. Then it belongs in the Backlog,
	// so that a burst holds up neither the pods that come after it nor the checks.
	urgentFor = 200 * time.Millisecond
	// startAfter is how long a new pod lets attempts that are under way go first. It
	// leaves the time in which a worker is sure to come free.
	startAfter = urgentFor - SlowAfter
	// checkMargin is how much time checks must have to spare, to let the Backlog go first.
	checkMargin = time.Second
)

// How many calls in a row may pass a lane over. So checks that press get two calls
// in three at least, and if they never stop the others still get theirs.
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

// Late returns an entry that is no longer urgent, or nil.
func (l *Lanes[T]) Late(now time.Time) *clock.Entry[T] {
	for _, lane := range [...]Lane{Ongoing, New, Inherited} {
		if l.waited(lane, now) > urgentFor {
			return l.queues[lane].First()
		}
	}
	return nil
}

// waited returns how long ago the time of a lane's first entry is, or zero.
func (l *Lanes[T]) waited(lane Lane, now time.Time) time.Duration {
	if !l.Waiting(lane) {
		return 0
	}
	return now.Sub(l.queues[lane].First().Deadline())
}

// NextUrgent returns the first entry of the urgent lanes, or nil. They go in order,
// except that every new pod of a small burst gets its start in time.
func (l *Lanes[T]) NextUrgent(now time.Time) *clock.Entry[T] {
	if !l.Waiting(Added) && l.waited(New, now) > startAfter {
		return l.queues[New].First()
	}
	for _, lane := range [...]Lane{Added, Ongoing, New, Inherited} {
		if l.Waiting(lane) {
			return l.queues[lane].First()
		}
	}
	return nil
}

// NextRoutine returns the entry whose turn it is among the routine lanes, or nil.
// The caller must give it the call.
func (l *Lanes[T]) NextRoutine(now time.Time, workers *Workers) *clock.Entry[T] {
	chosen := l.routineLane(now, workers)
	if !l.Waiting(chosen) {
		return nil
	}
	l.PassedOver.Backlog = l.passOver(Backlog, chosen, l.PassedOver.Backlog)
	l.PassedOver.Retry = l.passOver(Retry, chosen, l.PassedOver.Retry)
	return l.queues[chosen].First()
}

func (l *Lanes[T]) routineLane(now time.Time, workers *Workers) Lane {
	checksPress := l.checksPress(now, workers)
	switch {
	case checksPress && workers.backgroundFull():
		return Check // the others' calls may be far slower than a check's
	case l.Waiting(Retry) && l.PassedOver.Retry >= retryPatience:
		return Retry
	case l.Waiting(Backlog) && (!checksPress || l.PassedOver.Backlog >= backlogPatience):
		return Backlog
	case l.Waiting(Check):
		return Check
	}
	return Retry
}

// checksPress reports whether the checks that wait have no time to spare.
func (l *Lanes[T]) checksPress(now time.Time, workers *Workers) bool {
	left := -l.waited(Check, now)
	return l.Waiting(Check) && left <= checkMargin+workers.CheckLead(l.queues[Check].Len(), time.Hour)
}

func (l *Lanes[T]) passOver(lane, chosen Lane, before int) int {
	if lane == chosen || !l.Waiting(lane) {
		return 0
	}
	return before + 1
}
