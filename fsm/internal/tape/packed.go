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
}

// Entries unpacks it. Of the facts that the inputs have, it keeps those that are news.
func (p Packed) Entries() (snapshot, inputs []Entry) {
	if p.snapshot != nil {
		snapshot = p.snapshot.Entries()
	}
	inputs = unpack(nil, p.inputs)[p.skip:]
	last := map[string]Facts{}
	for i := range inputs {
		var news []Facts
		for _, facts := range inputs[i].Facts {
			if facts != last[facts.UID] {
				last[facts.UID] = facts
				news = append(news, facts)
			}
		}
		inputs[i].Facts = news
	}
	return snapshot, inputs
}
