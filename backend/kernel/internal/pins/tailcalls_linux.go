package pins

import (
	"errors"
	"iter"
	"os"
	"path/filepath"
	"strconv"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend"
)

// A caller is a program that makes tail calls. Its folder has a pin for each program
// array that it reaches, and a record for each hook that may run it. None of that is
// in the markers, which v0.1.0 could not remove with an entry that it does not know.

// Callers returns the programs that have such a folder, each with its hooks.
func (s *Store) Callers() (map[ebpf.ProgramID][]HookID, error) {
	folders, err := os.ReadDir(filepath.Join(s.root, tailCallsName))
	if err != nil && !errors.Is(err, unix.ENOENT) {
		return nil, err
	}
	callers := map[ebpf.ProgramID][]HookID{}
	for _, folder := range folders {
		number, ok := parseID(folder.Name())
		if !ok || !folder.IsDir() {
			continue
		}
		id := ebpf.ProgramID(number)
		files, err := os.ReadDir(s.callerPath(id))
		if err != nil {
			return nil, err
		}
		callers[id] = nil
		for _, file := range files {
			if hook, ok := parseHookID(file.Name()); ok {
				callers[id] = append(callers[id], hook)
			}
		}
	}
	return callers, nil
}

// RecordCaller notes that a hook may run the program. If the program has no folder, as
// after a wipe, it makes one that has all of the program's hooks.
func (s *Store) RecordCaller(id ebpf.ProgramID, hook HookID, all iter.Seq[HookID]) (madeFolder bool, err error) {
	folder := s.callerPath(id)
	if err := makeRecord(filepath.Join(folder, hook.name())); !errors.Is(err, unix.ENOENT) {
		return false, err
	}
	errs := []error{makeRecord(filepath.Join(s.root, programsName)), makeRecord(filepath.Dir(folder)), makeRecord(folder)}
	for each := range all {
		errs = append(errs, makeRecord(filepath.Join(folder, each.name())))
	}
	return true, backend.Join(errs...)
}

// ForgetCallerOn notes that a hook does not run the program.
func (s *Store) ForgetCallerOn(id ebpf.ProgramID, hook HookID) error {
	return remove(filepath.Join(s.callerPath(id), hook.name()))
}

// ForgetCaller removes the program's folder, with its pins.
func (s *Store) ForgetCaller(id ebpf.ProgramID) error { return os.RemoveAll(s.callerPath(id)) }

// PinArrays leaves just these arrays pinned in the program's folder, if it has one.
func (s *Store) PinArrays(id ebpf.ProgramID, arrays map[ebpf.MapID]*ebpf.Map) error {
	folder := s.callerPath(id)
	files, err := os.ReadDir(folder)
	if errors.Is(err, unix.ENOENT) {
		return nil
	}
	if err != nil {
		return err
	}
	pinned := map[ebpf.MapID]bool{}
	for _, file := range files {
		if number, ok := parseID(file.Name()); ok {
			pinned[ebpf.MapID(number)] = true
		}
	}
	path := func(array ebpf.MapID) string { return filepath.Join(folder, formatID(uint32(array))) }
	var errs []error
	for arrayID, array := range arrays {
		if !pinned[arrayID] {
			errs = append(errs, array.Pin(path(arrayID)))
		}
	}
	for arrayID := range pinned {
		if arrays[arrayID] == nil {
			errs = append(errs, remove(path(arrayID)))
		}
	}
	return backend.Join(errs...)
}

func (s *Store) callerPath(id ebpf.ProgramID) string {
	return filepath.Join(s.root, tailCallsName, formatID(uint32(id)))
}

func formatID(id uint32) string { return strconv.FormatUint(uint64(id), 10) }

// parseID accepts only what formatID makes.
func parseID(name string) (uint32, bool) {
	number, err := strconv.ParseUint(name, 10, 32)
	return uint32(number), err == nil && formatID(uint32(number)) == name
}
