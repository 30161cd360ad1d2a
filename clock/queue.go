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
	q.heap[last] = nil
	q.heap = q.heap[:last]
	if moved != e {
		q.place(moved, e.index)
	}
}

func (e *Entry[T]) before(other *Entry[T]) bool {
	if order := e.deadline.Compare(other.deadline); order != 0 {
		return order < 0
	}
	return e.Rank < other.Rank
}

// Queue orders entries by deadline, then by rank. The zero Queue is empty and
// ready. It is not safe for concurrent use.
type Queue[T comparable] struct {
	heap []*Entry[T]
}

// Len returns the number of entries.
func (q *Queue[T]) Len() int { return len(q.heap) }

// First returns the earliest entry without removing it, or nil.
func (q *Queue[T]) First() *Entry[T] {
	if len(q.heap) == 0 {
		return nil
	}
	return q.heap[0]
}

// Set gives the entry a deadline in q, taking it out of any other queue.
func (q *Queue[T]) Set(e *Entry[T], deadline time.Time) {
	if e.queue != q {
		e.Remove()
		e.queue, e.index = q, len(q.heap)
		q.heap = append(q.heap, e)
	}
	e.deadline = deadline
	q.place(e, e.index)
}

// place puts e into the hole at i and moves it to where it belongs.
func (q *Queue[T]) place(e *Entry[T], i int) {
	move := func(from int) {
		q.heap[i] = q.heap[from]
		q.heap[i].index = i
		i = from
	}
	start := i
	for i > 0 && e.before(q.heap[(i-1)/2]) {
		move((i - 1) / 2)
	}
	for i >= start {
		child := 2*i + 1
		if child+1 < len(q.heap) && q.heap[child+1].before(q.heap[child]) {
			child++
		}
		if child >= len(q.heap) || !q.heap[child].before(e) {
			break
		}
		move(child)
	}
	q.heap[i], e.index = e, i
}
