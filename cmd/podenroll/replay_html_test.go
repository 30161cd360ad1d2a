package main

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestReplayHTML(t *testing.T) {
	t.Chdir(t.TempDir())
	for file, state := range map[string]string{"passes.yaml": "Annotated", "fails.yaml": "Failed"} {
		if err := os.WriteFile(file, []byte("steps:\n  - create: shop/web\n  - expect: {pod: shop/web, state: "+state+"}\n"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, c := range []struct {
		args   string
		status int
		// want is in the page or, for bad input, in the error.
		want string
	}{
		{"page.html --record recording.yaml passes.yaml", exitOK, `class="verdict">passed`},
		{"page.html --json fails.yaml", exitFailed, "fails.yaml:3: at 0s: shop/web"},
		{"page.html recording.yaml", exitOK, "This is a recording"},
		{"page.html passes.yaml fails.yaml", exitInvalid, "--html takes one scenario, not 2"},
		{"./passes.yaml passes.yaml", exitInvalid, "--html would overwrite the scenario"},
		{"new --record ./new passes.yaml", exitInvalid, `--html and --record both name "new"`},
		{"missing/page.html passes.yaml", exitInvalid, `cannot write "missing/page.html"`},
	} {
		_, err := runCLI(t, strings.Fields("replay --html "+c.args)...)
		got := fmt.Sprint(err)
		if c.status != exitInvalid {
			page, _ := os.ReadFile("page.html")
			if got = string(page); !strings.Contains(got, `"state":"Annotated"`) {
				t.Errorf("%s: the page has no lane", c.args)
			}
		}
		if exitStatusOf(err) != c.status || !strings.Contains(got, c.want) {
			t.Errorf("%s: got %d, %v; want %d and %q", c.args, exitStatusOf(err), err, c.status, c.want)
		}
	}
}
