package proptest

import (
	"bytes"
	"context"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/internal/bubble"
	"github.com/podenroll/podenroll/replay"
)

var anyHistory = rapid.OneOf(Histories(fsm.Settings{}), PlanHistories(fsm.Settings{}))

func mustPlay(t rapid.TB, s *replay.Scenario, options replay.Options) replay.Report {
	t.Helper()
	report, err := replay.Play(context.Background(), s, options)
	if err != nil {
		t.Fatal(err)
	}
	if report.Failure != nil {
		t.Fatal(report.Failure)
	}
	return report
}

func TestHistoriesCoverEveryEdgeOpAndStep(t *testing.T) {
	missing := map[string]bool{}
	for _, e := range fsm.Edges() {
		missing[e.From.String()+" → "+e.To.String()] = true
	}
	for _, op := range fsm.Ops() {
		missing["a failure of "+string(op)] = true
	}
	for _, verb := range replay.Verbs() {
		missing["the step "+verb] = verb != "expect" && verb != "mark"
	}
	for seed := range 1000 {
		mustPlay(t, anyHistory.Example(seed), replay.Options{OnEvent: func(e replay.Event) {
			switch {
			case e.Kind == replay.EventTransition:
				delete(missing, e.From.String()+" → "+e.To.String())
			case e.Kind == replay.EventCall && e.Err != nil:
				delete(missing, "a failure of "+string(e.Op))
			case e.Kind == replay.EventStep:
				delete(missing, "the step "+e.Step.Verb)
			}
		}})
	}
	for what, missed := range missing {
		if missed {
			t.Errorf("no history has %s", what)
		}
	}
}

// rewrite writes a scenario as a file, and reads it back.
func rewrite(t rapid.TB, s *replay.Scenario) *replay.Scenario {
	t.Helper()
	data, err := s.Marshal()
	if err != nil {
		t.Fatal(err)
	}
	read, err := replay.Parse("file.yaml", data)
	if err != nil {
		t.Fatalf("%v in:\n%s", err, data)
	}
	if again, err := read.Marshal(); err != nil || !bytes.Equal(again, data) {
		t.Fatalf("error %v; written again, it differs:\n%s", err, cmp.Diff(string(data), string(again)))
	}
	return read
}

func TestAHistoryPlaysAlikeFromItsFile(t *testing.T) {
	runs(t, 200)
	transcript := func(t *rapid.T, s *replay.Scenario) (lines []string) {
		mustPlay(t, s, replay.Options{OnEvent: func(e replay.Event) { lines = append(lines, e.At.String()+e.UID+e.String()) }})
		return lines
	}
	rapid.Check(t, func(t *rapid.T) {
		s := anyHistory.Draw(t, "history")
		if want, got := transcript(t, s), transcript(t, rewrite(t, s)); !slices.Equal(want, got) {
			t.Fatal(cmp.Diff(want, got))
		}
	})
}

type move struct {
	UID      string
	From, To fsm.State
}

// moves returns an observer that collects the transitions of the last daemon.
func moves(all *[]move) func(replay.Event) {
	return func(e replay.Event) {
		switch {
		case e.Kind == replay.EventStart:
			*all = nil
		case e.Kind == replay.EventTransition && e.Reason != "as the recording begins":
			*all = append(*all, move{e.UID, e.From, e.To})
		}
	}
}

// checkRecording replays a recording from its file, plain and anonymised. It must
// give the last of the transitions that were observed; all, unless it has wrapped.
func checkRecording(t rapid.TB, recording fsm.Recording, observed []move, whole bool) {
	t.Helper()
	var replayed, anonymous []move
	mustPlay(t, rewrite(t, replay.FromRecording("plain", recording)), replay.Options{OnEvent: moves(&replayed)})
	if !whole {
		observed = observed[max(len(observed)-len(replayed), 0):]
	}
	if !slices.Equal(observed, replayed) {
		t.Fatalf("the replay differs (-observed +replayed):\n%s", cmp.Diff(observed, replayed))
	}
	mustPlay(t, replay.FromRecording("anonymous", recording.Anonymized()), replay.Options{OnEvent: moves(&anonymous)})
	if !slices.EqualFunc(replayed, anonymous, func(a, b move) bool { return a.From == b.From && a.To == b.To }) {
		t.Fatalf("the anonymised replay differs:\n%s", cmp.Diff(replayed, anonymous))
	}
}

const roomForAll = 1 << 20

var recorderSizes = rapid.OneOf(rapid.IntRange(1, 200), rapid.Just(roomForAll))

func TestARecordingOfTheShellReplays(t *testing.T) {
	needShell(t)
	runs(t, 60)
	rapid.Check(t, func(t *rapid.T) {
		s := anyHistory.Draw(t, "history")
		// Without the calm at its end, the recorder holds the storm.
		s.Steps = s.Steps[:len(s.Steps)-1]
		size := recorderSizes.Draw(t, "size")
		var observed []move
		var report replay.Report
		rapid.SyncTest(t, func(t *rapid.T) {
			report = mustPlay(t, s, replay.Options{Quiesce: bubble.Wait, Record: size, OnEvent: moves(&observed)})
		})
		checkRecording(t, report.Recording, observed, size == roomForAll)
	})
}

func TestARecordingReplaysFromAnySnapshot(t *testing.T) {
	runs(t, 500)
	rapid.Check(t, func(t *rapid.T) {
		s := anyHistory.Draw(t, "history")
		s.Steps = s.Steps[:len(s.Steps)-1]
		report := mustPlay(t, s, replay.Options{Record: rapid.IntRange(1, 200).Draw(t, "size")})
		mustPlay(t, replay.FromRecording("wrapped", report.Recording), replay.Options{})
	})
}
