package fsm

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/podenroll/podenroll/fsm/internal/tape"
)

func TestAPanicInAReplayIsADifference(t *testing.T) {
	// No file that opens is known to cause one, so this entry lacks its pod.
	r := Recording{[]tape.Entry{{Do: tape.Start, Core: &tape.Core{Time: time.Unix(1e9, 0)}}, {Do: tape.Update}}}
	err := r.Replay(func(Moment) error { return nil })
	var problem *RecordingError
	if !errors.As(err, &problem) || problem.Index != 1 || !strings.Contains(err.Error(), "panic") {
		t.Errorf("got %v", err)
	}
}
