package kernel

import (
	"encoding/json"
	"fmt"

	"github.com/podenroll/podenroll/backend/kernel/internal/pins"
	"github.com/podenroll/podenroll/internal/plans"
)

// noteStore is a [plans.Store] in the pin folder.
type noteStore struct{ pins *pins.Store }

func (s noteStore) UIDs() ([]string, error) { return s.pins.NotedUIDs() }

func (s noteStore) Load(uid string) ([]plans.Note, error) {
	stored, err := s.pins.Notes(uid)
	if err != nil {
		return nil, err
	}
	notes := make([]plans.Note, len(stored))
	for i, found := range stored {
		if err := json.Unmarshal([]byte(found.Text), &notes[i]); err != nil {
			return nil, fmt.Errorf("%w: the note %q: %w", ErrLayout, found.Path, err)
		}
	}
	return notes, nil
}

func (s noteStore) Put(note plans.Note) error {
	text, err := json.Marshal(note)
	if err != nil {
		return err
	}
	return s.pins.PutNote(noteID(&note), string(text))
}

func (s noteStore) Delete(note plans.Note) error { return s.pins.DeleteNote(noteID(&note)) }

func noteID(note *plans.Note) pins.NoteID {
	return pins.NoteID{UID: note.UID, Cookie: note.Cookie, Step: note.Step}
}
