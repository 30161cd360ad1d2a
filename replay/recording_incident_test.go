package replay_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/podenroll/podenroll/replay"
)

// recordingOf plays steps, and returns their recording as a file.
func recordingOf(t *testing.T, size int, steps string) string {
	t.Helper()
	return marshal(t, replay.FromRecording("", mustPass(t, parse(t, "steps: ["+steps+"]"), replay.Options{Record: size}).Recording))
}

func TestAFileCutAnywherePlaysAsFarAsItGoes(t *testing.T) {
	file := recordingOf(t, 1000, "create: shop/wéb")
	firstEntry := strings.Index(file, "  - ")
	firstEntry += strings.Index(file[firstEntry:], "\n") + 1
	for size := strings.Index(file, "recording:"); size < len(file)-1; size++ {
		s, err := replay.Parse("cut.yaml", []byte(file[:size]))
		if size < firstEntry {
			if !strings.Contains(fmt.Sprint(err), "truncated") {
				t.Fatalf("cut at %d: %v", size, err)
			}
			continue
		}
		if err != nil {
			t.Fatalf("cut at %d: %v", size, err)
		}
		want := strings.Count(file[:size], "}\n")
		if report := mustPass(t, s, replay.Options{}); !report.Truncated || report.Steps != want {
			t.Fatalf("cut at %d: %d of %d entries, truncated: %t", size, report.Steps, want, report.Truncated)
		}
	}
	cut := file[:len(file)/2]
	for name, c := range map[string]struct {
		file      string
		truncated bool
	}{
		"whole":                      {file, false},
		"with CRLF and a blank line": {strings.ReplaceAll(file+"\n", "\n", "\r\n"), false},
		"after a power cut":          {cut + "\x00\x00\x00", true},
		"cut, and written again":     {marshal(t, parse(t, cut)), true},
	} {
		if got := mustPass(t, parse(t, c.file), replay.Options{}).Truncated; got != c.truncated {
			t.Errorf("%s: truncated is %t", name, got)
		}
	}
}

func TestAReleasedRecordingIsNeverCalledTruncated(t *testing.T) {
	file, err := os.ReadFile("testdata/version1/recording.yaml")
	if err != nil {
		t.Fatal(err)
	}
	if play(t, parse(t, string(file)), replay.Options{}).Truncated {
		t.Error("it is")
	}
}

func TestOnlyARealDaemonsRecordingHasWallClockTime(t *testing.T) {
	virtual := recordingOf(t, 1000, "advance: 1m, create: shop/web")
	began := time.Date(2031, 5, 6, 7, 8, 9, 0, time.UTC)
	for file, want := range map[string]time.Time{
		virtual: {},
		strings.Replace(virtual, "2000-01-01T00:00:00Z", "2031-05-06T09:08:09+02:00", 1): began.Add(time.Minute),
	} {
		var last replay.Event
		report := mustPass(t, parse(t, file), replay.Options{OnEvent: func(e replay.Event) { last = e }})
		if last.Time != want || report.Began.IsZero() != want.IsZero() {
			t.Errorf("it began at %v, and the last event is at %v, want %v", report.Began, last.Time, want)
		}
	}
}

func TestWhoWasUnenforcedAndForHowLong(t *testing.T) {
	const failing = "fail: {op: tc.attach, error: EIO}, create: a/b, "
	for steps, want := range map[string]string{
		failing + "advance: 1m, retry: a/b":                            "a/b 1 1m0s since 0s still tc.attach failed",
		failing + "advance: 1m, heal, retry: a/b, advance: 1h":         "a/b 1 1m0s since 0s ended tc.attach failed",
		failing + "advance: 1m, restart, advance: 1m, retry: a/b":      "a/b 1 2m0s since 0s still tc.attach failed",
		failing + "advance: 1m, delete: a/b, advance: 1h, create: c/d": "c/d 1 0s since 1h1m0s still tc.attach failed, a/b 1 1m0s since 0s ended tc.attach failed",
		"create: a/b, restart, advance: 1m":                            "a/b 1 0s since 0s ended wanted",
		"create: a/b, tamper: {pod: a/b, remove: xdp}, advance: 1m":    "a/b 2 0s since 10s ended a check found no program of ours on eth0 xdp",
		"create: {pod: a/b, sandbox: false}, advance: 1m":              "",
		"create: {pod: a/b, enroll: false}, advance: 1m":               "",
	} {
		var got []string
		for _, u := range mustPass(t, parse(t, recordingOf(t, 10_000, steps)), replay.Options{}).Unenforced {
			cause, _, _ := strings.Cut(u.Cause, ":")
			got = append(got, fmt.Sprintf("%s %d %v since %v %s %s", u.Pod, u.Spells, u.Total, u.Since, map[bool]string{true: "still", false: "ended"}[u.Still], cause))
		}
		if strings.Join(got, ", ") != want {
			t.Errorf("%s:\ngot  %q\nwant %q", steps, got, want)
		}
	}
}

func TestASpellCountsFromBeforeTheRecording(t *testing.T) {
	report := mustPass(t, parse(t, recordingOf(t, 20, "fail: {op: tc.attach, error: EIO}, create: a/b, advance: 1h, retry: a/b")), replay.Options{})
	if u := report.Unenforced; len(u) != 1 || u[0].Total != time.Hour || !u[0].Still || report.Elapsed > 5*time.Minute {
		t.Errorf("a recording of %v has %+v", report.Elapsed, u)
	}
}

func TestACheckTellsWhatItFoundInPlaceOfOurProgram(t *testing.T) {
	file := recordingOf(t, 1000, "create: a/b, advance: 30s, tamper: {pod: a/b, remove: xdp}, foreign: {pod: a/b, hook: xdp}, advance: 30s")
	var found []string
	mustPass(t, parse(t, file), replay.Options{OnEvent: func(e replay.Event) {
		if e.Kind == replay.EventFound {
			found = append(found, e.String())
		}
	}})
	if len(found) != 1 || !strings.HasPrefix(found[0], `a check found the program "foreign" (ID `) || !strings.HasSuffix(found[0], "on eth0 xdp") {
		t.Errorf("got %q", found)
	}
}
