package tape

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/podenroll/podenroll/backend"
)

// This file decides whether a recording opens. A file that a release wrote must
// open for ever, so these rules may be relaxed and never tightened. That is why
// they borrow none from the machine, whose rules may change.

// Parse reads entries from a line of JSON each. With an error it returns the index of
// the line that has it.
func Parse(lines []json.RawMessage) (entries []Entry, index int, err error) {
	entries = make([]Entry, len(lines))
	var checker entryChecker
	for i, line := range lines {
		decoder := json.NewDecoder(bytes.NewReader(line))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&entries[i]); err != nil {
			return nil, i, err
		}
		if err := checker.check(&entries[i]); err != nil {
			return nil, i, err
		}
	}
	return entries, 0, nil
}

// entryChecker vets a recording's entries, in order.
type entryChecker struct {
	previous *Entry

	// Of the last snapshot:
	lastCall uint64
	uids     map[string]bool
	calls    map[uint64]bool
}

func (k *entryChecker) check(e *Entry) error {
	previous := k.previous
	k.previous = e
	if previous == nil && e.Do != Start {
		return errors.New(`a recording begins with "do": "start"`)
	}
	if e.At < 0 || e.Do != Start && e.At < previous.At {
		return errors.New(`"at" runs backwards`)
	}
	switch e.Do {
	case Start:
		return k.checkStart(e.Core)
	case OnePod:
		if err := checkEntryPod(e); err != nil {
			return err
		}
		if e.State == nil || previous.Do != Start && previous.Do != OnePod {
			return errors.New(`a pod needs "state", and belongs right after a start`)
		}
		return k.checkPodSnapshot(e.Pod.UID, e.State)
	case Update, Enroll, Gate:
		return checkEntryPod(e)
	case Delete, Synced, Retry, Lost, Hint, Uninstall, Tick, Next, Result, Why:
		return nil
	}
	return fmt.Errorf("unknown input %q", e.Do)
}

func checkEntryPod(e *Entry) error {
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

func (k *entryChecker) checkStart(s *Core) error {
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

// checkStoredSettings lets zero stand for a default, as in the machine's settings.
func checkStoredSettings(s *Core) error {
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

func (k *entryChecker) checkPodSnapshot(uid string, s *PodState) error {
	if k.uids[uid] {
		return fmt.Errorf("the snapshot has pod %q twice", uid)
	}
	k.uids[uid] = true
	return k.checkPodCalls(s.Calls)
}

// checkPodCalls allows a pod one call to the backend, and one to the annotator.
func (k *entryChecker) checkPodCalls(calls []Call) error {
	taken := map[bool]bool{} // by whether the call is a write
	for _, call := range calls {
		isWrite := slices.Contains(writeOps, call.Op)
		isChange := call.Op.Attaches() != "" || call.Op.Detaches() != ""
		if !isWrite && !isChange && !slices.Contains(readOps, call.Op) {
			return wrongOp(call)
		}
		if err := k.checkInFlight(call.ID); err != nil {
			return err
		}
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

func wrongOp(call Call) error {
	return fmt.Errorf("call %d cannot have the op %q", call.ID, call.Op)
}

func notInFlight(id uint64) error { return fmt.Errorf("call %d cannot be in flight", id) }
