package pins

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend"
)

// A note is the target of a symbolic link, which is the only text that a bpffs can hold.

// NoteID names the note on one step in one sandbox.
type NoteID struct {
	UID    string
	Cookie uint64
	Step   string
}

// Note is a stored note.
type Note struct {
	NoteID
	Path, Text string
}

func (id NoteID) name() string { return id.Step + "@" + strconv.FormatUint(id.Cookie, 10) }

func (s *Store) notesOf(uid string) string { return s.root + "/" + notesName + "/" + escapeUID(uid) }

// NotedUIDs returns the pods that may have a note.
func (s *Store) NotedUIDs() (uids []string, err error) {
	names, err := namesIn(filepath.Join(s.root, notesName))
	for _, name := range names {
		if uid, ok := parseUID(name); ok {
			uids = append(uids, uid)
		}
	}
	return uids, err
}

// Notes returns a pod's notes.
func (s *Store) Notes(uid string) (notes []Note, err error) {
	names, err := namesIn(s.notesOf(uid))
	for _, name := range names {
		step, number, _ := strings.Cut(name, "@")
		cookie, _ := strconv.ParseUint(number, 10, 64)
		note := Note{NoteID: NoteID{UID: uid, Cookie: cookie, Step: step}, Path: s.notesOf(uid) + "/" + name}
		if note.name() != name || cookie == 0 {
			continue
		}
		text, err := os.Readlink(note.Path)
		if errors.Is(err, unix.ENOENT) {
			continue // the daemon that is being observed has just deleted it
		}
		if err != nil {
			return nil, err
		}
		note.Text = text
		notes = append(notes, note)
	}
	return notes, err
}

// PutNote stores a note in place of any with its ID, all at once.
func (s *Store) PutNote(id NoteID, text string) error {
	folder := s.notesOf(id.UID)
	path := folder + "/" + id.name()
	err := s.inFolder(folder, func() error { return unix.Symlink(text, path) })
	if !errors.Is(err, unix.EEXIST) {
		return err
	}
	next := folder + "/" + passingName
	if err := remove(next); err != nil {
		return err
	}
	if err := unix.Symlink(text, next); err != nil {
		return err
	}
	return os.Rename(next, path)
}

// DeleteNote deletes a note, if it exists.
func (s *Store) DeleteNote(id NoteID) error {
	if err := remove(s.notesOf(id.UID) + "/" + id.name()); err != nil {
		return err
	}
	return tidyFolder(s.notesOf(id.UID))
}

// inFolder calls create, and again after making its folder if that was missing.
func (s *Store) inFolder(folder string, create func() error) error {
	if err := create(); !errors.Is(err, unix.ENOENT) {
		return err
	}
	err := makeRecord(folder)
	if errors.Is(err, unix.ENOENT) {
		err = s.makeTree(folder)
	}
	if err != nil {
		return err
	}
	return create()
}

// makeTree is for the first folder of a tree, and for the first after a wipe.
func (s *Store) makeTree(folder string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.prepare(); err != nil {
		return err
	}
	return os.MkdirAll(folder, 0o700)
}

// tidyFolder removes what a kill has left in one pod's folder, and the folder if it is empty.
func tidyFolder(folder string) error {
	passingErr := remove(folder + "/" + passingName)
	if err := remove(folder); !errors.Is(err, unix.ENOTEMPTY) {
		return backend.Join(passingErr, err)
	}
	return passingErr
}

// tidyTrees does so for every pod, at a start.
func (s *Store) tidyTrees() error {
	var errs []error
	for _, tree := range [...]string{notesName, partsName, cgroupsName} {
		names, err := namesIn(filepath.Join(s.root, tree))
		errs = append(errs, err)
		for _, name := range names {
			if err := tidyFolder(filepath.Join(s.root, tree, name)); !errors.Is(err, unix.ENOTDIR) {
				errs = append(errs, err)
			}
		}
	}
	return backend.Join(errs...)
}

// namesIn lists a folder in order. One that does not exist is empty.
func namesIn(folder string) ([]string, error) {
	files, err := listFolder(folder)
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) {
		return nil, nil
	}
	names := make([]string, 0, len(files))
	for _, file := range files {
		names = append(names, file.Name)
	}
	slices.Sort(names)
	return names, err
}
