package discover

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
	// searching is a lock that a context can give up on.
	searching chan struct{}
	// begun counts the searches.
	begun atomic.Uint64
	last  atomic.Pointer[scanResult[T]]
}

type scanResult[T any] struct {
	number uint64
	began  time.Time
	found  T
	err    error
}

func newSharedScan[T any](search func(previous T) (T, error)) *sharedScan[T] {
	s := &sharedScan[T]{search: search, searching: make(chan struct{}, 1)}
	s.last.Store(&scanResult[T]{})
	return s
}

// remembered returns the last result, which is zero before the first search.
func (s *sharedScan[T]) remembered() T { return s.last.Load().found }

// get returns the last result or, if fresh, that of a search which began after
// the caller began to wait. Queued is how long it had waited before this call.
//
// A search that is already under way will not do:
//  1. The search passes the place where the pod will appear.
//  2. The pod appears, and its caller asks.
//  3. The search ends without the pod, which would count as absent.
func (s *sharedScan[T]) get(ctx context.Context, fresh bool, queued time.Duration) (T, error) {
	if !fresh {
		return s.remembered(), nil
	}
	begunBeforeCall := s.begun.Load()
	waitingSince := time.Now().Add(-queued)
	select {
	case s.searching <- struct{}{}:
		defer func() { <-s.searching }()
	case <-ctx.Done():
		var none T
		return none, ctx.Err()
	}
	last := s.last.Load()
	if last.number > begunBeforeCall || last.began.After(waitingSince) {
		return last.found, last.err
	}
	number := s.begun.Add(1)
	next := &scanResult[T]{number: number, began: time.Now()}
	next.found, next.err = s.search(last.found)
	s.last.Store(next)
	return next.found, next.err
}
