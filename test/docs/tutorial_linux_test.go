package docs

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/podenroll/podenroll/internal/testnet"
)

func TestMain(m *testing.M) { testnet.Main(m) }

// transcript returns a page's commands as one script, and the output that the page promises.
func transcript(page string) (script, output string) {
	for _, block := range codeBlocks(page, "console") {
		for line := range strings.Lines(block) {
			switch {
			case strings.HasPrefix(line, "$ sudo "):
				// The test is root already. The shell that this opens reads the commands after it.
				script += strings.TrimSpace(strings.TrimPrefix(line, "$ sudo ")) + " -e <<'ROOT'\n"
			case line == "# exit\n":
				script += "ROOT\n"
			case strings.HasPrefix(line, "$ "), strings.HasPrefix(line, "# "):
				script += line[2:]
			default:
				output += line
			}
		}
	}
	return script, output
}

func TestTheTutorial(t *testing.T) {
	testnet.Require(t)
	for _, tool := range []string{"clang", "ip", "ping", "unshare"} {
		_, err := exec.LookPath(tool)
		if err != nil && os.Getenv("CI") == "true" {
			t.Fatalf("CI must run this test: %v", err)
		} else if err != nil {
			t.Skip(err)
		}
	}
	script, want := transcript(read(t, "docs/tutorial.md"))
	if !strings.Contains(want, "is dropped") || !strings.Contains(want, "is answered") {
		t.Fatalf("the page should show a ping that passes and one that does not:\n%s", want)
	}
	// A daemon that cannot attach would retry for ever.
	shell := exec.CommandContext(t.Context(), "timeout", "600", "bash", "-e", "-c", script)
	shell.Dir = root
	if got, err := shell.CombinedOutput(); err != nil || string(got) != want {
		t.Errorf("error %v; the output is\n%s\nand the page has\n%s", err, got, want)
	}
}
