package tape

import (
	"cmp"
	"slices"
)

// inputsPerPod is the least length of a segment, for each pod of the next snapshot. It keeps
// the snapshots' cost for each input the same at any number of pods.
const inputsPerPod = 24

// Ring keeps a machine's last inputs, packed, in at most two segments. Each begins with a
// snapshot, so what is left can always be replayed. The older one is dropped as soon as the
// newer one has half of the ring's size.
type Ring struct {
	half         int
	older, newer segment
	// inputs has those of newer.
	inputs packer
	// count is that of all inputs ever.
	count uint64
}

type segment struct {
	snapshot *Snapshot
	inputs   []block
	// weight counts the inputs, of which one with a long text counts for several.
	weight int
}

// NewRing returns a Ring that begins with the snapshot, and keeps at least the last size/2 inputs.
func NewRing(size int, snapshot *Snapshot) *Ring {
	return &Ring{half: max(size/2, 1), newer: segment{snapshot: snapshot}}
}

// NeedsSnapshot reports whether Rotate should come before the next input.
func (r *Ring) NeedsSnapshot(pods int) bool { return r.newer.weight >= max(r.half, inputsPerPod*pods) }

// Rotate begins a new segment.
func (r *Ring) Rotate(snapshot *Snapshot) {
	r.older = r.newer
	r.older.inputs = r.inputs.finish()
	r.newer = segment{snapshot: snapshot}
}

// Append keeps an input. It holds on to no more of the entry than its texts. The bookmark is
// that of the pod of the entry's only Facts, or nil.
func (r *Ring) Append(e *Entry, bookmark *Bookmark) {
	r.inputs.add(e, bookmark)
	r.appended(e.weight())
}

func (r *Ring) appended(weight int) {
	r.count++
	r.newer.weight += weight
	if r.older.snapshot != nil && r.newer.weight >= r.half {
		r.older = segment{}
	}
}

// Count returns how many inputs have ever been appended.
func (r *Ring) Count() uint64 { return r.count }

// All returns the oldest snapshot that is left, and every input since.
func (r *Ring) All() Packed {
	return Packed{
		snapshot: cmp.Or(r.older.snapshot, r.newer.snapshot),
		inputs:   slices.Concat(r.older.inputs, r.inputs.blocks()),
		weight:   r.older.weight + r.newer.weight,
	}
}

// After returns the inputs that came after the first count, or false if some have been dropped.
func (r *Ring) After(count uint64) (Packed, bool) {
	if count == r.count {
		return Packed{}, true
	}
	blocks, from := r.All().inputs, r.count
	for i, b := range slices.Backward(blocks) {
		from -= uint64(b.entries)
		if from <= count {
			return Packed{inputs: blocks[i:], skip: int(count - from)}, true
		}
	}
	return Packed{}, false
}

// weight returns how many inputs an entry counts for.
func (e *Entry) weight() int {
	textBytes := len(e.Why) + len(e.Found)*usualErrorText/2
	if e.Error != nil {
		textBytes += len(e.Error.Text)
	}
	for i := range e.Then {
		if problem := e.Then[i].Error; problem != nil {
			textBytes += len(problem.Text)
		}
	}
	return 1 + textBytes/(usualErrorText+1)
}
