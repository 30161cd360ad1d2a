package sched

import (
	"time"

	"github.com/podenroll/podenroll/clock"
)

// SlowAfter is how long a call counts against the limit.
const SlowAfter = 100 * time.Millisecond

// Workers bounds the backend calls that run at once.
type Workers struct {
	limit int
	// counted has the calls that count against the limit, and until when.
	counted clock.Queue[*Slot]
	// hangingChecks is the number of checks' calls that have outlasted SlowAfter.
	hangingChecks int
	// Pace is exported for snapshots.
	Pace Pace
}

// Slot is one call's hold on a worker. It must not be copied while it is taken.
type Slot struct {
	entry          clock.Entry[*Slot]
	check, hanging bool
}

// Check reports whether the slot was taken for a check.
func (s *Slot) Check() bool { return s.check }

// NewWorkers returns that many idle workers.
func NewWorkers(limit int) Workers { return Workers{limit: limit} }

// Take gives a slot to the call with the given number.
func (w *Workers) Take(s *Slot, call uint64, started time.Time, check bool) {
	s.check = check
	s.entry.Value = s
	s.entry.Rank = call
	w.counted.Set(&s.entry, started.Add(SlowAfter))
}

// Release is for a call that has returned or timed out.
func (w *Workers) Release(s *Slot) {
	s.entry.Remove()
	if s.hanging {
		s.hanging = false
		w.hangingChecks--
	}
}

// Expire stops counting the calls that have run for SlowAfter.
func (w *Workers) Expire(now time.Time) {
	for first := w.counted.First(); first != nil && !first.Deadline().After(now); first = w.counted.First() {
		first.Remove()
		if first.Value.check {
			first.Value.hanging = true
			w.hangingChecks++
		}
	}
}

// Free reports whether a call may start, as of the last Expire.
//
// Checks that hang would hold up the rest of their round, by SlowAfter for each
// limit's worth of them. So while checks wait, each that hangs lends one more
// place. That does not apply if calls are slow as a rule: more would not help.
func (w *Workers) Free(checksWait bool) bool {
	counted := w.counted.Len()
	if checksWait && max(w.Pace.Lookup.Mean, w.Pace.Inspection.Mean) < SlowAfter {
		counted -= w.hangingChecks
	}
	return counted < w.limit
}

// NextExpiry returns when the next call stops counting. Some call must count.
func (w *Workers) NextExpiry() time.Time { return w.counted.First().Deadline() }
