package replay_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/podenroll/podenroll/replay"
)

func TestAStepThatIsIndentedTooFarIsRefused(t *testing.T) {
	for name, c := range map[string]struct {
		text string
		line int
	}{
		"in a bare pod":          {"steps:\n  - create: shop/web\n      - reboot\n  - mark\n", 3},
		"in a pattern":           {"steps:\n  - kill: shop/*\n     - reboot\n", 3},
		"in a pod by its key":    {"steps:\n  - create:\n      pod: shop/web\n        - reboot\n", 4},
		"in a program":           {"steps:\n  - start:\n      program: v2\n        - sync\n", 4},
		"in an expected program": {"steps:\n  - expect:\n      pod: a/b\n      program: v2\n       - sync\n", 5},
		"in a duration":          {"steps:\n  - advance: 1s\n      - reboot\n", 3},
		"in a step's name":       {"steps:\n  - mark\n    - reboot\n", 3},
		"in a setting":           {"verify: 5s\n  - mark\nsteps: [mark]\n", 2},
		"in the name":            {"steps:\n  - mark\nname: a reboot\n  - reboot\n", 4},
		"in a wrapped name":      {"name: one\n  two\n  - reboot\n  - start\nsteps: [mark]\n", 3},
		"in braces":              {"steps:\n  - create: {pod: shop/web\n  - reboot}\n", 3},
		"in a repeat":            {"steps:\n  - repeat:\n      times: 2\n      steps:\n        - kill: a/b\n            - reboot\n", 6},
		"in a folded block":      {"steps:\n  - create: >- # why\n      shop/web\n      - reboot\n", 4},
		"in a literal block":     {"steps:\n  - create: |\n      shop/web\n        - reboot\n", 4},
		"on its own line":        {"steps:\n  - create:\n      shop/web\n      - reboot\n", 4},
		"behind an anchor":       {"steps:\n  - create: &shop !!str # why\n      shop/web\n      - reboot\n", 4},
		"behind empty lines":     {"steps:\n  - create: shop/web  \n\n\n      - reboot # why\n", 5},
		"behind wide characters": {"name: \"a\u2028b\"\nsteps: [kill: é/😀, kill: é/😀\n  - reboot]\n", 4},
		"with CRLF":              {"steps:\r\n  - create: shop/web\r\n      - reboot\r\n", 3},
		"misspelt":               {"steps:\n  - create: shop/web\n      - rebot\n", 3},
		"an alias":               {"steps:\n  - &again reboot\n  - create: shop/web\n      - *again\n", 4},
		"without its dash":       {"steps:\n  - create: shop/web\n      reboot\n", 3},
		"without a space":        {"steps:\n  - create: shop/web\n      -reboot\n", 3},
		"without a comma":        {"steps: [\n  create: shop/web\n  reboot\n]\n", 3},
		"with an argument":       {"steps:\n  - create: shop/web\n      - advance: 1s\n", 3},
	} {
		_, err := replay.Parse("bad.yaml", []byte(c.text))
		var problem *replay.InputError
		if !errors.As(err, &problem) || problem.Line != c.line || !strings.Contains(problem.Cause, "indented too far") {
			t.Errorf("%s: got %v, want a step that is indented too far on line %d", name, err, c.line)
		}
	}
}

func TestValuesThatOnlyLookLikeStepsAreKept(t *testing.T) {
	for text, want := range map[string]string{
		"a pod survives a\n  reboot":          "a pod survives a reboot",
		"a pod\n  - any pod -\n  survives":    "a pod - any pod - survives",
		"a crash\n  - reboot or not - is bad": "a crash - reboot or not - is bad",
		"a pod - reboot":                      "a pod - reboot",
		"\"a pod\n  - reboot\"":               "a pod - reboot",
		"'a pod\n  - reboot'":                 "a pod - reboot",
		"|\n  it does:\n  - reboot":           "it does:\n- reboot",
	} {
		if got := parse(t, "name: "+text+"\nsteps: [mark]\n").Name; got != want {
			t.Errorf("the name %q is read as %q", text, got)
		}
	}
	for text, want := range map[string]string{
		"v2 - reboot":               "v2 - reboot",
		"\"v2\n        - reboot\"":  "v2 - reboot",
		"the second\n        build": "the second build",
		"\n        reboot":          "reboot",
	} {
		// The next step is no part of the value, though the value ends like it.
		if got := parse(t, "steps:\n  - start:\n      program: "+text+"\n  - reboot\n").Steps[0].Program; got != want {
			t.Errorf("the program %q is read as %q", text, got)
		}
	}
}
