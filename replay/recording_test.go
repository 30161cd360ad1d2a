package replay_test

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/fake"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/replay"
)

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
	file := marshal(t, replay.FromRecording("", record(t, 10_000)))
	whole := mustPass(t, parse(t, file), replay.Options{})
	for old, c := range map[string]struct{ edited, want string }{
		`"to":"Attached"`:       {`"to":"Failed"`, "the transitions differ"},
		`"op":"control.set"`:    {`"op":"tc.attach"`, "the calls differ"},
		`"do":"result","call":`: {`"do":"result","call":9999`, "not in flight"},
	} {
		before, after, found := strings.Cut(file, old)
		report := play(t, parse(t, before+c.edited+after), replay.Options{})
		f := report.Failure
		if !found || f == nil || f.Line != 1+strings.Count(before, "\n") || !strings.Contains(f.Message, c.want) {
			t.Fatalf("with %s: %v", c.edited, f)
		}
		if report.Steps != whole.Steps || report.Elapsed != whole.Elapsed || f.At >= whole.Elapsed {
			t.Errorf("with %s: %d of %d entries were read, and the difference is at %v of %v", c.edited, report.Steps, whole.Steps, f.At, whole.Elapsed)
		}
	}
}

func TestABadSnapshotIsBadInput(t *testing.T) {
	const pod = `{at: 0s, do: pod, pod: {uid: u}, state: {is: Pending, %s}}`
	for _, c := range []struct{ core, entry, want string }{
		{"verify: -1s", "", `"verify" must be at least 0`},
		{"initial: 1s, period: 1s, factor: 0.5", "", `"factor" must be at least 1`},
		{"initial: 1s, period: 1s, factor: 1, jitter: 1", "", `"jitter" must be`},
		{"listCall: {call: 1, op: inspect}", "", `call 1 cannot have the op "inspect"`},
		{"", "{at: 0s, do: update, pod: {name: web}}", `a pod needs "uid"`},
		{"", `{at: 0s, do: update, pod: {uid: u, ips: [""]}}`, "an empty address"},
		{"", fmt.Sprintf(pod+"\n  - "+pod, "", ""), `has pod "u" twice`},
		{"", fmt.Sprintf(pod, "flags: [shiny]"), `unknown flag "shiny"`},
		{"", fmt.Sprintf(pod, "times: {noon: 1s}"), `unknown time "noon"`},
		{"", fmt.Sprintf(pod, "calls: [{call: 1, op: list}]"), `call 1 cannot have the op "list"`},
		{"", fmt.Sprintf(pod, "calls: [{call: 3, op: netns}]"), "call 3 cannot be in flight"},
		{"", fmt.Sprintf(pod, "calls: [{call: 1, op: netns}, {call: 1, op: annotate}]"), "call 1 cannot be in flight"},
		{"", fmt.Sprintf(pod, "calls: [{call: 1, op: netns}, {call: 2, op: inspect}]"), "call 2 cannot be in flight"},
	} {
		file := `recording:
  - {at: 0s, do: start, core: {time: "2000-01-01T00:00:00Z", lastCall: 2, ` + c.core + `}}
  - ` + cmp.Or(c.entry, "{at: 0s, do: tick}")
		if _, err := replay.Parse("bad.yaml", []byte(file)); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("got %v, want %s", err, c.want)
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

// Each attempt of such a pod fails without a call, so the error is in the
// transition and not in the entry.
func TestStuckCallsDoNotSwellARecording(t *testing.T) {
	s := parse(t, `{retry: {jitter: 0.1}, steps: [hold: {op: netns, stubborn: true}, create: {pod: a/b, count: 5}, advance: 1h]}`)
	recording := mustPass(t, s, replay.Options{Record: 1000}).Recording
	file := marshal(t, replay.FromRecording("", recording))
	if each := len(file) / recording.Len(); each > 335 || !strings.Contains(file, "no answer within") {
		t.Errorf("an entry takes %d bytes:\n%.2000s", each, file)
	}
}
