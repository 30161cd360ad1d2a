package pins

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"

	"github.com/cilium/ebpf"
)

// Pinnable is a link or a map.
type Pinnable interface{ Pin(path string) error }

// HasHeld reports whether a daemon on this folder has held the program.
func (s *Store) HasHeld(id ebpf.ProgramID) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.programs[id]
}

// RecordProgram notes that the daemon holds a program that it did not have at its start.
func (s *Store) RecordProgram(id ebpf.ProgramID) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.programs[id] = true
	if err := makeRecord(s.programPath(id)); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return s.prepare() // the folder has been wiped
}

// ForgetUnloadedPrograms keeps the records from growing with each plan that comes and goes.
func (s *Store) ForgetUnloadedPrograms() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id := range s.programs {
		if !s.node.isUnloaded(id) {
			continue
		}
		if err := remove(s.programPath(id)); err != nil {
			return err
		}
		delete(s.programs, id)
	}
	return nil
}

// PinProgram records a program by pinning a map that it needs. The map so
// outlives the daemon, until the program is unloaded.
func (s *Store) PinProgram(id ebpf.ProgramID, needed Pinnable) error {
	if err := needed.Pin(s.programPath(id)); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.programs[id] = true
	return nil
}

// UnpinProgram removes the pin that PinProgram made.
func (s *Store) UnpinProgram(id ebpf.ProgramID) error { return remove(s.programPath(id)) }

// loadPrograms reads the earlier daemons' programs, and forgets those that the
// kernel has unloaded.
func (s *Store) loadPrograms() error {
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
		if !s.node.isUnloaded(id) {
			s.programs[id] = true
			continue
		}
		if err := remove(s.programPath(id)); err != nil {
			return err
		}
	}
	return nil
}

func isUnloaded(id ebpf.ProgramID) bool {
	prog, err := ebpf.NewProgramFromID(id)
	if err != nil {
		return errors.Is(err, os.ErrNotExist)
	}
	prog.Close()
	return false
}

func (s *Store) programPath(id ebpf.ProgramID) string {
	return filepath.Join(s.root, programsName, formatID(uint32(id)))
}
