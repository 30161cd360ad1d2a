package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// incident returns the recording of a daemon on which shop/db fails from 07:09:09 on.
func incident(t *testing.T) string {
	t.Helper()
	return recordingOf(t, `steps: [create: shop/web, create: bank/api, advance: 1m, fail: {op: tc.attach, error: EIO}, create: shop/db, advance: 5m, retry: shop/db]`)
}

// recordingOf returns a scenario's recording, as if it had begun at 07:08:09.
func recordingOf(t *testing.T, steps string) string {
	t.Helper()
	scenario, file := filepath.Join(t.TempDir(), "steps.yaml"), filepath.Join(t.TempDir(), "node.yaml")
	if err := os.WriteFile(scenario, []byte(steps), 0o600); err != nil {
		t.Fatal(err)
	}
	if output, err := runCLI(t, "replay", "--record", file, scenario); err != nil || strings.Contains(output, "as far as the daemon knew") {
		t.Fatalf("%v: a scenario's play has no summary:\n%s", err, output)
	}
	return strings.ReplaceAll(readFile(t, file), "2000-01-01T00:00:00Z", "2031-05-06T07:08:09Z")
}

// views returns the text, the JSON and the page of a recording, whose replay must exit with 0.
func views(t *testing.T, recording string, flags ...string) (text, asJSON, page string) {
	t.Helper()
	file, html := filepath.Join(t.TempDir(), "node.yaml"), filepath.Join(t.TempDir(), "node.html")
	if err := os.WriteFile(file, []byte(recording), 0o600); err != nil {
		t.Fatal(err)
	}
	text, status := replayEitherWay(t, append(flags, "--html", html, file)...)
	asJSON, _ = replayEitherWay(t, append(flags, "--json", file)...)
	if status != exitOK {
		t.Fatalf("status %d:\n%s", status, text)
	}
	return text, asJSON, readFile(t, html)
}

func wantIn(t *testing.T, view string, want bool, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if strings.Contains(view, text) != want {
			t.Errorf("%q is there: %t, in:\n%.3000s", text, !want, view)
		}
	}
}

func TestReplayEndsWithWhoIsUnenforcedByTheWallClock(t *testing.T) {
	text, asJSON, page := views(t, incident(t))
	const still = "STILL  shop/db  for 5m0s since 2031-05-06T07:09:09.000Z  (tc.attach failed"
	_, end, _ := strings.Cut(text, "1 passed, 0 failed\n")
	wantIn(t, end, true, "3 pods, 1 still at the end", still)
	wantIn(t, text, true, "\n2031-05-06T07:09:09.000Z    shop/db ")
	wantIn(t, asJSON, true, `"time": "2031-05-06T07:09:09Z"`, `"still": true`, `"sinceTime": "2031-05-06T07:09:09Z"`)
	wantIn(t, page, true, still, `"began":"2031-05-06T07:08:09Z"`)
	wantIn(t, text+asJSON+page, false, "truncated")
}

func TestOrdinaryStartsDoNotCrowdOutAnIncident(t *testing.T) {
	text, _, _ := views(t, recordingOf(t, `
steps:
  - create: shop/rebooted
  - reboot
  - restart
  - create: shop/drifted
  - tamper: {pod: shop/drifted, remove: xdp}
  - fail: {op: tc.attach, pod: shop/failed, error: EIO, times: 1}
  - create: shop/failed
  - advance: 1m
  - slow: {op: xdp.attach, by: 2s}
  - create: {pod: shop/new, count: 20}
  - advance: 1m
  - create: shop/abandoned
  - advance: 1s
  - unenroll: shop/abandoned
  - advance: 1m
`))
	_, end, _ := strings.Cut(text, "1 passed, 0 failed\n")
	wantIn(t, end, true, "24 pods, 0 still", "was    shop/rebooted", "was    shop/drifted", "was    shop/failed", "was    shop/abandoned")
	wantIn(t, end, true, "20 pods until they were set up, at the first attempt; the longest shop/new-")
	wantIn(t, end, false, "was    shop/new")
}

func TestPodNarrowsAllThreeViews(t *testing.T) {
	recording := incident(t)
	for pattern, want := range map[string][3]bool{"": {true, true, true}, "shop/*": {true, true, false}, "*/api": {false, false, true}, "shop/d.": {}} {
		text, asJSON, page := views(t, recording, "--pod="+pattern)
		for i, pod := range []string{"shop/web", "shop/db", "bank/api"} {
			for _, view := range []string{text, asJSON, page} {
				wantIn(t, view, want[i], pod)
			}
		}
		wantIn(t, text, want == [3]bool{}, "No pod matches")
	}
}

func TestAllThreeViewsSayThatARecordingIsTruncated(t *testing.T) {
	recording := incident(t)
	text, _, _ := views(t, recording[:len(recording)-20], "--pod=nobody")
	wantIn(t, text, true, "The recording is truncated", "No pod matches")
	text, asJSON, page := views(t, recording[:len(recording)-20])
	wantIn(t, text, true, "The recording is truncated: nothing is known after 2031-05-06T07:14:09.000Z", "STILL")
	wantIn(t, asJSON, true, `"truncated": true`)
	wantIn(t, page, true, "The recording is truncated")
}
