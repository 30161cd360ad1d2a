package programs

import (
	"slices"

	"github.com/cilium/ebpf"
)

// ownerMapName names a map that is bound to a program, and holds the hash of a
// pin folder whose daemon has held it. Two daemons may share program names and
// see nothing of each other's pins, but both can read this. It is part of the
// pin layout.
const ownerMapName = "podenroll_owner"

// Claim notes on the program that the pin folder with the given hash uses it.
func (p *Program) Claim(owner uint64) error {
	known, err := owners(p.Program)
	if err != nil {
		return err
	}
	if slices.Contains(known, owner) {
		return nil
	}
	note, err := ebpf.NewMap(&ebpf.MapSpec{
		Name: ownerMapName, Type: ebpf.Array, KeySize: 4, ValueSize: 8, MaxEntries: 1,
		Contents: []ebpf.MapKV{{Key: uint32(0), Value: owner}},
	})
	if err != nil {
		return err
	}
	defer note.Close()
	return p.BindMap(note)
}

// owners returns the hashes of the folders that have claimed prog.
func owners(prog *ebpf.Program) ([]uint64, error) {
	info, err := prog.Info()
	if err != nil {
		return nil, err
	}
	ids, _ := info.MapIDs()
	var found []uint64
	for _, id := range ids {
		owner, isNote, err := readOwner(id)
		if err != nil {
			return nil, err
		}
		if isNote {
			found = append(found, owner)
		}
	}
	return found, nil
}

func readOwner(id ebpf.MapID) (owner uint64, isNote bool, err error) {
	m, err := ebpf.NewMapFromID(id)
	if err != nil {
		return 0, false, err
	}
	defer m.Close()
	if m.Type() != ebpf.Array || m.ValueSize() != 8 || m.MaxEntries() != 1 {
		return 0, false, nil
	}
	info, err := m.Info()
	if err != nil {
		return 0, false, err
	}
	if info.Name != ownerMapName {
		return 0, false, nil
	}
	if err := m.Lookup(uint32(0), &owner); err != nil {
		return 0, false, err
	}
	return owner, true, nil
}
