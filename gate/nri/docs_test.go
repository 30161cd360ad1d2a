package nri

import (
	"os"
	"strings"
	"testing"
)

func TestTheCodeInTheManualIsTheCompiledExample(t *testing.T) {
	example, err := os.ReadFile("example_test.go")
	must(t, err)
	manual, err := os.ReadFile("../../docs/reference/gate-nri.md")
	must(t, err)
	_, body, _ := strings.Cut(string(example), "func Example() {")
	body, _, _ = strings.Cut(body, "\n}\n")
	code := "```go" + strings.ReplaceAll(body, "\n\t", "\n") + "\n```"
	if body == "" || !strings.Contains(string(manual), code) {
		t.Errorf("docs/reference/gate-nri.md must have the body of the Example:\n%s", code)
	}
}
