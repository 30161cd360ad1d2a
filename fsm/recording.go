package fsm

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/podenroll/podenroll/backend"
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

// ParseRecording reads what [Recording.Entries] returned. Its error is a
// [*RecordingError].
func ParseRecording(lines []json.RawMessage) (Recording, error) {
	entries := make([]entry, len(lines))
	var core *Core // the snapshots are tried out, so that a bad one is bad input
	for i, line := range lines {
		e := &entries[i]
		decoder := json.NewDecoder(bytes.NewReader(line))
		decoder.DisallowUnknownFields()
		err := decoder.Decode(e)
		if err == nil {
			err = e.validate(entries[:i])
		}
		if err == nil && e.Do == inputStart {
			core, err = restoreCore(*e, nil)
		} else if err == nil && e.Do == inputPod {
			err = core.restorePod(Pod(*e.Pod), e.State)
		}
		if err != nil {
			return Recording{}, &RecordingError{i, err}
		}
	}
	return Recording{entries}, nil
}

func (e *entry) validate(before []entry) error {
	if len(before) == 0 && e.Do != inputStart {
		return errors.New(`a recording begins with "do": "start"`)
	}
	if e.At < 0 || e.Do != inputStart && e.At < before[len(before)-1].At {
		return errors.New(`"at" runs backwards`)
	}
	switch e.Do {
	case inputStart:
		if e.Core == nil || e.Core.Time.Year() < 1000 {
			return errors.New(`a start needs "core", with a "time"`)
		}
	case inputPod, inputUpdate, inputEnroll:
		if e.Pod == nil {
			return fmt.Errorf(`%q needs "pod"`, e.Do)
		}
		if last := before[len(before)-1].Do; e.Do == inputPod && (e.State == nil || last != inputStart && last != inputPod) {
			return errors.New(`a pod needs "state", and belongs right after a start`)
		}
		return (*Pod)(e.Pod).validate()
	case inputDelete, inputSynced, inputRetry, inputUninstall, inputTick, inputNext, inputResult:
	default:
		return fmt.Errorf("unknown input %q", e.Do)
	}
	return nil
}

// Moment is one entry of a [Recording], just replayed.
type Moment struct {
	// Time is when it happened.
	Time time.Time
	// Started tells that a new machine begins here, and Restored that the entry
	// is one pod of its snapshot.
	Started, Restored bool
	// UID is the pod that the entry is about, if it is about one.
	UID string
	// Op is the call that has returned, if one has, and Err its error.
	Op  backend.Op
	Err error
	// Transitions are those that the entry caused this time.
	Transitions []Transition
	// Core is the machine, to ask for statuses.
	Core *Core
}

// Replay feeds the inputs to a new [Core], and calls visit after each. It needs
// no backend, since the calls' results are among the inputs. If the Core makes
// another call or transition than was recorded, Replay stops with a
// [*RecordingError]. It also stops with visit's error.
func (r Recording) Replay(visit func(Moment) error) error {
	var player recordingPlayer
	for i := range r.entries {
		moment, err := player.play(&r.entries[i])
		if moment.Core != nil {
			if err := visit(moment); err != nil {
				return err
			}
		}
		if err != nil {
			return &RecordingError{i, err}
		}
	}
	return nil
}

type recordingPlayer struct {
	core  *Core
	draws []float64
}

func (r *recordingPlayer) draw() (random float64) {
	if len(r.draws) > 0 {
		random, r.draws = r.draws[0], r.draws[1:]
	}
	return random
}

func (r *recordingPlayer) play(e *entry) (m Moment, err error) {
	if e.Do == inputStart {
		if r.core, err = restoreCore(*e, r.draw); err != nil {
			return m, err
		}
	}
	c := r.core
	r.draws = e.Draws
	m = Moment{Time: c.at(e.At), Started: e.Do == inputStart, Restored: e.Do == inputPod, UID: e.UID, Core: c}
	if e.Pod != nil {
		m.UID = e.Pod.UID
	}
	if f := c.calls.byID[e.Call]; f != nil && e.Do == inputResult {
		if m.Op, m.Err = f.op, e.Error.load(); f.pod != nil {
			m.UID = f.pod.UID
		}
	}
	if p := c.pods[m.UID]; p != nil && e.Seen != 0 {
		p.Version = e.Seen
	}
	err = e.apply(c, m.Time)
	m.Transitions = c.Drain().Transitions
	if found := storeTransitions(m.Transitions); err == nil && !slices.Equal(found, e.Then) {
		err = fmt.Errorf("the transitions differ: recorded %s, replayed %s", describe(e.Then), describe(found))
	}
	return m, errors.Join(err, c.Err())
}

func (e *entry) apply(c *Core, now time.Time) error {
	switch e.Do {
	case inputStart:
	case inputPod:
		return c.restorePod(Pod(*e.Pod), e.State)
	case inputUpdate:
		return c.Update(now, Pod(*e.Pod))
	case inputEnroll:
		return c.Enroll(now, Pod(*e.Pod))
	case inputDelete:
		c.Delete(now, e.UID)
	case inputSynced:
		c.Synced(now)
	case inputRetry:
		c.Retry(now, e.UID)
	case inputUninstall:
		c.Uninstall(now)
	case inputTick:
		c.Advance(now)
	case inputNext:
		if call, _ := c.Next(now); call.ID != e.Call || call.Op != e.Op || call.Pod.UID != e.UID {
			return fmt.Errorf("the calls differ: recorded %q for %q, replayed %q for %q", e.Op, e.UID, call.Op, call.Pod.UID)
		}
	case inputResult:
		c.Done(now, Result{
			ID: e.Call, Err: e.Error.load(), Aborted: e.Aborted,
			Sandbox: backend.Sandbox{Cookie: e.Cookie}, Report: e.Report.load(), UIDs: e.UIDs, Version: e.Version,
		})
	}
	return nil
}

func describe(transitions []storedTransition) string {
	if len(transitions) == 0 {
		return "none"
	}
	texts := make([]string, len(transitions))
	for i, t := range transitions {
		texts[i] = fmt.Sprintf("%q %v → %v", t.UID, t.From, t.To)
	}
	return strings.Join(texts, ", ")
}
