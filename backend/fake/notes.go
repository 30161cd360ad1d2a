package fake

import (
	"maps"
	"slices"

	"github.com/podenroll/podenroll/internal/plans"
)

// noteStore keeps the notes on steps, as a folder on bpffs would.
type noteStore struct{ kernel *Kernel }

func (s noteStore) UIDs() ([]string, error) {
	s.kernel.mu.Lock()
	defer s.kernel.mu.Unlock()
	return slices.Sorted(maps.Keys(s.kernel.notes)), nil
}

func (s noteStore) Load(uid string) ([]plans.Note, error) {
	s.kernel.mu.Lock()
	defer s.kernel.mu.Unlock()
	return slices.Clone(s.kernel.notes[uid]), nil
}

func (s noteStore) Put(note plans.Note) error {
	s.kernel.mu.Lock()
	defer s.kernel.mu.Unlock()
	s.kernel.deleteNote(&note)
	s.kernel.notes[note.UID] = append(s.kernel.notes[note.UID], note)
	return nil
}

func (s noteStore) Delete(note plans.Note) error {
	s.kernel.mu.Lock()
	defer s.kernel.mu.Unlock()
	s.kernel.deleteNote(&note)
	return nil
}

func (k *Kernel) deleteNote(note *plans.Note) {
	k.notes[note.UID] = slices.DeleteFunc(k.notes[note.UID], func(n plans.Note) bool { return n.Cookie == note.Cookie && n.Step == note.Step })
	if len(k.notes[note.UID]) == 0 {
		delete(k.notes, note.UID)
	}
}

// hasNote reports whether a step may hold something for a pod's sandbox.
func (k *Kernel) hasNote(uid string, cookie uint64) bool {
	for i := range k.notes[uid] {
		if k.notes[uid][i].Cookie == cookie {
			return true
		}
	}
	return false
}
