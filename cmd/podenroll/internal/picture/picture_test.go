package picture

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/replay"
)

func parse(t *testing.T, steps ...string) *replay.Scenario {
	t.Helper()
	s, err := replay.Parse("test.yaml", []byte("steps:\n  - "+strings.Join(steps, "\n  - ")))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func play(t *testing.T, s *replay.Scenario) (*Picture, replay.Report) {
	t.Helper()
	p := New(s)
	report, err := replay.Play(t.Context(), s, replay.Options{OnEvent: p.Add, Record: 100_000})
	if err != nil {
		t.Fatal(err)
	}
	return p, report
}

func draw(t *testing.T, steps ...string) *drawing {
	t.Helper()
	p, report := play(t, parse(t, steps...))
	if report.Failure != nil {
		t.Fatal(report.Failure)
	}
	return p.draw(report)
}

// story tells a lane's states, each with its time and its number of retries.
func story(l *drawnLane) string {
	var words []string
	for _, s := range l.States {
		word := fmt.Sprintf("%s@%v", s.State, s.T)
		if len(s.Retries) > 0 {
			word += fmt.Sprintf("+%d", len(s.Retries))
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

func TestLaneTellsStatesFactsAndMarks(t *testing.T) {
	d := draw(t, "create: shop/web", "advance: 1s", "reboot", "advance: 1s",
		"fail: {op: xdp.attach, error: Unavailable, times: 3}", "start", "advance: 1s", "crash")
	l := &d.Lanes[0]
	want := "Pending@0 Attaching@0 Attached@0 Annotated@0 No daemon@1 Unmanaged@2 Pending@2 Attaching@2 Failed@2+2 " +
		"Pending@2.7 Attaching@2.7 Attached@2.7 Annotated@2.7 No daemon@3"
	if got := story(l); l.Name != "shop/web" || got != want {
		t.Errorf("%s:\n got %s\nwant %s", l.Name, got, want)
	}
	var got []string
	for _, f := range l.Facts {
		got = append(got, fmt.Sprint(f.T, f.Enforced, f.Annotated))
	}
	for _, m := range slices.Concat(l.Faults, d.Marks) {
		got = append(got, fmt.Sprintf("%v %s %s", m.T, m.Kind, d.Texts[m.Text]))
	}
	if diff := cmp.Diff([]string{
		"0 true false", "0 true true", "1 false true", "2 false false", "2.7 true false", "2.7 true true",
		"2  xdp.attach failed: service unavailable",
		"0 start a daemon starts with program v1", "0 step create: shop/web", "1 reboot the node reboots",
		"2 step fail: {op: xdp.attach, error: Unavailable, times: 3}", "2 start a daemon starts with program v1", "3 crash the daemon dies",
	}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// Most states last no time at all, and so do some mismatches.
func TestEverythingHasWidthInEveryScenario(t *testing.T) {
	files, err := replay.Find("../../../../scenarios")
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range files {
		s, err := replay.Load(file)
		if err != nil {
			t.Fatal(err)
		}
		p, report := play(t, s)
		checkWidths(t, file, p.draw(report))
		p, report = play(t, replay.FromRecording("", report.Recording))
		checkWidths(t, "the recording of "+file, p.draw(report))
	}
}

func checkWidths(t *testing.T, name string, d *drawing) {
	t.Helper()
	for _, l := range d.Lanes {
		var states, facts []point
		for _, s := range l.States {
			states = append(states, s.point)
		}
		for _, f := range l.Facts {
			facts = append(facts, f.point)
		}
		for _, track := range [][]point{states, facts} {
			track = append(track, point{d.Instants[len(d.Instants)-1].T, d.Width})
			for i, next := range track[1:] {
				if next.X-track[i].X < 0.99 || next.T < track[i].T {
					t.Errorf("%s: %s: %+v is followed by %+v", name, l.Name, track[i], next)
				}
			}
		}
	}
}

func TestARecordedRestartIsNoMismatchUnlessThePodFails(t *testing.T) {
	_, report := play(t, parse(t, "create: a/fine", "create: a/broken", "crash",
		"tamper: {pod: a/broken, remove: tc}", "fail: {op: tc.attach, error: ENOMEM}", "start"))
	p, report := play(t, replay.FromRecording("", report.Recording))
	mismatches := map[string]int{}
	for _, l := range p.draw(report).Lanes {
		for _, f := range l.Facts {
			if f.Annotated && !f.Enforced && !f.Unseen {
				mismatches[l.Name]++
			}
		}
	}
	if diff := cmp.Diff(map[string]int{"a/broken": 1}, mismatches); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestRetriesFoldUnlessTheyShowSomethingNew(t *testing.T) {
	const failing = "Pending@0 Attaching@0 Failed@0"
	for name, c := range map[string]struct {
		steps  []string
		story  string
		faults int
	}{
		"an hour of one error": {
			[]string{"fail: {op: tc.attach, error: ENOMEM}", "create: a/b", "advance: 1h"}, failing + "+365", 1,
		},
		"another error": {
			[]string{"fail: {op: tc.attach, error: ENOMEM, times: 2}", "fail: {op: tc.attach, error: EBUSY}", "create: a/b", "advance: 1s"},
			failing + "+1 Pending@0.3 Attaching@0.3 Failed@0.3+1", 2,
		},
		"a withdrawal that fails too": {
			[]string{"fail: {op: tc.attach, error: ENOMEM}", "fail: {op: unannotate, error: Unavailable}", "create: {pod: a/b, annotated: true}", "advance: 1h"},
			failing + "+365", 2,
		},
		"a call that hangs": {
			[]string{"hold: {op: tc.attach}", "create: a/b", "advance: 20150ms"},
			"Pending@0 Attaching@0 Failed@10 Pending@10.1 Attaching@10.1 Failed@20.1", 2,
		},
	} {
		l := &draw(t, c.steps...).Lanes[0]
		if got := story(l); got != c.story || len(l.Faults) != c.faults {
			t.Errorf("%s:\n got %.200s, %d faults\nwant %s, %d faults", name, got, len(l.Faults), c.story, c.faults)
		}
	}
}

func TestAFullNodeFailingForAnHourStaysSmall(t *testing.T) {
	s := parse(t, "fail: {op: tc.attach, error: ENOMEM}", "create: {pod: shop/web, count: 250}", "advance: 1h", "heal", "advance: 1m")
	s.Settings.Retry.Jitter = 0.1
	p := New(s)
	report, err := replay.Play(t.Context(), s, replay.Options{OnEvent: p.Add})
	if err != nil {
		t.Fatal(err)
	}
	d := p.draw(report)
	if hour := (d.Instants[1].X - d.Instants[0].To) / d.Width; len(d.Lanes) != 250 || d.Instants[1].T != 3600 || hour < 0.2 {
		t.Errorf("%d lanes, and the wait until %vs has %.2f of the axis", len(d.Lanes), d.Instants[1].T, hour)
	}
	if page, err := p.HTML(report); err != nil || len(page) > 3<<19 {
		t.Errorf("the page takes %d bytes: %v", len(page), err)
	}
}

func TestAnEndlessPlayIsCutAndSaysSo(t *testing.T) {
	p := New(parse(t, "create: a/b"))
	for i := range 2 * maxItems {
		p.Add(replay.Event{At: time.Duration(i / 100), Kind: replay.EventFacts, UID: "u", Enforced: i%2 == 0})
	}
	page, err := p.HTML(replay.Report{Elapsed: time.Hour})
	if kept := len(p.lanes[0].changes); err != nil || kept != maxItems || !strings.Contains(string(page), "Only its beginning is shown") {
		t.Errorf("kept %d events; error %v", kept, err)
	}
}

const hostile = `</script></title><img src=x onerror="document.title='owned'"><!--` + "\x1b[2J\u202e"

// hostilePage has hostile text wherever a user can put some.
func hostilePage(t *testing.T) []byte {
	t.Helper()
	p := New(&replay.Scenario{File: hostile[strings.LastIndex(hostile, "/")+1:], Name: hostile})
	p.Add(replay.Event{Kind: replay.EventStart, Reason: hostile})
	p.Add(replay.Event{Kind: replay.EventCall, Pod: hostile, UID: hostile, Op: hostile, Err: errors.New(hostile)})
	p.Add(replay.Event{Kind: replay.EventTransition, Pod: hostile, UID: hostile, To: fsm.Failed, Op: hostile, Err: errors.New(hostile)})
	page, err := p.HTML(replay.Report{Elapsed: time.Hour, Failure: &replay.Failure{Pod: hostile, Message: hostile, Diff: hostile}})
	if err != nil {
		t.Fatal(err)
	}
	return page
}

func TestPageKeepsTextTextAndLoadsNothing(t *testing.T) {
	page := string(hostilePage(t))
	for text, want := range map[string]int{
		"<img": 0, "<!--": 0, "\x1b": 0, "\u202e": 0, "</script": 2, "</title": 1,
		"://": 0, "<link": 0, "url(": 0, "@import": 0, "innerHTML": 0, "default-src 'none'": 1,
	} {
		if got := strings.Count(page, text); got != want {
			t.Errorf("the page has %q %d times, want %d", text, got, want)
		}
	}
}

func TestAnObserversLaneTellsWhatItWouldDo(t *testing.T) {
	s := parse(t, "create: shop/web", "restart: {mode: observe}", "tamper: {pod: shop/web, remove: tc}", "advance: 10s")
	_, report := play(t, s)
	for _, scenario := range []*replay.Scenario{s, replay.FromRecording("", report.Recording)} {
		p, report := play(t, scenario)
		d := p.draw(report)
		states := d.Lanes[0].States
		if last := states[len(states)-1]; last.T != 10 || last.State != "Unmanaged" || d.Texts[last.Text] != "would call tc.attach" {
			t.Errorf("the lane is %s, and ends with %q", story(&d.Lanes[0]), d.Texts[last.Text])
		}
	}
}
