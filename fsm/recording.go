package fsm

import (
	"encoding/json"
	"fmt"
)

// Recording is what the flight recorder kept: a snapshot of the machine, and
// then each input with the transitions that it caused. It holds pods' UIDs,
// names, IPs and namespace paths, and the texts of errors; nothing else about a
// pod ever reaches the machine.
//
// Package replay writes it as a scenario file, and plays such files.
type Recording struct {
	entries []entry
}

// RecordingError is a problem with one entry of a [Recording].
type RecordingError struct {
	// Index counts the entries from 0.
	Index int
	Err   error
}

func (e *RecordingError) Error() string { return fmt.Sprintf("entry %d: %v", e.Index, e.Err) }
func (e *RecordingError) Unwrap() error { return e.Err }

// Len returns the number of entries.
func (r Recording) Len() int { return len(r.entries) }

// Append returns r followed by the recording of the daemon that came next. As
// with the built-in append, the result takes r's place.
func (r Recording) Append(next Recording) Recording {
	return Recording{append(r.entries, next.entries...)}
}

// Entries returns each entry as one line of JSON.
func (r Recording) Entries() ([]json.RawMessage, error) {
	lines := make([]json.RawMessage, len(r.entries))
	for i := range r.entries {
		var err error
		if lines[i], err = json.Marshal(&r.entries[i]); err != nil {
			return nil, &RecordingError{i, err}
		}
	}
	return lines, nil
}
