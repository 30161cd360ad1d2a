package replay

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/podenroll/podenroll/replay/internal/source"
)

// filled returns a file of about that size, with as many items as fit.
func filled(size int, head, item, tail string) []byte {
	return []byte(head + strings.Repeat(item, (size-len(head)-len(tail))/len(item)) + tail)
}

// parseCost returns how many MiB Parse allocates in all, which bounds how many it
// holds at once. No other test may run beside it.
func parseCost(data []byte) (mib uint64, err error) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err = Parse("big.yaml", data)
	runtime.ReadMemStats(&after)
	return (after.TotalAlloc - before.TotalAlloc) >> 20, err
}

func TestAFileThatWouldExhaustMemoryIsRefusedCheaply(t *testing.T) {
	const (
		tooMany = "the file has more keys, list items and comments than the limit"
		fail    = "- fail: {op: tc.attach, error: EIO, interfaces: %s}\n"
	)
	longList := "&long [" + strings.Repeat("0,", 99_999) + "0]"
	for _, c := range []struct {
		name, head, item, tail string
		size                   int
		want                   string
		mib                    uint64
	}{
		{"a flow list", "name: x\nsteps: [", "a,", "a]", source.MaxSize, "2: " + tooMany, 64},
		{"a flow map", "steps: {", "a,", "a}", source.MaxSize, "1: " + tooMany, 64},
		{"pairs", "steps: [", "a: ,", "a]", source.MaxSize, "1: " + tooMany, 64},
		{"a block list", "steps:\n", "-\n", "", source.MaxSize, "7000000: " + tooMany, 64},
		{"comments", "steps:\n", "- #\n", "", source.MaxSize, "2333334: " + tooMany, 64},
		{"explicit keys", "", "?\n", "", source.MaxSize, "3500001: " + tooMany, 64},
		{"nested lists", "steps: ", "[", "", source.MaxSize, "1: " + tooMany, 64},
		{"fewer nested lists", "steps: ", "[", "", 1 << 20, "1: not valid YAML: exceeded max depth", 64},
		{"a long tag", "%TAG ! " + strings.Repeat("x", 1<<16) + "\n---\nsteps: [", "!a mark,", "mark]", 1 << 17, "1: with this %TAG directive expanded", 8},
		{"aliases of a long list", "steps:\n" + fmt.Sprintf(fail, longList), fmt.Sprintf(fail, "*long"), "", 220_000, "2: aliases repeat this so often", 800},

		// These are parsed, but get no room for steps or entries.
		{"no steps", "steps: [", "a,", "a]", 1 << 20, `1: unknown step "a"`, 160},
		{"keys for steps", "steps: {", "a,", "a}", 1 << 20, "1: expected a list of steps", 300},
		{"no entries", "recording: [", "{do},", "{do}]", 1 << 20, `1: a recording begins with`, 160},
		// This is parsed a few times, and not once for each halving of its lines.
		{"an error at the end", "steps:\n", "- mark\n", "]\n", 1 << 18, "37449: not valid YAML", 64},
	} {
		mib, err := parseCost(filled(c.size, c.head, c.item, c.tail))
		if err == nil || !strings.Contains(err.Error(), "big.yaml:"+c.want) {
			t.Errorf("%s: got %.200v, want %s", c.name, err, c.want)
		}
		if mib > c.mib {
			t.Errorf("%s: took %d MiB, want at most %d", c.name, mib, c.mib)
		}
	}
}

func TestTheDensestFilesAreWithinTheLimits(t *testing.T) {
	const start = `recording:
  - {"at":"0s","do":"start","core":{"time":"2000-01-01T00:00:00Z","initial":"1s","factor":2,"fast":6,"period":"10s","verify":"10s","timeout":"10s","workers":1,"writers":1}}
`
	for _, c := range []struct{ head, item, tail string }{
		{"steps:\n", "- mark\n", ""},
		{"steps:\n", "- mark:\n", ""},
		{"steps:\n", "- mark # a\n", ""},
		{"steps:\n", "- kill: a/b\n", ""},
		{"steps: [", "mark,", "mark]"},
		{"steps: [&a mark,", "*a,", "mark]"},
		{`{"steps":[`, `{"mark":{}},`, `"mark"]}`},
		{"steps:\n  - fail: {op: tc.attach, error: EIO, interfaces: [", "0, ", "0]}\n"},
		{start, `  - {"at":"0s","do":"tick"}` + "\n", ""},
		{"steps: [mark]\n", "# -----------------------------\n", ""},
	} {
		// At full size the tree would take a gigabyte.
		if _, err := Parse("small.yaml", filled(1<<12, c.head, c.item, c.tail)); err != nil {
			t.Errorf("%q: %v", c.item, err)
		}
		if problem := source.CheckCost(filled(source.MaxSize, c.head, c.item, c.tail)); problem != nil {
			t.Errorf("%q: %v", c.item, problem)
		}
	}
}

func TestAnAliasedStepIsReadOnce(t *testing.T) {
	const text = `steps:
  - &whole {expect: {running: true}}
  - *whole
  - expect: &arguments {pod: a/b, clean: true}
  - expect: *arguments
  - kill: &pod a/b
  - delete: *pod
`
	s, err := Parse("aliases.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	if s.Steps[0].expect != s.Steps[1].expect || s.Steps[2].expect != s.Steps[3].expect {
		t.Error("an alias has an expectation of its own")
	}
	if line := s.Steps[3].Line; line != 5 {
		t.Errorf("the step of line 5 is given line %d", line)
	}
	if got := s.Steps[5].String(); got != "delete: a/b" {
		t.Errorf("the last step is %s", got)
	}
}

func TestARecordingIsNeverCutShort(t *testing.T) {
	// Reading stops at the second entry, which is text that only looks like one.
	const text = `recording:
  - {"at":"0s","do":"start","core":{"time":"2000-01-01T00:00:00Z","initial":"1s","factor":2,"fast":6,"period":"10s","verify":"10s","timeout":"10s","workers":1,"writers":1}}
  - !json '{"do":"tick"}'
  - {"at":"0s","do":"tick"}
`
	if _, err := Parse("odd.yaml", []byte(text)); err == nil || !strings.Contains(err.Error(), "odd.yaml:3: ") {
		t.Errorf("got %v", err)
	}
}
