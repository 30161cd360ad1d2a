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
	// background is how many of those are of that kind.
	background int
	// hangingChecks is the number of checks' calls that have outlasted SlowAfter.
	hangingChecks int
	// Pace is exported for snapshots.
	Pace Pace
}

// Slot is one call's hold on a worker. It must not be copied while it is taken.
type Slot struct {
	entry   clock.Entry[*Slot]
	kind    SlotKind
	hanging bool
}

// SlotKind is what a slot was taken for.
type SlotKind uint8

const (
	// Plain is for a call that is none of the others.
	Plain SlotKind = iota
	// ForCheck is for a call of a drift check.
	ForCheck
	// Background is for a call from the lane Backlog or Retry.
	Background
)

// Kind returns what the slot was taken for.
func (s *Slot) Kind() SlotKind { return s.kind }

// NewWorkers returns that many idle workers.
func NewWorkers(limit int) Workers { return Workers{limit: limit} }

// Take gives a slot to the call with the given number.
func (w *Workers) Take(s *Slot, call uint64, started time.Time, kind SlotKind) {
	s.kind = kind
	if kind == Background {
		w.background++
	}
	s.entry.Value = s
	s.entry.Rank = call
	w.counted.Set(&s.entry, started.Add(SlowAfter))
}

// Release is for a call that has returned or timed out.
func (w *Workers) Release(s *Slot) {
	w.stopCounting(s)
	if s.hanging {
		s.hanging = false
		w.hangingChecks--
	}
}

// Expire stops counting the calls that have run for SlowAfter.
func (w *Workers) Expire(now time.Time) {
	for first := w.counted.First(); first != nil && !first.Deadline().After(now); first = w.counted.First() {
		w.stopCounting(first.Value)
		if first.Value.kind == ForCheck {
			first.Value.hanging = true
			w.hangingChecks++
		}
	}
}

func (w *Workers) stopCounting(s *Slot) {
	if s.entry.Queued() && s.kind == Background {
		w.background--
	}
	s.entry.Remove()
}

// backgroundFull reports whether background calls hold their share of the workers,
// which is a quarter while checks press.
func (w *Workers) backgroundFull() bool { return w.background >= max(w.limit/4, 1) }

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
