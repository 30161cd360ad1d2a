package tape

import "slices"

// Ring keeps a machine's last inputs in two segments, each of which begins with a
// snapshot. When the newer one is full, the older one is dropped whole, so what is left
// can always be replayed.
type Ring struct {
	segmentSize  int
	older, newer segment
	// facts has those last stored for each pod, since the newer snapshot.
	facts map[string]Facts
}

type segment struct {
	snapshot, inputs []Entry
	size             int // the inputs, of which one with a long error counts for several
}

// NewRing returns a Ring for at most so many inputs, which begins with the snapshot.
func NewRing(size int, snapshot []Entry) *Ring {
	return &Ring{segmentSize: max(size/2, 1), newer: segment{snapshot: snapshot}, facts: map[string]Facts{}}
}

// NeedsSnapshot reports whether Rotate must come before the next input.
func (r *Ring) NeedsSnapshot() bool { return r.newer.size >= r.segmentSize }

// Rotate drops the older segment, and begins a new one.
func (r *Ring) Rotate(snapshot []Entry) {
	r.older = r.newer
	r.newer = segment{snapshot: snapshot}
	clear(r.facts)
}

// AddFacts adds a pod's facts to an entry that is about to be appended, unless they are
// those last stored.
func (r *Ring) AddFacts(e *Entry, facts Facts) {
	if facts != r.facts[facts.UID] {
		r.facts[facts.UID] = facts
		e.Facts = append(e.Facts, facts)
	}
}

// Append keeps an input.
func (r *Ring) Append(e *Entry) {
	r.newer.inputs = append(r.newer.inputs, *e)
	r.newer.size += e.weight()
}

// Entries returns the oldest snapshot that is left, and every input since.
func (r *Ring) Entries() []Entry {
	if r.older.snapshot == nil {
		return slices.Concat(r.newer.snapshot, r.newer.inputs)
	}
	return slices.Concat(r.older.snapshot, r.older.inputs, r.newer.inputs)
}

// weight returns how many inputs an entry counts for.
func (e *Entry) weight() int {
	errorBytes := 0
	if e.Error != nil {
		errorBytes += len(e.Error.Text)
	}
	for _, t := range e.Then {
		if t.Error != nil {
			errorBytes += len(t.Error.Text)
		}
	}
	return 1 + errorBytes/(usualErrorText+1)
}
