package pins

import (
	"errors"
	"os"
	"path/filepath"
	"sync"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend"
)

// Store is an open pin folder. Its lock makes this process the only writer, so
// the markers are indexed once. Its methods may be called concurrently.
type Store struct {
	root string
	node node
	// readOnly is set for an observer, which has no lock.
	readOnly bool

	mu       sync.Mutex
	lock     folderLock
	byUID    map[string][]*Marker // each sorted by cookie
	byCookie map[uint64]*Marker
	// programs has the loads that daemons on this folder have held.
	programs map[ebpf.ProgramID]bool
}

// node is what a Store asks the kernel, beyond reading and writing files.
type node struct {
	// checkFS fails unless root is on a suitable file system.
	checkFS    func(root string) error
	isUnloaded func(ebpf.ProgramID) bool
}

// Open makes and locks the folder at root, and records the current programs in it.
func Open(root string, current []ebpf.ProgramID) (*Store, error) {
	return open(root, current, node{checkFS: requireBPFFS, isUnloaded: isUnloaded})
}

func open(root string, current []ebpf.ProgramID, on node) (*Store, error) {
	s := &Store{
		root:     root,
		node:     on,
		byUID:    map[string][]*Marker{},
		byCookie: map[uint64]*Marker{},
		programs: map[ebpf.ProgramID]bool{},
	}
	for _, id := range current {
		s.programs[id] = true
	}
	if err := s.prepare(); err != nil {
		s.Close()
		return nil, err
	}
	if err := backend.Join(s.tidyTrees(), s.loadMarkers(), s.loadPrograms(), s.dropNewLinks()); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Close releases the lock, and leaves the folder as it is.
func (s *Store) Close() { s.lock.release() }

// prepare makes and locks the folder: at the start, and again after it was
// wiped or hidden.
func (s *Store) prepare() error {
	if err := s.node.checkFS(s.root); err != nil {
		return err
	}
	if err := os.MkdirAll(s.root, 0o700); err != nil {
		return err
	}
	if err := s.lock.take(s.root); err != nil {
		return err
	}
	if err := CheckVersion(s.root); err != nil {
		return err
	}
	if err := os.Symlink(layoutVersion, filepath.Join(s.root, versionName)); err != nil && !errors.Is(err, unix.EEXIST) {
		return err
	}
	errs := []error{makeRecord(filepath.Join(s.root, programsName))}
	for id := range s.programs {
		errs = append(errs, makeRecord(s.programPath(id)))
	}
	errs = append(errs, makeRecord(filepath.Join(s.root, podsName)))
	return backend.Join(errs...)
}

// Destroy removes all that is ours from a folder without markers, and the folder
// if that empties it.
func (s *Store) Destroy() error {
	errs := []error{
		os.RemoveAll(filepath.Join(s.root, mapsName)),
		os.RemoveAll(filepath.Join(s.root, programsName)),
		remove(filepath.Join(s.root, podsName)),
		remove(filepath.Join(s.root, notesName)),
		remove(filepath.Join(s.root, versionName)),
	}
	// Someone else's pins keep the folder, and so does being a mount point.
	if err := remove(s.root); !errors.Is(err, unix.ENOTEMPTY) && !errors.Is(err, unix.EBUSY) {
		errs = append(errs, err)
	}
	return backend.Join(errs...)
}
