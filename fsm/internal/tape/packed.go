package tape

import (
	"cmp"
	"slices"
)

// A block is full once it has less than blockSlack left of its blockSize bytes. Few entries are longer.
const blockSize, blockSlack = 4 << 10, 128

// packer packs entries into blocks, which share their texts. It only ever appends, so what it has
// handed out never changes. The zero packer is ready.
type packer struct {
	full []block
	open coder
	// finished counts the calls of finish.
	finished uint32
}

// Bookmark saves looking for a pod's UID among a ring's texts. Its owner keeps it with the pod,
// for one ring. The zero value is ready.
type Bookmark struct{ finished, place uint32 }

// add takes the bookmark of the entry's subject, or nil.
func (p *packer) add(e *Entry, bookmark *Bookmark) {
	c := p.begin()
	has, subject := outline(e)
	c.putOutline(has, p.placeOf(subject, bookmark))
	c.entry(e, has)
	p.end()
}

// begin returns the coder for an entry, which end must follow.
func (p *packer) begin() *coder {
	if p.open.recent == nil {
		p.open.recent = new([512]uint32)
	}
	return &p.open
}

func (p *packer) end() {
	p.open.entries++
	if len(p.open.bytes) > blockSize-blockSlack {
		p.full = append(p.full, block{bytes: p.open.bytes, entries: p.open.entries})
		p.open = coder{block: block{bytes: make([]byte, 0, blockSize), texts: p.open.texts}, recent: p.open.recent}
	}
}

func (p *packer) placeOf(subject string, bookmark *Bookmark) uint32 {
	if bookmark == nil {
		return p.open.placeOf(subject)
	}
	if bookmark.place == 0 || bookmark.finished != p.finished {
		*bookmark = Bookmark{finished: p.finished, place: p.open.addText(subject)}
	}
	return bookmark.place
}

// blocks returns all that has been added.
func (p *packer) blocks() []block {
	blocks := slices.Concat(p.full, []block{p.open.block})
	for i := range blocks {
		blocks[i].texts = p.open.texts
	}
	return blocks
}

// finish returns the same, and begins anew.
func (p *packer) finish() []block {
	blocks := p.blocks()
	*p = packer{open: coder{recent: p.open.recent}, finished: p.finished + 1}
	return blocks
}

func unpack(entries []Entry, blocks []block) []Entry {
	for _, b := range blocks {
		c := coder{unpacking: true, block: b}
		entries = slices.Grow(entries, b.entries)
		for range b.entries {
			entries = append(entries, Entry{})
			c.unpack(&entries[len(entries)-1])
		}
	}
	return entries
}

// Snapshot is a start entry and its pods, packed. It never changes once it is made.
type Snapshot struct {
	start Entry
	pods  []block
}

// NewSnapshot packs the count entries that pods adds. They may come in any order, and are put in
// that of their ranks when they are unpacked.
func NewSnapshot(start *Entry, count int, pods func(add func(rank uint64, e *Entry))) *Snapshot {
	var p packer
	p.open.texts = make([]string, 0, 2*count+count/8) // a UID and a name each, and some namespaces
	pods(func(rank uint64, e *Entry) {
		e.Call = rank         // which a pod's entry has no other use for
		p.add(e, &Bookmark{}) // no pod comes twice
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
