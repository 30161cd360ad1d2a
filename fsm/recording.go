package fsm

import (
	"encoding/json"
	"fmt"

	"github.com/podenroll/podenroll/fsm/internal/tape"
)

// Recording is what the flight recorder kept: a snapshot of the machine, and
// then each input with the transitions that it caused. It holds pods' UIDs,
// names, plans, IPs and namespace paths, the texts of errors, what a check found on a hook,
// and why a pod is not wanted, which may name a label; nothing else about a pod is recorded.
//
// Package replay writes it as a scenario file, and plays such files.
type Recording struct {
	entries []tape.Entry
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
		line, err := json.Marshal(&r.entries[i])
		if err != nil {
			return nil, &RecordingError{i, err}
		}
		lines[i] = line
	}
	return lines, nil
}

// ParseRecording reads what [Recording.Entries] returned, in this release or an
// earlier one. Its error is a [*RecordingError].
func ParseRecording(lines []json.RawMessage) (Recording, error) {
	entries, index, err := tape.Parse(lines)
	if err != nil {
		return Recording{}, &RecordingError{index, err}
	}
	return Recording{entries}, nil
}

// Anonymized returns a recording that replays alike, with every UID, namespace, name, plan,
// address, path, interface and program replaced by a numbered one. Of an error or a reason
// only podenroll's own words stay, and those of a system error.
func (r Recording) Anonymized() Recording { return Recording{tape.Anonymize(r.entries)} }
