package clock

import "time"

// Entry is a value's place in a [Queue]. Embed it in the value, and the queue
// allocates nothing. An Entry is in at most one queue, and must not be copied
// while it is.
type Entry[T comparable] struct {
	// Value is what the deadline belongs to.
	Value T
	// Rank breaks ties: of two equal deadlines, the lower rank comes first.
	// Give the entries of one queue distinct ranks.
	Rank uint64

	deadline time.Time
	queue    *Queue[T]
	index    int
}

// Deadline returns the deadline that the entry was last given.
func (e *Entry[T]) Deadline() time.Time { return e.deadline }

// Queued reports whether the entry is in a queue.
func (e *Entry[T]) Queued() bool { return e.queue != nil }

// Remove takes the entry out of its queue, if it is in one.
func (e *Entry[T]) Remove() {
	q := e.queue
	if q == nil {
		return
	}
	e.queue = nil
	last := len(q.heap) - 1
	moved := q.heap[last]
	q.heap[last] = slot[T]{}
	q.heap = q.heap[:last]
	if moved.entry != e {
		q.place(moved, e.index)
	}
}

// Queue orders entries by deadline, then by rank. Deadlines that are over 290
// years apart may come in any order. The zero Queue is empty
// and ready. It is not safe for concurrent use.
type Queue[T comparable] struct {
	heap []slot[T]
	base time.Time
}

// slot has an entry's keys, so that a comparison follows no pointer.
type slot[T comparable] struct {
	at    time.Duration // since the queue's base
	rank  uint64
	entry *Entry[T]
}

func (s *slot[T]) before(other *slot[T]) bool {
	return s.at < other.at || s.at == other.at && s.rank < other.rank
}

// Len returns the number of entries.
func (q *Queue[T]) Len() int { return len(q.heap) }

// First returns the earliest entry without removing it, or nil.
func (q *Queue[T]) First() *Entry[T] {
	if len(q.heap) == 0 {
		return nil
	}
	return q.heap[0].entry
}

// Set gives the entry a deadline in q, taking it out of any other queue.
func (q *Queue[T]) Set(e *Entry[T], deadline time.Time) {
	if len(q.heap) == 0 {
		q.base = deadline
	}
	if e.queue != q {
		e.Remove()
		e.queue, e.index = q, len(q.heap)
		q.heap = append(q.heap, slot[T]{})
	}
	e.deadline = deadline
	q.place(slot[T]{deadline.Sub(q.base), e.Rank, e}, e.index)
}

// arity is the number of a slot's children. Four halve a binary heap's depth.
const arity = 4

// place puts s into the hole at i and moves it to where it belongs.
func (q *Queue[T]) place(s slot[T], i int) {
	heap, start := q.heap, i
	for i > 0 && s.before(&heap[(i-1)/arity]) {
		heap[i] = heap[(i-1)/arity]
		heap[i].entry.index = i
		i = (i - 1) / arity
	}
	for first := arity*i + 1; i >= start && first < len(heap); first = arity*i + 1 {
		least := first
		for child := first + 1; child < min(first+arity, len(heap)); child++ {
			if heap[child].before(&heap[least]) {
				least = child
			}
		}
		if !heap[least].before(&s) {
			break
		}
		heap[i] = heap[least]
		heap[i].entry.index = i
		i = least
	}
	heap[i] = s
	s.entry.index = i
}
