package main

import (
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/podenroll/podenroll/replay"
)

const releasedRecordings = "../../replay/testdata/v0.1.0/recordings"

// printedTimeline is what --json prints for one file, less the verdict.
type printedTimeline struct {
	Steps, Calls int
	Seconds      float64
	Events       []eventJSON
}

func decodeTimeline(t *testing.T, output io.Reader) printedTimeline {
	t.Helper()
	var summary struct{ Results []printedTimeline }
	if err := json.NewDecoder(output).Decode(&summary); err != nil || len(summary.Results) != 1 {
		t.Fatalf("%d results, error %v", len(summary.Results), err)
	}
	return summary.Results[0]
}

// replayEitherWay runs a replay that may or may not find a difference.
func replayEitherWay(t *testing.T, args ...string) (output string, status int) {
	t.Helper()
	output, err := runCLI(t, append([]string{"replay"}, args...)...)
	if exitStatusOf(err) == exitInvalid {
		t.Fatalf("replay %v: %v", args, err)
	}
	return output, exitStatusOf(err)
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestAReleasedRecordingShowsWhatItsReleaseShowed(t *testing.T) {
	files, err := replay.Find(releasedRecordings)
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			frozen, err := gzip.NewReader(strings.NewReader(readFile(t, strings.TrimSuffix(file, ".yaml")+".json.gz")))
			if err != nil {
				t.Fatal(err)
			}
			output, _ := replayEitherWay(t, "--json", file)
			if diff := cmp.Diff(decodeTimeline(t, frozen), decodeTimeline(t, strings.NewReader(output)), cmpopts.IgnoreFields(eventJSON{}, "Time")); diff != "" {
				t.Errorf("(-v0.1.0 +now):\n%s", diff)
			}
		})
	}
}

// shown is all that the CLI makes of a recording.
type shown struct {
	status int
	// text, json and drawing are the three forms of the timeline.
	text, drawing string
	json          printedTimeline
	// verdict is what follows the text, and page is all of the HTML.
	verdict, page string
}

func show(t *testing.T, recording string) shown {
	t.Helper()
	file, page := filepath.Join(t.TempDir(), "node.yaml"), filepath.Join(t.TempDir(), "node.html")
	if err := os.WriteFile(file, []byte(recording), 0o600); err != nil {
		t.Fatal(err)
	}
	output, status := replayEitherWay(t, "--html", page, file)
	asJSON, _ := replayEitherWay(t, "--json", file)
	s := shown{status: status, page: readFile(t, page), json: decodeTimeline(t, strings.NewReader(asJSON))}
	end := strings.LastIndex(output, "\n\n")
	s.text, s.verdict = output[:end], output[end:]
	_, s.drawing, _ = strings.Cut(s.page, `<script id="data"`)
	return s
}

// An edited call stands for a core that has changed since the recording.
func TestADifferenceIsReportedBesideTheWholeTimeline(t *testing.T) {
	fresh := filepath.Join(t.TempDir(), "fresh.yaml")
	if _, err := runCLI(t, "replay", "--record", fresh, "../../scenarios/busy-hook-drift-reboot.yaml"); err != nil {
		t.Fatal(err)
	}
	for _, file := range []string{fresh, filepath.Join(releasedRecordings, "busy-hook-drift-reboot.yaml")} {
		before, after, _ := strings.Cut(readFile(t, file), `"op":"netns"`)
		original, edited := show(t, readFile(t, file)), show(t, before+`"op":"inspect"`+after)

		if !strings.Contains(original.text, "ENOMEM") || !strings.Contains(original.drawing, "ENOMEM") {
			t.Errorf("%s: the timeline or the picture lacks the last failure:\n%s", file, original.text)
		}
		if diff := cmp.Diff(original.text, edited.text) + cmp.Diff(original.json, edited.json); diff != "" {
			t.Errorf("%s: the timeline has changed (-original +edited):\n%s", file, diff)
		}
		if original.drawing != edited.drawing {
			t.Errorf("%s: the picture has changed", file)
		}
		if edited.status != exitFailed || !strings.Contains(edited.verdict, "the recording opened") || !strings.Contains(edited.page, "this version decides otherwise") {
			t.Errorf("%s: status %d, and the verdict%s", file, edited.status, edited.verdict)
		}
		if file != fresh {
			continue // today's core may depart from it before the edit
		}
		if original.status != exitOK || strings.Contains(original.verdict+original.page, "decides otherwise") {
			t.Errorf("without the edit: status %d, and the verdict%s", original.status, original.verdict)
		}
		line := 1 + strings.Count(before, "\n")
		if want := fmt.Sprintf("from line %d on, this version decides otherwise", line); !strings.Contains(edited.verdict, want) {
			t.Errorf("the verdict lacks %q:%s", want, edited.verdict)
		}
	}
}
