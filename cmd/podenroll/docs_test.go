package main

import (
	"io/fs"
	"os"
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

func TestTheDiagramInTheDocsIsTheTable(t *testing.T) {
	diagram, err := graph("mermaid")
	if err != nil || !strings.Contains(readDoc(t, "docs/reference/lifecycle.md"), "```mermaid\n"+diagram+"```") {
		t.Errorf("error %v; docs/reference/lifecycle.md must have the output of podenroll graph --format mermaid:\n%s", err, diagram)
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
