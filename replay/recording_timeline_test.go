package replay_test

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/proptest"
	"github.com/podenroll/podenroll/replay"
)

// story has a line for each transition, and for each change of a pod's facts.
type story []string

func (s *story) addTransition(uid string, e replay.Event) {
	matches := slices.DeleteFunc([]error{backend.ErrNoSandbox, backend.ErrConflict, fsm.ErrPodGone, context.DeadlineExceeded},
		func(sentinel error) bool { return !errors.Is(e.Err, sentinel) })
	*s = append(*s, fmt.Sprintln(uid, e.From, e.To, e.Reason, e.NextRetry, e.Op, e.Err, matches))
}

func (s *story) addFacts(uid string, enforced, annotated bool) {
	*s = append(*s, fmt.Sprintln(uid, enforced, annotated))
}

// storyOfEvents reads a recording's story from what it has stored.
func storyOfEvents(ctx context.Context, t rapid.TB, recording fsm.Recording) story {
	var s story
	_, err := replay.Play(ctx, replay.FromRecording("", recording), replay.Options{OnEvent: func(e replay.Event) {
		switch {
		case e.Kind == replay.EventFacts:
			s.addFacts(e.UID, e.Enforced, e.Annotated)
		case e.Kind == replay.EventTransition && e.Reason != "as the recording begins":
			s.addTransition(e.UID, e)
		}
	}})
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// storyOfCore has today's core live through a recording, and asks it.
func storyOfCore(t rapid.TB, recording fsm.Recording) story {
	var s story
	var first time.Time
	told := map[string][2]bool{}
	tellFacts := func(core *fsm.Core, uid string) {
		status, _ := core.Status(uid)
		if facts := [2]bool{status.Enforced, status.Pod.Annotated}; facts != told[uid] {
			told[uid] = facts
			s.addFacts(uid, facts[0], facts[1])
		}
	}
	err := recording.Replay(func(m fsm.Moment) error {
		if first.IsZero() {
			first = m.Time
		}
		for _, move := range m.Transitions {
			e := replay.Event{From: move.From, To: move.To, Reason: move.Reason, Op: move.Op, Err: move.Err}
			if !move.NextRetry.IsZero() {
				e.NextRetry = move.NextRetry.Sub(first)
			}
			s.addTransition(move.Pod.UID, e)
			tellFacts(m.Core, move.Pod.UID)
		}
		tellFacts(m.Core, m.UID)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestARecordingStoresAllThatTheCoreWouldTell(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := proptest.Histories(fsm.Settings{}).Draw(t, "history")
		s.Steps = s.Steps[:max(len(s.Steps)-1, 1)] // without the calm at its end
		size := rapid.SampledFrom([]int{10, 50, 200, 5000}).Draw(t, "size")
		report, err := replay.Play(t.Context(), s, replay.Options{Record: size})
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(storyOfCore(t, report.Recording), storyOfEvents(t.Context(), t, report.Recording)); diff != "" {
			t.Fatalf("(-core +stored):\n%s", diff)
		}
	})
}

// A pod times out, and is then enforced and annotated.
const timesOutOnce = `steps: [hold: {op: netns}, create: shop/web, advance: 10s, release, advance: 1s]`

// The edits stand for a release with other words and other rules.
func TestWhatIsStoredForTheTimelineIsShownAndNotCompared(t *testing.T) {
	file := marshal(t, replay.FromRecording("", mustPass(t, parse(t, timesOutOnce), replay.Options{Record: 1000}).Recording))
	for _, c := range []struct{ pattern, edited, want string }{
		{`"reason":"wanted"`, `"reason":"a whim"`, "(a whim)"},
		{`"wait":"[^"]+"`, `"wait":"7h"`, "next attempt in 7h"},
		{`"op":"netns","error":{"text":"no answer`, `"op":"tc.attach","error":{"text":"no word`, "tc.attach no word"},
		{`"enforced":true,`, ``, "enforced: false, annotated: true"},
	} {
		var shown strings.Builder
		edited := regexp.MustCompile(c.pattern).ReplaceAllString(file, c.edited)
		mustPass(t, parse(t, edited), replay.Options{OnEvent: func(e replay.Event) { fmt.Fprintln(&shown, e, e.Op, e.Err) }})
		if !strings.Contains(shown.String(), c.want) {
			t.Errorf("with %s, the events lack %q:\n%s", c.edited, c.want, &shown)
		}
	}
}

func TestAnonymizingCoversWhatIsStoredForTheTimeline(t *testing.T) {
	recording := mustPass(t, parse(t, timesOutOnce), replay.Options{Record: 1000}).Recording
	anonymous := strings.Join(storyOfEvents(t.Context(), t, recording.Anonymized()), "")
	plain := strings.Join(storyOfEvents(t.Context(), t, recording), "")
	for _, secret := range []string{"00000000-", "within 10s"} {
		if !strings.Contains(plain, secret) || strings.Contains(anonymous, secret) {
			t.Errorf("%q must be in the plain recording alone:\n%s", secret, anonymous)
		}
	}
	for _, kept := range []string{"netns no answer within …: context deadline exceeded (error 1)", "uid-1 true true"} {
		if !strings.Contains(anonymous, kept) {
			t.Errorf("%q is lost:\n%s", kept, anonymous)
		}
	}
}
