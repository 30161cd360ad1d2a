package sched

import (
	"time"

	"github.com/podenroll/podenroll/clock"
)

// WriteQueue is a priority at the API server.
type WriteQueue uint8

// Each goes before those below it.
const (
	// HasSlot is for a write whose pod holds a writer's slot already.
	HasSlot WriteQueue = iota
	// Withdrawal is for the removal of a false claim.
	Withdrawal
	// Write is for every other.
	Write
)

// Writers bounds those whose turn it is at the API server, and queues the rest.
type Writers[T comparable] struct {
	limit, taken                int
	hasSlot, withdrawals, other clock.Queue[T]
}

// NewWriters returns that many free slots.
func NewWriters[T comparable](limit int) Writers[T] { return Writers[T]{limit: limit} }

// Join puts an entry in a queue, taking it out of any other.
func (w *Writers[T]) Join(e *clock.Entry[T], queue WriteQueue, at time.Time) {
	switch queue {
	case HasSlot:
		w.hasSlot.Set(e, at)
	case Withdrawal:
		w.withdrawals.Set(e, at)
	case Write:
		w.other.Set(e, at)
	}
}

// Next returns the entry that may write now, or nil.
func (w *Writers[T]) Next() *clock.Entry[T] {
	switch {
	case w.hasSlot.Len() > 0:
		return w.hasSlot.First()
	case w.taken >= w.limit:
		return nil
	case w.withdrawals.Len() > 0:
		return w.withdrawals.First()
	}
	return w.other.First()
}

// Vacant reports whether a slot is free, and nobody waits for one.
func (w *Writers[T]) Vacant() bool {
	return w.taken < w.limit && w.withdrawals.Len() == 0 && w.other.Len() == 0
}

// Take takes a slot.
func (w *Writers[T]) Take() { w.taken++ }

// Release gives one back.
func (w *Writers[T]) Release() { w.taken-- }

// Taken returns how many slots are taken.
func (w *Writers[T]) Taken() int { return w.taken }
