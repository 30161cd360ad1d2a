package replay_test

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/fake"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/replay"
	"github.com/podenroll/podenroll/replay/replaytest"
)

// The files in testdata/version1 stand for what users have stored. Never write
// them anew: if one stops opening, the format has broken its promise.
func TestStoredFilesOfVersion1StillPlay(t *testing.T) {
	replaytest.Run(t, "testdata/version1", replay.Options{})
}

func record(t *testing.T, size int) fsm.Recording {
	t.Helper()
	s, err := replay.Load("testdata/version1/steps.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return mustPass(t, s, replay.Options{Record: size}).Recording
}

func TestTheRecorderIsBounded(t *testing.T) {
	s := parse(t, `steps: [fail: {op: tc.attach, error: EIO}, create: {pod: a/b, count: 3}, advance: 1h]`)
	recording := mustPass(t, s, replay.Options{Record: 100}).Recording
	if n := recording.Len() - 4; n < 50 || n > 100 { // less the snapshot
		t.Errorf("%d inputs, want 50 to 100", n)
	}
	failures := 0
	mustPass(t, parse(t, marshal(t, replay.FromRecording("", recording))), replay.Options{OnEvent: func(e replay.Event) {
		if e.From == fsm.Attaching && e.To == fsm.Failed && e.Pod == "a/b-1" && strings.Contains(e.Err.Error(), "EIO") {
			failures++
		}
	}})
	if failures == 0 {
		t.Error("the replay shows no failure")
	}
}

func TestAnAnonymizedRecordingNamesNobody(t *testing.T) {
	for _, size := range []int{30, 10_000} {
		recording := record(t, size)
		plain, anonymous := marshal(t, replay.FromRecording("", recording)), marshal(t, replay.FromRecording("", recording.Anonymized()))
		for _, secret := range []string{"shop", "cache", "00000000-", "10.0.0.", "fd00", "/run/netns"} {
			if !strings.Contains(plain, secret) || strings.Contains(anonymous, secret) {
				t.Errorf("size %d: %q must be in the plain recording alone", size, secret)
			}
		}
		if size > 30 && (strings.Contains(anonymous, "(EBUSY)") || !strings.Contains(anonymous, "busy")) {
			t.Error("an error must lose its text and keep its errno")
		}
		if plain != marshal(t, replay.FromRecording("", recording)) {
			t.Error("Anonymized changed the original")
		}
		mustPass(t, parse(t, anonymous), replay.Options{})
	}
}

func TestAnyTextSurvivesARecording(t *testing.T) {
	name := "n/\"\\e[2J\\u0085\\u2028\\x7f: #{<é😀>}"
	s := parse(t, `steps: [create: "`+strings.ReplaceAll(name, `"`, `\"`)+`"]`)
	file := marshal(t, replay.FromRecording("a: b\n", mustPass(t, s, replay.Options{Record: 100}).Recording))
	got := ""
	mustPass(t, parse(t, file), replay.Options{OnEvent: func(e replay.Event) { got = max(got, e.Pod) }})
	if got != s.Steps[0].Pod {
		t.Errorf("%q became %q", s.Steps[0].Pod, got)
	}
}

func TestARecordingThatGoesAnotherWayNamesTheLine(t *testing.T) {
	data, err := os.ReadFile("testdata/version1/recording.yaml")
	if err != nil {
		t.Fatal(err)
	}
	for old, c := range map[string]struct{ edited, want string }{
		`"to":"Attached"`:             {`"to":"Failed"`, "the transitions differ"},
		`"call":4,"op":"control.set"`: {`"call":4,"op":"tc.attach"`, "the calls differ"},
	} {
		before, _, found := strings.Cut(string(data), old)
		f := play(t, parse(t, strings.Replace(string(data), old, c.edited, 1)), replay.Options{}).Failure
		if !found || f == nil || f.Line != 1+strings.Count(before, "\n") || !strings.Contains(f.Message, c.want) {
			t.Errorf("with %s: %v", c.edited, f)
		}
	}
}

func TestLongErrorsDoNotSwellARecording(t *testing.T) {
	s := parse(t, `steps: [create: a/b, advance: 10h]`)
	size := func(errorLength int) int {
		world := fake.NewKernel()
		world.Fail(fake.Fault{Op: backend.OpResolve, Err: errors.New(strings.Repeat("e", errorLength))})
		report := mustPass(t, s, replay.Options{Record: 1000, World: func() (backend.World, error) { return world, nil }})
		if n := report.Recording.Len(); n > 1002 {
			t.Errorf("%d entries", n)
		}
		return len(marshal(t, replay.FromRecording("", report.Recording)))
	}
	for _, length := range []int{600, 1000, 1 << 20} {
		if got := size(length); got > 1000*335 { // which lets 50,000 inputs fit in a file
			t.Errorf("with errors of %d bytes, 1,000 inputs take %d", length, got)
		}
	}
}
