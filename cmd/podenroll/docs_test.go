package main

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"
)

var module = os.DirFS("../..")

func readDoc(t *testing.T, name string) string {
	t.Helper()
	data, err := fs.ReadFile(module, name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestTheDiagramInTheREADMEIsTheTable(t *testing.T) {
	diagram, err := graph("mermaid")
	if err != nil || !strings.Contains(readDoc(t, "README.md"), "```mermaid\n"+diagram+"```") {
		t.Errorf("error %v; README.md must have the output of podenroll graph --format mermaid:\n%s", err, diagram)
	}
}

func TestTheCodeInTheREADMEIsTheCompiledExample(t *testing.T) {
	_, body, _ := strings.Cut(readDoc(t, "kube/example_test.go"), "func Example() {")
	body, _, _ = strings.Cut(body, "\n}\n")
	code := "```go" + strings.ReplaceAll(body, "\n\t", "\n") + "\n```"
	if body == "" || !strings.Contains(readDoc(t, "README.md"), code) {
		t.Errorf("README.md must have the body of kube's Example:\n%s", code)
	}
}

func TestTheDocsNameOnlyFilesAndTestsThatExist(t *testing.T) {
	var tests strings.Builder
	err := fs.WalkDir(module, ".", func(name string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(name, "_test.go") {
			tests.WriteString(readDoc(t, name))
		}
		return err
	})
	docs, globErr := fs.Glob(module, "docs/*.md")
	if err != nil || globErr != nil {
		t.Fatal(err, globErr)
	}
	link, test := regexp.MustCompile(`\]\(([^)#:]+)[)#]`), regexp.MustCompile("`((?:Test|Fuzz|Benchmark)[A-Z]\\w*)`")
	for _, doc := range append(docs, "README.md") {
		text := readDoc(t, doc)
		for _, match := range link.FindAllStringSubmatch(text, -1) {
			if _, err := fs.Stat(module, path.Join(path.Dir(doc), match[1])); err != nil {
				t.Errorf("%s: %v", doc, err)
			}
		}
		for _, match := range test.FindAllStringSubmatch(text, -1) {
			if !strings.Contains(tests.String(), "func "+match[1]+"(") {
				t.Errorf("%s names %s, which is no test", doc, match[1])
			}
		}
	}
}

func TestTheVersionsInTheREADMEAreThoseOfTheModuleFiles(t *testing.T) {
	columns := []string{"go", "k8s.io/client-go", "github.com/cilium/ebpf", "github.com/prometheus/client_golang", "github.com/spf13/cobra", "golang.org/x/sys"}
	for _, file := range []string{"go.mod", "go.newest.mod"} {
		cells := ""
		for _, name := range columns {
			match := regexp.MustCompile(`(?m)^\t?` + regexp.QuoteMeta(name) + ` v?(\S+)$`).FindStringSubmatch(readDoc(t, file))
			if match == nil {
				t.Fatalf("%s does not require %s", file, name)
			}
			cells += " " + match[1] + " |"
		}
		if !regexp.MustCompile(regexp.QuoteMeta("["+file+"]") + `[^|]*\|` + regexp.QuoteMeta(cells)).MatchString(readDoc(t, "README.md")) {
			t.Errorf("README.md must have a row for %s with%s", file, cells)
		}
	}
}
