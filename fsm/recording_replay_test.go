package fsm

import (
	"errors"
	"strings"
	"testing"
	"time"
)

func TestAPanicInAReplayIsADifference(t *testing.T) {
	// No file that opens is known to cause one, so this entry lacks its pod.
	r := Recording{[]entry{{Do: inputStart, Core: &coreSnapshot{Time: time.Unix(1e9, 0)}}, {Do: inputUpdate}}}
	err := r.Replay(func(Moment) error { return nil })
	var problem *RecordingError
	if !errors.As(err, &problem) || problem.Index != 1 || !strings.Contains(err.Error(), "panic") {
		t.Errorf("got %v", err)
	}
}
