package tape

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"reflect"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm/internal/callerr"
	"github.com/podenroll/podenroll/fsm/internal/podstate"
	"github.com/podenroll/podenroll/fsm/internal/sched"
	"github.com/podenroll/podenroll/retry"
)

var start = time.Unix(1e9, 0).UTC()

const startLine = `{"at":"1s","do":"start","core":{"time":"2000-01-01T00:00:00Z","lastCall":2}}`

func parse(lines ...string) ([]Entry, int, error) {
	raw := make([]json.RawMessage, len(lines))
	for i, line := range lines {
		raw[i] = json.RawMessage(line)
	}
	return Parse(raw)
}

func marshal(t *testing.T, e Entry) string {
	t.Helper()
	line, err := json.Marshal(&e)
	if err != nil {
		t.Fatal(err)
	}
	return string(line)
}

func TestWhatDoesNotOpen(t *testing.T) {
	pod := func(state string) string { return `{"at":"1s","do":"pod","pod":{"uid":"a"},"state":` + state + `}` }
	settings := func(more string) string { return strings.Replace(startLine, `"lastCall":2`, more, 1) }
	for want, lines := range map[string][]string{
		"":                           {startLine, pod(`{"is":"Failed","step":"lastLook","flags":["sighted"],"calls":[{"call":1,"op":"netns"},{"call":2,"op":"annotate"}]}`)},
		"begins with":                {`{"do":"tick"}`},
		"runs backwards":             {startLine, `{"at":"999ms","do":"tick"}`},
		"unknown field":              {startLine, `{"at":"1s","do":"tick","colour":1}`},
		`unknown input "tock"`:       {startLine, `{"at":"1s","do":"tock"}`},
		"is not a duration":          {startLine, `{"at":"soon","do":"tick"}`},
		`needs "pod"`:                {startLine, `{"at":"1s","do":"update"}`},
		`needs "uid"`:                {startLine, `{"at":"1s","do":"enroll","pod":{}}`},
		"empty address":              {startLine, `{"at":"1s","do":"update","pod":{"uid":"a","ips":[""]}}`},
		"right after a start":        {startLine, `{"at":"1s","do":"tick"}`, pod(`{}`)},
		"twice":                      {startLine, pod(`{}`), pod(`{}`)},
		`unknown state "Lost"`:       {startLine, pod(`{"is":"Lost"}`)},
		`unknown flag "odd"`:         {startLine, pod(`{"flags":["odd"]}`)},
		`unknown time "noon"`:        {startLine, pod(`{"times":{"noon":"1s"}}`)},
		`cannot have the op "list"`:  {startLine, pod(`{"calls":[{"call":1,"op":"list"}]}`)},
		"call 3 cannot be in flight": {startLine, pod(`{"calls":[{"call":3,"op":"netns"}]}`)},
		"call 2 cannot be in flight": {startLine, pod(`{"calls":[{"call":1,"op":"netns"},{"call":2,"op":"inspect"}]}`)},
		`cannot have the op "netns"`: {settings(`"listCall":{"call":1,"op":"netns"}`)},
		`"initial" must be`:          {settings(`"factor":1,"period":"1s"`)},
		`"factor" must be`:           {settings(`"initial":"1s","factor":0.5,"period":"1s"`)},
		`"period" must be`:           {settings(`"initial":"1s","factor":1`)},
		`"jitter" must be`:           {settings(`"initial":"1s","factor":1,"period":"1s","jitter":1`)},
		`"workers" must be`:          {settings(`"workers":-1`)},
		`a start needs "core"`:       {`{"do":"start"}`},
	} {
		_, index, err := parse(lines...)
		if (err == nil) != (want == "") || err != nil && (!strings.Contains(err.Error(), want) || index != len(lines)-1) {
			t.Errorf("got %v at entry %d, want %q", err, index, want)
		}
	}
}

