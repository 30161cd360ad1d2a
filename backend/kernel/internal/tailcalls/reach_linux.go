package tailcalls

import (
	"errors"
	"os"

	"github.com/cilium/ebpf"
)

// arrays are open program arrays.
type arrays map[ebpf.MapID]*ebpf.Map

func (a arrays) close() {
	for _, array := range a {
		array.Close()
	}
}

// reach opens the program arrays that a program uses, those that the programs in them
// use, and so on. It need not look into maps of maps, since the kernel lets none of
// them hold a program array. The error matches os.ErrNotExist if the program is unloaded.
func reach(id ebpf.ProgramID) (arrays, error) {
	w := walk{found: arrays{}, seenPrograms: map[ebpf.ProgramID]bool{}, seenMaps: map[ebpf.MapID]bool{}}
	if err := w.visitProgram(id); err != nil {
		w.found.close()
		return nil, err
	}
	return w.found, nil
}

// walk is one search of reach.
type walk struct {
	found        arrays
	seenPrograms map[ebpf.ProgramID]bool
	seenMaps     map[ebpf.MapID]bool
}

func (w *walk) visitProgram(id ebpf.ProgramID) error {
	if w.seenPrograms[id] {
		return nil
	}
	w.seenPrograms[id] = true
	prog, err := ebpf.NewProgramFromID(id)
	if err != nil {
		return err
	}
	defer prog.Close() // until then, its maps cannot go
	info, err := prog.Info()
	if err != nil {
		return err
	}
	used, _ := info.MapIDs()
	for _, m := range used {
		if err := w.visitMap(m); err != nil {
			return err
		}
	}
	return nil
}

func (w *walk) visitMap(id ebpf.MapID) error {
	if w.seenMaps[id] {
		return nil
	}
	w.seenMaps[id] = true
	m, err := ebpf.NewMapFromID(id)
	if err != nil {
		return err
	}
	if m.Type() != ebpf.ProgramArray {
		return m.Close()
	}
	w.found[id] = m
	for slot := range m.MaxEntries() {
		if err := w.visitSlot(m, slot); err != nil {
			return err
		}
	}
	return nil
}

func (w *walk) visitSlot(array *ebpf.Map, slot uint32) error {
	for {
		var id uint32
		err := array.Lookup(slot, &id)
		if errors.Is(err, ebpf.ErrKeyNotExist) {
			return nil
		}
		if err != nil {
			return err
		}
		// A program that is gone has just been replaced, so read the slot again.
		if err := w.visitProgram(ebpf.ProgramID(id)); !errors.Is(err, os.ErrNotExist) {
			return err
		}
	}
}
