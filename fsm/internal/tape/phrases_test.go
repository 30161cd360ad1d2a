package tape

import (
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/podenroll/podenroll/backend"
)

var update = flag.Bool("update", false, "add the new phrases to phrases.txt")

var (
	// speaks matches the files whose errors can end up in a recording, and explains those
	// that have other texts for it.
	speaks   = regexp.MustCompile(`^(backend/(kernel/(internal/.*/)?)?\w+|internal/plans/\w+|fsm/(core\w*|call|pod|machine_enroll|internal/callerr/\w+)|kube/(admit|cni|writer|await))\.go$`)
	explains = regexp.MustCompile(`^(kube/explain|backend/kernel/internal/neighbours/\w+|backend/kernel/\w*verdict\w*)\.go$`)
	silent   = regexp.MustCompile(`_test\.go|_other\.go|preflight|config|object|audit|world`)

	formatVerb = regexp.MustCompile(`%[-+# 0-9.\[\]]*[a-zA-Z%]|\n`)
)

// phrasesOf returns the runs of two or more words in a file's texts: all, or those that make errors.
func phrasesOf(t *testing.T, path string, all bool) (found []string) {
	t.Helper()
	file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
	if err != nil {
		t.Fatal(err)
	}
	collect := func(n ast.Node) bool {
		if literal, ok := n.(*ast.BasicLit); ok && literal.Kind == token.STRING {
			text, _ := strconv.Unquote(literal.Value)
			for _, run := range formatVerb.Split(text, -1) {
				if run = strings.Trim(run, separators); strings.Contains(run, " ") {
					found = append(found, run)
				}
			}
		}
		return true
	}
	ast.Inspect(file, func(n ast.Node) bool {
		if call, ok := n.(*ast.CallExpr); ok {
			if name, ok := call.Fun.(*ast.SelectorExpr); ok && slices.Contains([]string{"New", "Errorf", "During"}, name.Sel.Name) {
				ast.Inspect(call, collect)
			}
		}
		return !all || collect(n)
	})
	return found
}

// Old phrases stay, since old recordings have them.
func TestEachOfOurPhrasesIsListed(t *testing.T) {
	const root = "../../.."
	listed := strings.Split(strings.TrimSpace(phraseList), "\n")
	var used []string
	err := fs.WalkDir(os.DirFS(root), ".", func(name string, _ fs.DirEntry, err error) error {
		if (speaks.MatchString(name) || explains.MatchString(name)) && !silent.MatchString(name) {
			used = append(used, phrasesOf(t, filepath.Join(root, name), explains.MatchString(name))...)
		}
		return err
	})
	if err != nil || !slices.Contains(used, backend.ErrOccupied.Error()) {
		t.Fatalf("%d phrases were found, error %v", len(used), err)
	}
	missing := slices.DeleteFunc(used, func(phrase string) bool { return slices.Contains(listed, phrase) })
	if *update {
		all := slices.Compact(slices.Sorted(slices.Values(append(listed, missing...))))
		if err := os.WriteFile("phrases.txt", []byte(strings.Join(all, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if len(missing) > 0 {
		t.Errorf("an anonymized recording would lose %q: run go test ./fsm/internal/tape -update", missing)
	}
}

func TestAnonymizeKeepsOurWordsAndNoOthers(t *testing.T) {
	for want, err := range map[string]error{
		"another program holds the hook":                             backend.ErrOccupied,
		"…: another program holds the hook: XDP program … (error 1)": fmt.Errorf("secret0: %w: XDP program %q, ID 7", backend.ErrOccupied, "secret"),
		"pin the link: …: " + syscall.EROFS.Error() + " (error 1)":   fmt.Errorf("pin the link: /secret/10.7.7.7: %w", syscall.EROFS),
		"…: the control map is full; … (error 1)":                    fmt.Errorf("plan %q: %w; ask secret about fd00::7", "secret plan", backend.ErrMapFull),
		"error 1": fmt.Errorf("secret-pin the link, pin the link-secret, %s", "network"),
		"…\nthe pod's network namespace was not found (error 1)": fmt.Errorf("secret\n%w", backend.ErrNoSandbox),
	} {
		if got := Anonymize([]Entry{{Error: StoreError(err)}})[0].Error.Text; got != want {
			t.Errorf("%q became %q, want %q", err, got, want)
		}
	}
}
