package replay_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/podenroll/podenroll/replay"
)

func parse(t testing.TB, text string) *replay.Scenario {
	t.Helper()
	s, err := replay.Parse("test.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func marshal(t testing.TB, s *replay.Scenario) string {
	t.Helper()
	data, err := s.Marshal()
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

const sample = `version: 1
name: café / 😀
verify: 5s
steps:
  - fail: {op: xdp.attach, error: EBUSY, times: 2, interfaces: [0, 2]}
  - create: {pod: shop/web, enroll: false}
  - crash
  - expect: {pod: shop/*, state: Unmanaged, calls: {annotate: {min: 0, max: 1}}}
`

func TestFilesAsPeopleSaveThem(t *testing.T) {
	crlf := strings.ReplaceAll(sample, "\n", "\r\n")
	utf16 := func(order unicode.Endianness, bom unicode.BOMPolicy) string {
		text, err := unicode.UTF16(order, bom).NewEncoder().String(crlf)
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	want := marshal(t, parse(t, sample))
	for name, text := range map[string]string{
		"CRLF":                 crlf,
		"CR":                   strings.ReplaceAll(sample, "\n", "\r"),
		"BOM":                  "\ufeff" + crlf,
		"UTF-16":               utf16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16, big-endian":   utf16(unicode.BigEndian, unicode.UseBOM),
		"UTF-16 with two BOMs": "\xff\xfe" + utf16(unicode.LittleEndian, unicode.UseBOM),
		"comments":             "# about\n\n" + strings.ReplaceAll(sample, "\n", "  # why\n"),
		"document marks":       "---\n" + sample + "...\n---\n",
		"no final newline":     strings.TrimSpace(sample),
		"letter case":          strings.NewReplacer("EBUSY", "eBusy", "Unmanaged", "UNMANAGED", "false", "False", "xdp.attach", "XDP.attach").Replace(sample),
		"quotes and yes/no":    strings.NewReplacer("times: 2", `times: "2"`, "false", "no", "5s", "'5s'", "crash", "crash: {}").Replace(sample),
		"an alias":             strings.NewReplacer("version: 1", "version: &one 1", "max: 1", "max: *one").Replace(sample),
		"JSON": "\ufeff" + `{
	"name": "caf\u00e9 \/ \ud83d\ude00", "verify": "5s",
	"steps": [
		{"fail": {"op": "xdp.attach", "error": "EBUSY", "times": 2, "interfaces": [0, 2]}},
		{"create":{"pod":"shop\/web","enroll":false}},
		{"crash": null},
		{"expect": {"pod": "shop/*", "state": "Unmanaged", "calls": {"annotate": {"min": 0, "max": 1}}}}
	]
}`,
	} {
		if s, err := replay.Parse(name, []byte(text)); err != nil {
			t.Error(err)
		} else if diff := cmp.Diff(want, marshal(t, s)); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func TestARecordingKeepsItsValues(t *testing.T) {
	const text = `recording:
  - {at: 0s, do: start, core: {time: 2000-01-01T00:00:00.000000001Z, initial: 1s, factor: 2, period: 9s, verify: 9s, timeout: 9s, workers: 1, writers: 1}}
  - {at: 0s, do: update, pod: {uid: 007, name: 2024-01-01, version: 18446744073709551615}, draws: [0.12345678901234568, 1e-7]}
`
	written := marshal(t, parse(t, text))
	for _, want := range []string{"00.000000001Z", `"uid":"007"`, `"name":"2024-01-01"`, ":18446744073709551615", "[0.12345678901234568,1e-7]"} {
		if !strings.Contains(written, want) {
			t.Errorf("%s is not in:\n%s", want, written)
		}
	}
}

func nested(depth int) string {
	return "steps:\n  - " + strings.Repeat("repeat: {times: 1, steps: [", depth) + "mark" + strings.Repeat("]}", depth)
}

func TestBadInputNamesTheLineAndTheCause(t *testing.T) {
	step := func(text string) string { return "steps:\n  - create: shop/web\n  - " + text + "\n  - mark\n" }
	bomb := "steps:\n  - repeat: {times: 0, steps: &s0 [mark]}\n"
	for i := range 7 {
		bomb += fmt.Sprintf("  - repeat: {times: 0, steps: &s%d [%s]}\n", i+1, strings.Repeat(fmt.Sprintf("repeat: {times: 0, steps: *s%d}, ", i), 60))
	}
	for _, c := range []struct{ text, want string }{
		{"", "1: the file has no steps"},
		{"# nothing\nname: x\n", "2: the file has no steps"},
		{"steps: []", "1: there are no steps"},
		{"- create: shop/web", "1: expected a scenario"},
		{"name: x\nstesp: []", `2: unknown key "stesp"; did you mean "steps"?`},
		{"future: 1\nversion: 2\n", "2: this program reads version 1 of the format, not 2"},
		{"name: a\nname: b\n", `2: "name" is given twice`},
		{sample + "---\n" + sample, "9: a second document"},
		{"name: x\nverify: 0s", "2: the duration must be more than zero"},
		{"retry:\n  jitter: 1.5", "2: retry: jitter must be at least 0 and less than 1"},
		{"retry:\n  factor: .nan", "2: expected a number"},
		{"name: caf\xe9\n", "1: byte 0xe9 is not UTF-8"},
		{"name: x\nseed: \x1b[2J", "2: the control character U+001B"},
		{"steps:\n  - mark\n\t- heal\n", "3: not valid YAML: indent with spaces"},
		{"steps:\n  - mark\n  - mark\n  - create: {pod: a/b\n  - mark\n", "4: not valid YAML"},
		{" name: x\nsteps:\n  - mark\n  - mark\n  - mark\n", "2: not valid YAML"},
		{"```yaml\n" + sample + "```", "1: not valid YAML: remove the Markdown fence"},
		{strings.Replace(sample, "version: ", "version:\u00a0", 1), "no-break space"},
		{step("enroll: *"), "3: not valid YAML"},
		{step("craete: a/b"), `3: unknown step "craete"; did you mean "create"?`},
		{step(`"\e[2J"`), `3: unknown step "\x1b[2J"`},
		{step("create: {pod: a/b, enrol: true}"), `3: unknown key of create "enrol"; did you mean "enroll"?`},
		{step("create:\n    pod: a/b"), `4: a step has one name, but "pod" follows "create"`},
		{step("create: web"), "3: a pod is written namespace/name"},
		{step("create: shop/*"), "3: create needs a name without *"},
		{step("create: {pod: a/b, count: -1}"), "3: a count must not be negative"},
		{step("create: {pod: a/b, count: 1.5}"), "3: expected a whole number"},
		{step("create: {pod: a/b, enroll: ture}"), `did you mean "true"?`},
		{step("create"), `3: create needs "pod"`},
		{step("heal: shop/web"), "3: heal takes no argument"},
		{step("fail: {op: xdp.atach, error: EBUSY}"), `3: unknown op "xdp.atach"; did you mean "xdp.attach"?`},
		{step("fail: {op: annotate, error: Forbidn}"), `did you mean "Forbidden"?`},
		{step("fail: {op: annotate}"), `3: fail needs "error"`},
		{step("fail: {op: annotate, error: EIO, interfaces: [0]}"), "3: annotate does not go by interface"},
		{step("crash: {pod: a/b}"), `3: crash takes "pod" only with "after"`},
		{step("advance: -1s"), "3: a duration must not be negative"},
		{step("advance: 5"), "3: expected a duration such as"},
		{step("expect: {pod: a/b, state: Anotated}"), `did you mean "Annotated"?`},
		{step("expect: {state: Failed}"), `3: "state" is about a pod`},
		{step("expect: {pod: a/b}"), "3: expect has nothing to check"},
		{step("expect: {calls: {annotate: {min: 2, max: 1}}}"), "3: bounds need"},
		{step("expect: {calls: {anotate: 1}}"), `did you mean "annotate"?`},

		{nested(9), "2: repeat is nested deeper than the limit of 8"},
		{"steps: &loop\n  - repeat: {times: 1, steps: *loop}", "nested deeper"},
		{bomb, "more steps than the limit"},
		{step("repeat: {times: 10000000, steps: [mark]}"), "3: this makes more steps than the limit"},
		{step("repeat: {times: 4294967296, steps: [repeat: {times: 4294967296, steps: [mark]}]}"), "3: this makes more steps"},
		{step("create: {pod: a/b, count: 100000}"), "3: this makes more pods than the limit"},
		{step("repeat: {times: 367, steps: [advance: 24h]}"), "3: this takes virtual time past the limit"},
		{step("advance: 9000h"), "3: 9000h is more than the limit"},
		{sample + strings.Repeat("#", 16<<20), "9: the file is larger than the limit"},

		{"recording:\n  - {at: 0s, do: tick}", `2: a recording begins with`},
		{"recording:\n  - {at: 0s, do: start, label: x}", `2: unknown field "label"`},
		{"recording:\n  - &a {at: 0s, do: start}\n  - {do: tick, core: *a}", "3: a recording has no aliases"},
		{"recording:\n  - {at: 0s, do: start, at: 1s}", `2: yaml: unmarshal errors: line 2: mapping key "at" already defined`},
		{"recording:\n  - {do: start, core: {true: 1}}", "2: an entry of a recording has only what JSON can hold"},
		{"recording:\n  - {do: start" + strings.Repeat(", a", 100) + "}", "2: this has more keys than anything in a recording"},
	} {
		_, err := replay.Parse("bad.yaml", []byte(c.text))
		var problem *replay.InputError
		if !errors.As(err, &problem) || !strings.HasPrefix(err.Error(), "bad.yaml:") || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.100q:\n got %v\nwant %s", c.text, err, c.want)
		}
	}
}

func TestTheLimitsThemselvesAreAllowed(t *testing.T) {
	for _, text := range []string{
		nested(8), "steps: [repeat: {times: 10000000, steps: [mark]}]", "steps: [create: {pod: a/b, count: 100000}]", "steps: [advance: 8784h]",
	} {
		parse(t, text)
	}
}

func TestAScenarioBuiltInGoIsVettedToo(t *testing.T) {
	for want, s := range map[string]*replay.Scenario{
		"Settings":                 {Steps: []replay.Step{replay.NewStep("mark")}},
		`unknown step "marc"`:      {Settings: replay.DefaultSettings(), Steps: []replay.Step{replay.NewStep("marc")}},
		`fail needs a valid "op"`:  {Settings: replay.DefaultSettings(), Steps: []replay.Step{replay.NewStep("fail")}},
		`repeat needs a valid "st`: {Settings: replay.DefaultSettings(), Steps: []replay.Step{replay.NewStep("repeat")}},
	} {
		if _, err := replay.Play(t.Context(), s, replay.Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v, want %s", err, want)
		}
	}
}

func TestFind(t *testing.T) {
	dir := t.TempDir()
	if _, err := replay.Find(dir); err == nil || !strings.Contains(err.Error(), "has no .yaml") {
		t.Errorf("an empty folder: %v", err)
	}
	var want []string
	for i, name := range []string{"a.yaml", "b.YML", "sub/c.json", "notes.txt", "._a.yaml", ".git/d.yaml"} {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, nil, 0o644)); err != nil {
			t.Fatal(err)
		}
		if i < 3 {
			want = append(want, path)
		}
	}
	if got, err := replay.Find(dir); err != nil || !slices.Equal(got, want) {
		t.Errorf("%v, %v; want %v", got, err, want)
	}
}

// Whatever the reader accepts, it writes back to the same, and can play.
func FuzzParse(f *testing.F) {
	files, err := replay.Find(folder, "testdata/version1")
	if err != nil {
		f.Fatal(err)
	}
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		s, err := replay.Parse("fuzz.yaml", data)
		if err != nil {
			var problem *replay.InputError
			if !errors.As(err, &problem) || problem.Line < 1 || strings.ContainsAny(err.Error(), "\x1b\n") {
				t.Fatalf("a poor error: %q", err)
			}
			return
		}
		written, err := s.Marshal()
		if err != nil {
			return // aliases can make it larger than a file may be
		}
		if again := marshal(t, parse(t, string(written))); !bytes.Equal(written, []byte(again)) {
			t.Fatal(cmp.Diff(string(written), again))
		}
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond) // a valid file may be a long one
		defer cancel()
		if report, err := replay.Play(ctx, s, replay.Options{}); err != nil && ctx.Err() == nil {
			t.Fatal(err)
		} else if report.Failure != nil && report.Failure.Guarantee != "" {
			t.Fatal(report.Failure)
		}
	})
}
