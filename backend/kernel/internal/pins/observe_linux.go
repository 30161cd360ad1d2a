package pins

import (
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/cilium/ebpf"
)

// OpenReadOnly opens the folder at root for an observer. It takes no lock and makes nothing, and
// the folder need not exist. Of the methods that change the folder, none may be called.
func OpenReadOnly(root string) (*Store, error) {
	s := &Store{
		root:     root,
		readOnly: true,
		byUID:    map[string][]*Marker{},
		byCookie: map[uint64]*Marker{},
		programs: map[ebpf.ProgramID]bool{},
	}
	return s, s.Refresh()
}

// Refresh brings an observer's markers up to date with the daemon that has the folder. Any
// other Store is the only writer, and so has nothing to do.
func (s *Store) Refresh() error {
	if !s.readOnly {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := CheckVersion(s.root); err != nil {
		return err
	}
	names, err := namesIn(s.root + "/" + podsName)
	if err != nil {
		return err
	}
	known := make(map[string]bool, len(s.byCookie))
	for _, m := range s.byCookie {
		if _, stays := slices.BinarySearch(names, m.name); stays {
			known[m.name] = true
		} else {
			s.dropFromIndex(m)
		}
	}
	for _, name := range names {
		if uid, cookie, ok := parseMarkerName(name); !known[name] && ok {
			s.loadMarker(uid, cookie)
		}
	}
	return nil
}

// OpenMapReadOnly opens a map that is pinned by name. It returns nil if there is none.
func OpenMapReadOnly(root, name string) (*ebpf.Map, error) {
	pinned, err := ebpf.LoadPinnedMap(filepath.Join(root, mapsName, name), &ebpf.LoadPinOptions{ReadOnly: true})
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	return pinned, err
}
