package kernel

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend"
)

// store is the pin folder. Its lock makes this process the only writer, so the
// markers are indexed once. What a marker holds is read anew in every call.
type store struct {
	root string

	mu       sync.Mutex
	lock     int
	byUID    map[string][]*marker // each sorted by cookie
	byCookie map[uint64]*marker
	// programs has the loads that daemons on this folder have attached.
	programs map[ebpf.ProgramID]bool
}

// marker says that one sandbox is one pod's. Only that pod's calls use the
// fields that change, and they come one at a time.
type marker struct {
	uid    string
	cookie uint64
	dir    string

	// path is where the sandbox was last found.
	path string
	// lost tells that a complete search did not find it since.
	lost bool
	// controlSet tells that this process has called SetControl for it.
	controlSet bool
	// hostID is the sandbox's number for the host's namespace, or -1 if unknown.
	hostID int32
	// swept tells, for each part, that this process has searched all its hooks
	// for programs of ours, and has left none where it does not belong.
	swept [3]bool

	// disputed tells that another pod with a process in the sandbox has asked for
	// it. It is the one field that other pods' calls write.
	disputed atomic.Bool
}

// contents is what a marker's folder holds.
type contents struct {
	exists  bool
	control bool
	entries []entry
}

func openStore(root string, current []ebpf.ProgramID) (*store, error) {
	s := &store{
		root: root, lock: -1,
		byUID: map[string][]*marker{}, byCookie: map[uint64]*marker{}, programs: map[ebpf.ProgramID]bool{},
	}
	for _, id := range current {
		s.programs[id] = true
	}
	err := s.prepare()
	if err == nil {
		err = backend.Join(s.loadMarkers(), s.loadPrograms())
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

// prepare makes and locks the folder: at the start, and again after it was
// wiped or hidden.
func (s *store) prepare() error {
	if _, err := checkBPFFS(s.root); err != nil {
		return err
	}
	if err := os.MkdirAll(s.root, 0o700); err != nil {
		return err
	}
	if err := s.takeLock(); err != nil {
		return err
	}
	if err := checkVersion(s.root); err != nil {
		return err
	}
	if err := os.Symlink(layoutVersion, filepath.Join(s.root, versionName)); err != nil && !errors.Is(err, unix.EEXIST) {
		return err
	}
	errs := []error{makeRecord(filepath.Join(s.root, programsName))}
	for id := range s.programs {
		errs = append(errs, makeRecord(s.programPath(id)))
	}
	return backend.Join(append(errs, makeRecord(filepath.Join(s.root, podsName)))...)
}

func (s *store) takeLock() error {
	fd, err := unix.Open(s.root, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	var held, found unix.Stat_t
	if unix.Fstat(s.lock, &held) == nil && unix.Fstat(fd, &found) == nil && held.Dev == found.Dev && held.Ino == found.Ino {
		closeFD(fd)
		return nil
	}
	if err := unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB); err != nil {
		closeFD(fd)
		if errors.Is(err, unix.EWOULDBLOCK) {
			return ErrLocked
		}
		return during("lock", err)
	}
	s.close()
	s.lock = fd
	return nil
}

func (s *store) close() {
	if s.lock >= 0 {
		// A child between fork and exec shares the descriptor.
		_ = unix.Flock(s.lock, unix.LOCK_UN)
		closeFD(s.lock)
		s.lock = -1
	}
}

func (s *store) loadMarkers() error {
	files, err := os.ReadDir(filepath.Join(s.root, podsName))
	for _, file := range files {
		if uid, cookie, ok := parseMarkerName(file.Name()); ok && file.IsDir() {
			m := s.newMarker(uid, cookie)
			m.path, _ = os.Readlink(m.dir + "/" + netnsName) // absent after a kill, until the next Resolve
			s.index(m)
		}
	}
	return err
}

// loadPrograms reads the earlier daemons' programs, and forgets those that the
// kernel has unloaded.
func (s *store) loadPrograms() error {
	files, err := os.ReadDir(filepath.Join(s.root, programsName))
	if err != nil {
		return err
	}
	for _, file := range files {
		number, err := strconv.ParseUint(file.Name(), 10, 32)
		if err != nil {
			continue
		}
		id := ebpf.ProgramID(number)
		prog, err := ebpf.NewProgramFromID(id)
		if errors.Is(err, os.ErrNotExist) {
			if err := remove(s.programPath(id)); err != nil {
				return err
			}
			continue
		}
		_ = prog.Close()
		s.programs[id] = true
	}
	return nil
}

func (s *store) programPath(id ebpf.ProgramID) string {
	return filepath.Join(s.root, programsName, strconv.FormatUint(uint64(id), 10))
}

func (s *store) knows(id ebpf.ProgramID) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.programs[id]
}

func (s *store) learn(id ebpf.ProgramID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.programs[id] = true
}

// newMarker returns a marker that is neither indexed nor written.
func (s *store) newMarker(uid string, cookie uint64) *marker {
	return &marker{uid: uid, cookie: cookie, hostID: -1, dir: s.root + "/" + podsName + "/" + markerName(uid, cookie)}
}

func (s *store) index(m *marker) {
	s.byUID[m.uid] = append(s.byUID[m.uid], m)
	slices.SortFunc(s.byUID[m.uid], func(a, b *marker) int { return cmp.Compare(a.cookie, b.cookie) })
	s.byCookie[m.cookie] = m
}

func (s *store) markers(uid string) []*marker {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.byUID[uid])
}

