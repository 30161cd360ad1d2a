// Package examples holds the example daemons to what README.md says of them.
package examples

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/podenroll/podenroll/"

var daemons = []string{"mesh", "policy", "redirector"}

func read(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestEnrollmentIsOneFileOfAtMost100Lines(t *testing.T) {
	for _, daemon := range daemons {
		enroll := filepath.Join(daemon, "enroll.go")
		if lines := strings.Count(read(t, enroll), "\n"); lines > 100 {
			t.Errorf("%s has %d lines", enroll, lines)
		}
		var users []string
		err := filepath.WalkDir(daemon, func(name string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
				return err
			}
			file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ImportsOnly)
			if err != nil {
				return err
			}
			for _, spec := range file.Imports {
				path, ours := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), module)
				ofAStep := path == "backend" || path == "retry"
				if !ours || ofAStep || strings.HasPrefix(path, "examples/"+daemon+"/") {
					continue
				}
				users = append(users, name)
				if strings.Contains(path, "internal") {
					t.Errorf("%s imports %s, which a user's module cannot", name, path)
				}
			}
			return nil
		})
		if users = slices.Compact(users); err != nil || !slices.Equal(users, []string{enroll}) {
			t.Errorf("the library is used by %v, want only %s (error: %v)", users, enroll, err)
		}
	}
}

// The tests for the VM cannot import a command, and are quicker to build without client-go.
func TestTheVMHasEachDaemonsOwnPlan(t *testing.T) {
	describe := regexp.MustCompile(`(?s)\nfunc describe\(.*?\n}\n`)
	for _, daemon := range []string{"mesh", "redirector"} {
		own := describe.FindString(read(t, daemon+"/enroll.go"))
		copied := describe.FindString(read(t, daemon+"/internal/dataplane/vm_linux_test.go"))
		if own == "" || copied != own {
			t.Errorf("%s: the test has%s\nand the daemon%s", daemon, copied, own)
		}
	}
}
