package tape

import (
	"cmp"
	"slices"
)

// blockSize is the size in bytes at which a block is full.
const blockSize = 16 << 10

// packer packs entries into blocks. The zero packer is ready.
type packer struct {
	full []block
	open coder
}

func (p *packer) add(e *Entry) {
	if p.open.recent == nil {
		p.open.recent = new([1024]uint32)
	}
	p.open.entry(e)
	p.open.entries++
	if len(p.open.bytes) >= blockSize {
		p.closeBlock()
	}
}

func (p *packer) closeBlock() {
	p.full = append(p.full, p.open.clone())
	clear(p.open.texts)
	p.open = coder{block: block{bytes: p.open.bytes[:0], texts: p.open.texts[:0]}, recent: p.open.recent}
}

// blocks returns all that has been added, in blocks that never change.
func (p *packer) blocks() []block { return append(slices.Clip(p.full), p.open.clone()) }

// finish returns the same, and begins anew.
func (p *packer) finish() []block {
	p.closeBlock()
	blocks := p.full
	p.full = nil
	return blocks
}

func (b *block) clone() block {
	return block{bytes: slices.Clone(b.bytes), texts: slices.Clone(b.texts), entries: b.entries}
}

func unpack(entries []Entry, blocks []block) []Entry {
	for _, b := range blocks {
		c := coder{unpacking: true, block: b}
		entries = slices.Grow(entries, b.entries)
		for range b.entries {
			entries = append(entries, Entry{})
			c.entry(&entries[len(entries)-1])
		}
	}
	return entries
}

// Snapshot is a start entry and its pods, packed. It never changes once it is made.
type Snapshot struct {
	start Entry
	pods  []block
}

// NewSnapshot packs the entries that pods adds. They may come in any order, and are put in
// that of their ranks when they are unpacked.
func NewSnapshot(start *Entry, pods func(add func(rank uint64, e *Entry))) *Snapshot {
	var p packer
	pods(func(rank uint64, e *Entry) {
		e.Call = rank // which a pod's entry has no other use for
		p.add(e)
	})
	return &Snapshot{start: *start, pods: p.finish()}
}

// Entries unpacks the snapshot.
func (s *Snapshot) Entries() []Entry {
	entries := unpack([]Entry{s.start}, s.pods)
	pods := entries[1:]
	slices.SortFunc(pods, func(a, b Entry) int { return cmp.Compare(a.Call, b.Call) })
	for i := range pods {
		pods[i].Call = 0
	}
	return entries
}

// Packed is a part of a [Ring]. It stays as it is when the ring moves on, so it can be unpacked
// without the machine's lock.
type Packed struct {
	snapshot *Snapshot // may be nil
	inputs   []block
	skip     int // of the inputs
	weight   int // of the inputs, if there is a snapshot
}

// Snapshot unpacks the snapshot, if there is one.
func (p Packed) Snapshot() []Entry {
	if p.snapshot == nil {
		return nil
	}
	return p.snapshot.Entries()
}

// Entries unpacks it. Of the facts that the inputs have, it keeps those that are news.
func (p Packed) Entries() (snapshot, inputs []Entry) {
	p.eachInput(func(e *Entry) { inputs = append(inputs, *e) })
	return p.Snapshot(), inputs
}

// Last returns the last inputs of [Ring.All] that fit a ring of that size, and at least one. Each
// earlier one is lent to excess. Those are never unpacked all at once: with many pods they would
// take far more memory than the machine.
func (p Packed) Last(size int, excess func(*Entry)) (inputs []Entry) {
	left := p.weight
	p.eachInput(func(e *Entry) {
		if len(inputs) == 0 && left > size && left > e.weight() {
			left -= e.weight()
			excess(e)
		} else {
			inputs = append(inputs, *e)
		}
	})
	return inputs
}

// eachInput unpacks one block at a time.
func (p Packed) eachInput(visit func(*Entry)) {
	last := map[string]Facts{}
	var entries []Entry
	skip := p.skip
	for i := range p.inputs {
		entries = unpack(entries[:0], p.inputs[i:i+1])
		for j := skip; j < len(entries); j++ {
			entries[j].Facts = news(entries[j].Facts, last)
			visit(&entries[j])
		}
		skip = max(skip-len(entries), 0)
	}
}

// news returns the facts that differ from the last of their pods, and brings those up to date.
func news(all []Facts, last map[string]Facts) (changed []Facts) {
	for _, facts := range all {
		if facts != last[facts.UID] {
			last[facts.UID] = facts
			changed = append(changed, facts)
		}
	}
	return changed
}