// owner returns the marker of a sandbox, or nil.
func (s *store) owner(cookie uint64) *marker {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byCookie[cookie]
}

func (s *store) uids() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.byUID))
}

func conflict(owner *marker) error { return fmt.Errorf("%w: UID %q", backend.ErrConflict, owner.uid) }

// write makes m's folder, unless the sandbox is another pod's.
func (s *store) write(m *marker, path string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	owner := s.byCookie[m.cookie]
	if owner != nil && owner != m {
		return conflict(owner)
	}
	err := makeRecord(m.dir)
	if errors.Is(err, unix.ENOENT) {
		if err = s.prepare(); err == nil {
			err = makeRecord(m.dir)
		}
	}
	if err != nil {
		return during("write the pod's marker", err)
	}
	if owner == nil {
		s.index(m)
	}
	if err := unix.Symlink(path, m.dir+"/"+netnsName); err != nil {
		return during("write the pod's marker", err)
	}
	m.path = path
	return nil
}

// drop removes a marker that has no entries left.
func (s *store) drop(m *marker) error {
	if err := backend.Join(remove(m.dir+"/"+newNetnsName), remove(m.dir+"/"+netnsName), remove(m.dir)); err != nil {
		return during("remove the pod's marker", err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byCookie[m.cookie] == m {
		delete(s.byCookie, m.cookie)
	}
	s.byUID[m.uid] = slices.DeleteFunc(s.byUID[m.uid], func(other *marker) bool { return other == m })
	if len(s.byUID[m.uid]) == 0 {
		delete(s.byUID, m.uid)
	}
	return nil
}

func (m *marker) read() (contents, error) {
	dir, err := unix.Open(m.dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	var files []dirEntry
	if err == nil {
		files, err = readEntries(dir)
		closeFD(dir)
	}
	if errors.Is(err, unix.ENOENT) {
		return contents{}, nil
	}
	c := contents{exists: true}
	for _, file := range files {
		if e, ok := parseEntry(file.name); ok {
			c.entries = append(c.entries, e)
		}
		c.control = c.control || file.name == controlName
	}
	return c, during("read the pod's marker", err)
}

// foundAt notes where the sandbox is now. The path only saves the next daemon a
// search, so a failure to write it is no error.
func (m *marker) foundAt(path string) {
	m.lost = false
	if path == m.path {
		return
	}
	m.path = path
	next := m.dir + "/" + newNetnsName
	if remove(next) == nil && os.Symlink(path, next) == nil {
		_ = os.Rename(next, m.dir+"/"+netnsName)
	}
}

func (m *marker) file(e entry) string { return m.dir + "/" + e.name() }
