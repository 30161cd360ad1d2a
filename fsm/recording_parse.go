package fsm

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/podenroll/podenroll/backend"
)

// This file decides whether a recording opens. A file that a release wrote must
// open for ever, so these rules may be relaxed and never tightened. That is why
// they borrow none from Core, Settings or Pod, whose rules may change.

// ParseRecording reads what [Recording.Entries] returned, in this release or an
// earlier one. Its error is a [*RecordingError].
func ParseRecording(lines []json.RawMessage) (Recording, error) {
	entries := make([]entry, len(lines))
	var checker entryChecker
	for i, line := range lines {
		decoder := json.NewDecoder(bytes.NewReader(line))
		decoder.DisallowUnknownFields()
		err := decoder.Decode(&entries[i])
		if err == nil {
			err = checker.check(&entries[i])
		}
		if err != nil {
			return Recording{}, &RecordingError{i, err}
		}
	}
	return Recording{entries}, nil
}

// entryChecker vets a recording's entries, in order.
type entryChecker struct {
	previous *entry

	// Of the last snapshot:
	lastCall uint64
	uids     map[string]bool
	calls    map[uint64]bool
}

func (k *entryChecker) check(e *entry) error {
	previous := k.previous
	k.previous = e
	if previous == nil && e.Do != inputStart {
		return errors.New(`a recording begins with "do": "start"`)
	}
	if e.At < 0 || e.Do != inputStart && e.At < previous.At {
		return errors.New(`"at" runs backwards`)
	}
	switch e.Do {
	case inputStart:
		return k.checkStart(e.Core)
	case inputPod:
		if err := checkEntryPod(e); err != nil {
			return err
		}
		if e.State == nil || previous.Do != inputStart && previous.Do != inputPod {
			return errors.New(`a pod needs "state", and belongs right after a start`)
		}
		return k.checkPodSnapshot(e.Pod.UID, e.State)
	case inputUpdate, inputEnroll:
		return checkEntryPod(e)
	case inputDelete, inputSynced, inputRetry, inputUninstall, inputTick, inputNext, inputResult:
		return nil
	}
	return fmt.Errorf("unknown input %q", e.Do)
}

func checkEntryPod(e *entry) error {
	if e.Pod == nil {
		return fmt.Errorf(`%q needs "pod"`, e.Do)
	}
	if e.Pod.UID == "" {
		return errors.New(`a pod needs "uid"`)
	}
	for _, ip := range e.Pod.IPs {
		if !ip.IsValid() {
			return fmt.Errorf(`pod %q has an empty address in "ips"`, e.Pod.UID)
		}
	}
	return nil
}

func (k *entryChecker) checkStart(s *coreSnapshot) error {
	if s == nil || s.Time.Year() < 1000 {
		return errors.New(`a start needs "core", with a "time"`)
	}
	if err := checkStoredSettings(s); err != nil {
		return err
	}
	k.lastCall = s.LastCall
	k.uids = map[string]bool{}
	k.calls = map[uint64]bool{}
	switch {
	case s.ListCall == nil:
		return nil
	case s.ListCall.Op != backend.OpList:
		return wrongOp(*s.ListCall)
	}
	return k.checkInFlight(s.ListCall.ID)
}

// checkStoredSettings lets zero stand for a default, as in [Settings].
func checkStoredSettings(s *coreSnapshot) error {
	hasPolicy := s.Initial != 0 || s.Factor != 0 || s.Fast != 0 || s.Period != 0 || s.Jitter != 0
	require := func(holds bool, field, rule string) error {
		if holds {
			return nil
		}
		return fmt.Errorf("%q must be %s", field, rule)
	}
	return cmp.Or(
		require(!hasPolicy || s.Initial > 0, "initial", "positive"),
		require(!hasPolicy || s.Factor >= 1, "factor", "at least 1"),
		require(s.Fast >= 0, "fast", "at least 0"),
		require(!hasPolicy || s.Period > 0, "period", "positive"),
		require(s.Jitter >= 0 && s.Jitter < 1, "jitter", "at least 0 and less than 1"),
		require(s.Verify >= 0, "verify", "at least 0"),
		require(s.Timeout >= 0, "timeout", "at least 0"),
		require(s.Workers >= 0, "workers", "at least 0"),
		require(s.Writers >= 0, "writers", "at least 0"),
	)
}

func (k *entryChecker) checkPodSnapshot(uid string, s *podSnapshot) error {
	if k.uids[uid] {
		return fmt.Errorf("the snapshot has pod %q twice", uid)
	}
	k.uids[uid] = true
	for _, name := range s.Flags {
		if !slices.Contains(flagNames, name) {
			return fmt.Errorf("unknown flag %q", name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.Times)) {
		if !slices.Contains(timeNames, name) {
			return fmt.Errorf("unknown time %q", name)
		}
	}
	return k.checkPodCalls(s.Calls)
}

// checkPodCalls allows a pod one call to the backend, and one to the annotator.
func (k *entryChecker) checkPodCalls(calls []storedCall) error {
	taken := map[bool]bool{} // by whether the call is a write
	for _, call := range calls {
		if call.Op == backend.OpList || !slices.Contains(Ops(), call.Op) {
			return wrongOp(call)
		}
		if err := k.checkInFlight(call.ID); err != nil {
			return err
		}
		isWrite := call.Op == OpAnnotate || call.Op == OpUnannotate
		if taken[isWrite] {
			return notInFlight(call.ID)
		}
		taken[isWrite] = true
	}
	return nil
}

func (k *entryChecker) checkInFlight(id uint64) error {
	if id == 0 || id > k.lastCall || k.calls[id] {
		return notInFlight(id)
	}
	k.calls[id] = true
	return nil
}

func wrongOp(call storedCall) error {
	return fmt.Errorf("call %d cannot have the op %q", call.ID, call.Op)
}

func notInFlight(id uint64) error { return fmt.Errorf("call %d cannot be in flight", id) }
