package kernel

import (
	"context"
	"sync/atomic"
	"time"
)

// sharedScan keeps the result of an expensive search, and lets concurrent
// callers share the next one.
type sharedScan[T any] struct {
	// search gets the previous result, and must not change it.
	search func(previous T) (T, error)
	turn   chan struct{}
	begun  atomic.Uint64
	last   atomic.Pointer[scanResult[T]]
}

type scanResult[T any] struct {
	number uint64
	began  time.Time
	found  T
	err    error
}

func newSharedScan[T any](search func(previous T) (T, error)) *sharedScan[T] {
	s := &sharedScan[T]{search: search, turn: make(chan struct{}, 1)}
	s.last.Store(&scanResult[T]{})
	return s
}

// get returns the last result or, if fresh, that of a search which began after
// the caller began to wait, which was queued before get was called. One that is already under way may have passed the place where
// the caller's pod has appeared since.
func (s *sharedScan[T]) get(ctx context.Context, fresh bool, queued time.Duration) (T, error) {
	if !fresh {
		return s.last.Load().found, nil
	}
	tooOld, since := s.begun.Load(), time.Now().Add(-queued)
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		var none T
		return none, ctx.Err()
	}
	last := s.last.Load()
	if last.number <= tooOld && !last.began.After(since) {
		next := &scanResult[T]{number: s.begun.Add(1), began: time.Now()}
		next.found, next.err = s.search(last.found)
		s.last.Store(next)
		last = next
	}
	return last.found, last.err
}
