package pins

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/bpflink"
	"github.com/podenroll/podenroll/backend/kernel/internal/failure"
)

// UIDs returns the pods that have a marker, sorted.
func (s *Store) UIDs() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.byUID))
}

// Markers returns a pod's markers, by cookie.
func (s *Store) Markers(uid string) []*Marker {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.byUID[uid])
}

// MarkerOf returns the marker of a sandbox, or nil.
func (s *Store) MarkerOf(cookie uint64) *Marker {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byCookie[cookie]
}

// PinnedLinkIDs returns the links that any marker has pinned as e.
func (s *Store) PinnedLinkIDs(e Entry) (map[link.ID]bool, error) {
	ids := map[link.ID]bool{}
	for _, uid := range s.UIDs() {
		for _, m := range s.Markers(uid) {
			pinned, err := bpflink.OpenPinned(m.file(e.name()))
			if err != nil {
				return nil, err
			}
			pinned.Close()
			ids[pinned.ID] = true
		}
	}
	return ids, nil
}

func (s *Store) loadMarkers() error {
	files, err := os.ReadDir(filepath.Join(s.root, podsName))
	for _, file := range files {
		uid, cookie, ok := parseMarkerName(file.Name())
		if !ok || !file.IsDir() {
			continue
		}
		s.loadMarker(uid, cookie)
	}
	return backend.Join(err, s.loadOwnersOfParts(), s.loadOwnersOfNotes())
}

func (s *Store) loadMarker(uid string, cookie uint64) {
	m := s.newMarker(uid, cookie)
	m.path, _ = os.Readlink(m.file(netnsName)) // absent after a kill, until the sandbox is next found
	s.addToIndex(m)
}

// impliedMarker returns the marker of a sandbox that has a named part or a note. v0.1.0 knows
// of neither, and may have removed the marker's folder during a rollback.
func (s *Store) impliedMarker(uid string, cookie uint64) *Marker {
	if s.byCookie[cookie] == nil {
		s.loadMarker(uid, cookie)
	}
	return s.byCookie[cookie]
}

func (s *Store) loadOwnersOfParts() error {
	names, err := namesIn(filepath.Join(s.root, partsName))
	for _, name := range names {
		if uid, cookie, ok := parseMarkerName(name); ok {
			s.impliedMarker(uid, cookie).hasParts = true
		}
	}
	return err
}

func (s *Store) loadOwnersOfNotes() error {
	uids, err := s.NotedUIDs()
	for _, uid := range uids {
		notes, err := s.Notes(uid)
		if err != nil {
			return err
		}
		for _, note := range notes {
			s.impliedMarker(uid, note.Cookie)
		}
	}
	return err
}

// newMarker returns a marker that is neither indexed nor written.
func (s *Store) newMarker(uid string, cookie uint64) *Marker {
	name := markerName(uid, cookie)
	return &Marker{
		UID: uid, Cookie: cookie, readOnly: s.readOnly,
		name: name, dir: s.root + "/" + podsName + "/" + name, partsDir: s.root + "/" + partsName + "/" + name,
	}
}

func (s *Store) addToIndex(m *Marker) {
	s.byUID[m.UID] = append(s.byUID[m.UID], m)
	slices.SortFunc(s.byUID[m.UID], func(a, b *Marker) int { return cmp.Compare(a.Cookie, b.Cookie) })
	s.byCookie[m.Cookie] = m
}

// writeMarker indexes m and makes its folder, unless the sandbox is another pod's. The files
// are made outside the lock, which every call of every pod needs.
func (s *Store) writeMarker(m *Marker, path string) error {
	const what = "write the pod's marker"
	isNew, err := s.reserve(m)
	if err != nil {
		return err
	}
	if err := s.makeMarkerFolder(m); err != nil {
		if isNew {
			s.unindex(m)
		}
		return failure.During(what, err)
	}
	if err := unix.Symlink(path, m.file(netnsName)); err != nil {
		return failure.During(what, err)
	}
	m.path = path
	return nil
}

// reserve indexes m, unless it is indexed or its sandbox has another marker.
func (s *Store) reserve(m *Marker) (isNew bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch indexed := s.byCookie[m.Cookie]; indexed {
	case m:
		return false, nil
	case nil:
		s.addToIndex(m)
		return true, nil
	default:
		return false, indexed.Conflict()
	}
}

func (s *Store) makeMarkerFolder(m *Marker) error {
	if err := makeRecord(m.dir); !errors.Is(err, unix.ENOENT) {
		return err
	}
	// The pin folder has been wiped, or hidden by a new mount.
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.prepare(); err != nil {
		return err
	}
	return makeRecord(m.dir)
}

// removeMarker removes a marker that has no entries left.
func (s *Store) removeMarker(m *Marker) error {
	if err := backend.Join(remove(m.file(newNetnsName)), remove(m.file(netnsName)), remove(m.dir)); err != nil {
		return failure.During("remove the pod's marker", err)
	}
	s.unindex(m)
	return nil
}

func (s *Store) unindex(m *Marker) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dropFromIndex(m)
}

func (s *Store) dropFromIndex(m *Marker) {
	if s.byCookie[m.Cookie] == m {
		delete(s.byCookie, m.Cookie)
	}
	s.byUID[m.UID] = slices.DeleteFunc(s.byUID[m.UID], func(other *Marker) bool { return other == m })
	if len(s.byUID[m.UID]) == 0 {
		delete(s.byUID, m.UID)
	}
}
