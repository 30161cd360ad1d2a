package fsm

import (
	"encoding/json"
	"slices"

	"github.com/podenroll/podenroll/fsm/internal/tape"
)

// Recording returns what the flight recorder holds: between half and all of the
// last [Config.Record] inputs, or fewer if their errors are long. It is empty if
// the recorder is off. The machine does not wait while it is put together.
func (m *Machine) Recording() Recording {
	r := m.core.recorder
	if r == nil {
		return Recording{}
	}
	m.mu.Lock()
	packed := r.ring.All()
	m.mu.Unlock()
	return unpackLast(packed, r.size)
}

// Recording is [Machine.Recording].
func (c *Core) Recording() Recording {
	if c.recorder == nil {
		return Recording{}
	}
	return unpackLast(c.recorder.ring.All(), c.recorder.size)
}

// unpackLast returns a recording of no more than size inputs. With many pods the ring holds
// more, since it takes snapshots seldom. The snapshot that it did not take is made here, of a
// Core that has replayed the excess.
func unpackLast(packed tape.Packed, size int) Recording {
	snapshot := packed.Snapshot()
	var player recordingPlayer
	var err error
	play := func(e *tape.Entry) {
		if err == nil {
			_, err = player.play(e)
		}
	}
	inputs := packed.Last(size, func(excess *tape.Entry) {
		for i := range snapshot {
			play(&snapshot[i])
		}
		snapshot = nil
		play(excess)
	})
	if err != nil { // a bug, and this is the recording that shows it
		snapshot, inputs = packed.Entries()
	} else if snapshot == nil {
		snapshot = player.core.snapshot().Entries()
	}
	return Recording{slices.Concat(snapshot, inputs)}
}

// Follower reads a flight recorder as it fills, to copy it elsewhere. The machine never waits
// for one. It is not safe for concurrent use.
type Follower struct {
	machine *Machine
	begun   bool
	read    uint64 // the ring's count at the last Next
}

// Follow returns a Follower, or nil if the recorder is off.
func (m *Machine) Follow() *Follower {
	if m.core.recorder == nil {
		return nil
	}
	return &Follower{machine: m}
}

// Next returns the inputs since its last call, as [Recording.Entries] would.
//
// It may also return a snapshot of this moment. That begins another recording, which later
// inputs continue. With inputs, there is one if split is set. Without, there is one the first
// time, and whenever the recorder has dropped an input before Next could read it.
func (f *Follower) Next(split bool) (inputs, snapshot []json.RawMessage, err error) {
	packed, now := f.take(split)
	_, entries := packed.Entries()
	inputs, err = Recording{entries}.Entries()
	if err == nil && now != nil {
		snapshot, err = Recording{now.Entries()}.Entries()
	}
	return inputs, snapshot, err
}

// take is the part of Next that needs the lock.
func (f *Follower) take(split bool) (inputs tape.Packed, snapshot *tape.Snapshot) {
	f.machine.mu.Lock()
	defer f.machine.mu.Unlock()
	c, continues := f.machine.core, false
	if f.begun {
		inputs, continues = c.recorder.ring.After(f.read)
	}
	news := f.read != c.recorder.ring.Count()
	f.begun = true
	f.read = c.recorder.ring.Count()
	if split && news || !continues {
		snapshot = c.snapshot()
	}
	return inputs, snapshot
}