// fullPod has every flag and time set, and names "secret" wherever a name can be.
func fullPod() (*Pod, *Tracked) {
	at := podstate.Location{IPs: []netip.Addr{netip.MustParseAddr("10.7.7.7")}, Path: "/secret"}
	failure := callerr.Classify(retry.Classify, backend.OpResolve, fmt.Errorf("secret: %w", backend.ErrConflict))
	pod := &Pod{UID: "secret", MirrorUID: "secret", Namespace: "secret", Name: "secret", IPs: at.IPs, NetnsPath: at.Path, Plan: "secret", Terminating: true, Annotated: true, Version: 7}
	tracked := &Tracked{Snapshot: podstate.Snapshot{
		Terminating: true, Shown: at, LastAdded: at, MirrorUID: "secret", Version: 7, Annotated: true,
		Leads: []podstate.Lead{{
			Location: at, Reported: true, Added: true, Waiting: true, Announced: true, Yielded: true,
			Sandbox: backend.Sandbox{Cookie: 3}, Misses: 2, Sight: podstate.OldPrograms, Progress: podstate.Deferred,
		}},
		Cookie: 3, Report: backend.Report{Running: true, Parts: [3]backend.Finding{{Owned: true}, {Condition: backend.Outdated}}, Others: []backend.Sandbox{{Cookie: 4}}},
		Step: podstate.Step{Kind: podstate.Setup, Stage: podstate.Recall}, Lane: sched.Inherited, Failures: 5, Miss: failure, Failure: failure,
		Plan: "secret", EarlierPlans: []string{"secret"}, FailingParts: []string{"ipset"}, LostParts: []podstate.LostPart{{Name: "proxy", Redone: []uint64{3}}},
		Changed: []string{"control", "xdp", "tc", "rules"}, FailedChanges: []*callerr.Failure{failure},
	}}
	tracked.Report.Named = []backend.PartReport{{
		PartSpec: backend.PartSpec{Name: "proxy", After: []string{"rules"}, Every: time.Minute}, Finding: backend.Finding{Owned: true}, Surplus: true, Step: true,
	}}
	for _, flag := range tracked.flags() {
		*flag.field = flag.name != "sighted"
	}
	for _, at := range tracked.times() {
		*at.field = start.Add(time.Duration(len(at.name)) * time.Microsecond)
	}
	return pod, tracked
}

func stateOf(pod *Pod, tracked *Tracked) *PodState {
	var s PodState
	s.Store(pod.UID, tracked, start)
	return &s
}

func TestAPodSurvivesAFile(t *testing.T) {
	pod, want := fullPod()
	entries, _, err := parse(startLine, marshal(t, Entry{At: Offset(time.Second), Do: OnePod, Pod: pod, State: stateOf(pod, want)}))
	if err != nil {
		t.Fatal(err)
	}
	got := entries[1].State.Load(entries[1].Pod, start)
	for _, f := range []*callerr.Failure{got.Miss, got.Failure, got.FailedChanges[0]} {
		if f.Op != backend.OpResolve || !f.NotFound() || f.PodGone() || f.Err.Error() != want.Failure.Err.Error() {
			t.Errorf("the failure is %+v", f)
		}
	}
	got.Miss, got.Failure, got.FailedChanges = want.Miss, want.Failure, want.FailedChanges
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
	// The entry's Pod has the goal.
	fields := reflect.ValueOf(want.Snapshot)
	for i := range fields.NumField() {
		if name := fields.Type().Field(i).Name; fields.Field(i).IsZero() && name != "Goal" {
			t.Errorf("%s has no stored form", name)
		}
	}
}

func TestAnonymizeLeavesNoNameAndTheOriginalAlone(t *testing.T) {
	pod, tracked := fullPod()
	problem := StoreError(fmt.Errorf("secret: %w", syscall.EBUSY))
	original := Entry{
		Pod: pod, State: stateOf(pod, tracked), UID: "secret", UIDs: []string{"secret", "other secret"}, Error: problem,
		Then: []Transition{{UID: "secret", Error: problem}}, Facts: []Facts{{UID: "secret"}},
		Why: `the label "secret"`, Found: []Found{{Interface: "secret", Program: "secret", Bypassed: "secret"}},
	}
	before := marshal(t, original)
	anonymous := Anonymize([]Entry{original})[0]
	if line := marshal(t, anonymous); strings.Contains(line, "secret") || strings.Contains(line, "10.7.7.7") || marshal(t, original) != before {
		t.Errorf("got %s", line)
	}
	if anonymous.UIDs[0] != anonymous.Pod.UID || anonymous.UIDs[1] == anonymous.Pod.UID || !strings.Contains(anonymous.Error.Text, syscall.EBUSY.Error()) {
		t.Errorf("identities or the system error are lost: %s", marshal(t, anonymous))
	}
}

func TestAnErrorKeepsItsClassAndIsCutShort(t *testing.T) {
	long := retry.Mark(errors.New("x"+strings.Repeat("é", maxErrorText)), retry.Permanent, time.Minute)
	stored := StoreFailure(callerr.Classify(retry.Classify, "", long))
	class, after := retry.Classify(stored.Load())
	if class != retry.Permanent || after != time.Minute || !strings.HasSuffix(stored.Text, "é…") || len(stored.Text) > maxErrorText+len("…") {
		t.Errorf("%v, %v, %d bytes", class, after, len(stored.Text))
	}
}

func TestALongErrorCountsForSeveralInputs(t *testing.T) {
	text := &Error{Text: strings.Repeat("e", usualErrorText)}
	if one, two := (&Entry{Error: text}).weight(), (&Entry{Error: text, Then: []Transition{{Error: text}}}).weight(); one != 1 || two != 2 {
		t.Errorf("the weights are %d and %d", one, two)
	}
}
