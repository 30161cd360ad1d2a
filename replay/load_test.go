package replay_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/podenroll/podenroll/replay"
	"github.com/podenroll/podenroll/replay/replaytest"
)

// These have too many pods to be played on the real kernel too.
func TestPromisesHoldUnderLoad(t *testing.T) {
	replaytest.Run(t, "testdata/load", replay.Options{})
}

func TestLateChecksAreCounted(t *testing.T) {
	s := parse(t, `{workers: 1, steps: [create: {pod: a/b, count: 200}, slow: 50ms, advance: 1m, expect: {lateChecks: 0}]}`)
	if f := play(t, s, replay.Options{}).Failure; f == nil || !strings.Contains(f.Diff, "lateChecks") {
		t.Errorf("400 calls of 50 ms fit in no interval of 10 s, and the failure is %v", f)
	}
}

func TestAnInterfacePastTheLimitIsRefused(t *testing.T) {
	for times, refused := range map[string]bool{"255": false, "256": true} {
		s := parse(t, "steps:\n  - create: a/b\n  - repeat: {times: "+times+", steps: [interface: a/b]}\n")
		_, err := replay.Play(t.Context(), s, replay.Options{})
		var problem *replay.InputError
		errors.As(err, &problem)
		if (problem != nil) != refused || refused && (problem.Line != 3 || !strings.Contains(problem.Cause, "limit of 256")) {
			t.Errorf("%s more interfaces: %v", times, err)
		}
	}
}
