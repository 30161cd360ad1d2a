package main

import (
	"os"
	"regexp"
	"testing"
)

// The manual says "kubectl exec AGENT_POD -- podenroll", which searches the
// image's PATH and not its entry point.
func TestTheImageHasTheCommandOnItsPath(t *testing.T) {
	dockerfile, err := os.ReadFile("../../examples/deploy/Dockerfile")
	if err != nil {
		t.Fatal(err)
	}
	path := regexp.MustCompile(`(?m)^ENV PATH=(/[\w/]+)$`).FindSubmatch(dockerfile)
	if path == nil || !regexp.MustCompile(`(?m)^COPY bin/podenroll `+string(path[1])+`/$`).Match(dockerfile) {
		t.Errorf("podenroll is not copied to a folder on the PATH:\n%s", dockerfile)
	}
}
