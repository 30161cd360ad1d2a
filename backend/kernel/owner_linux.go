package kernel

import (
	"slices"

	"github.com/cilium/ebpf"
)

// ownerMapName names a map that is bound to a program, and holds the hash of a
// pin folder whose daemon has held it. Two daemons may share program names and
// see nothing of each other's pins, but both can read this. It is part of the
// pin layout.
const ownerMapName = "podenroll_owner"

// claim notes on prog that the folder with the given hash uses it.
func claim(prog *ebpf.Program, folder uint64) error {
	if known, err := owners(prog); err != nil || slices.Contains(known, folder) {
		return err
	}
	note, err := ebpf.NewMap(&ebpf.MapSpec{
		Name: ownerMapName, Type: ebpf.Array, KeySize: 4, ValueSize: 8, MaxEntries: 1,
		Contents: []ebpf.MapKV{{Key: uint32(0), Value: folder}},
	})
	if err != nil {
		return err
	}
	defer release(note)
	return prog.BindMap(note)
}

// owners returns the hashes of the folders that have claimed prog.
func owners(prog *ebpf.Program) ([]uint64, error) {
	info, err := prog.Info()
	if err != nil {
		return nil, err
	}
	ids, _ := info.MapIDs()
	var folders []uint64
	for _, id := range ids {
		folder, ok, err := readOwner(id)
		if err != nil {
			return nil, err
		} else if ok {
			folders = append(folders, folder)
		}
	}
	return folders, nil
}

func readOwner(id ebpf.MapID) (folder uint64, ok bool, err error) {
	m, err := ebpf.NewMapFromID(id)
	if err != nil {
		return 0, false, err
	}
	defer release(m)
	if m.Type() != ebpf.Array || m.ValueSize() != 8 || m.MaxEntries() != 1 {
		return 0, false, nil
	}
	info, err := m.Info()
	if err != nil || info.Name != ownerMapName {
		return 0, false, err
	}
	err = m.Lookup(uint32(0), &folder)
	return folder, err == nil, err
}

// claimedByAnother reports whether only daemons on other pin folders have held
// the program. A daemon claims a program before it attaches it, so the answer
// for one that was found on a hook is kept.
func (b *Backend) claimedByAnother(id ebpf.ProgramID) (bool, error) {
	return b.othersPrograms.get(id, func(prog *ebpf.Program) (bool, error) {
		folders, err := owners(prog)
		return len(folders) > 0 && !slices.Contains(folders, b.folder), err
	})
}
