package workers

import (
	"log/slog"
	"runtime/debug"
	"sync"
)

// Feed hands items to one observer, in order, on a goroutine that exists only while
// there are some. Nothing waits for an observer that is slow.
type Feed[T any] struct {
	group   *Group
	observe func(T)
	backlog int
	logger  *slog.Logger

	mu       sync.Mutex
	waiting  []T
	draining bool
	dropped  uint64
}

// NewFeed returns a Feed that drops the oldest items once more than backlog wait.
// If observe is nil, it takes none. A panic in observe is logged.
func NewFeed[T any](group *Group, observe func(T), backlog int, logger *slog.Logger) *Feed[T] {
	return &Feed[T]{group: group, observe: observe, backlog: backlog, logger: logger}
}

// Push copies the items, and returns at once.
func (f *Feed[T]) Push(items []T) {
	if f.observe == nil || len(items) == 0 {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.waiting = append(f.waiting, items...)
	excess := max(len(f.waiting)-f.backlog, 0)
	f.waiting = f.waiting[excess:]
	f.dropped += uint64(excess)
	if !f.draining {
		f.draining = true
		f.group.Go(f.drain)
	}
}

// Dropped returns how many items the observer has missed.
func (f *Feed[T]) Dropped() uint64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.dropped
}

func (f *Feed[T]) drain() {
	for batch := f.take(nil); len(batch) > 0; batch = f.take(batch) {
		for _, item := range batch {
			f.deliver(item)
		}
	}
}

// take returns the items that wait, and reuses the last batch's memory for those to
// come. If there are none, the drain is over.
func (f *Feed[T]) take(spent []T) []T {
	f.mu.Lock()
	defer f.mu.Unlock()
	batch := f.waiting
	f.waiting = spent[:0]
	if len(batch) == 0 {
		f.draining = false
		f.waiting = emptied(spent)
	}
	return batch
}

func (f *Feed[T]) deliver(item T) {
	defer func() {
		if value := recover(); value != nil {
			f.logger.Error("an observer panicked", "panic", value, "stack", string(debug.Stack()))
		}
	}()
	f.observe(item)
}

// keptRoom is for how many items a Feed keeps room while none waits. Most drains have one or two.
const keptRoom = 16

// emptied returns the batch's memory for the next drain, unless it is a burst's.
func emptied[T any](batch []T) []T {
	if cap(batch) > keptRoom {
		return nil
	}
	clear(batch)
	return batch[:0]
}
