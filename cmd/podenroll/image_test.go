package main

import (
	"io/fs"
	"regexp"
	"strings"
	"testing"
)

// The manual says "kubectl exec AGENT_POD -- podenroll", which searches the
// image's PATH and not its entry point. And the agent looks for the plugin beside
// itself.
func TestTheImageHasEveryCommandOnItsPath(t *testing.T) {
	dockerfile, makefile := readDoc(t, "examples/deploy/Dockerfile"), readDoc(t, "Makefile")
	path := regexp.MustCompile(`(?m)^ENV PATH=(/[\w/]+)$`).FindStringSubmatch(dockerfile)
	commands, err := fs.ReadDir(module, "cmd")
	if path == nil || err != nil {
		t.Fatalf("error %v; the PATH is %q", err, path)
	}
	for _, command := range commands {
		name := command.Name()
		if !strings.Contains(dockerfile, "\nCOPY bin/"+name+" "+path[1]+"/\n") {
			t.Errorf("%s is not copied to a folder on the PATH:\n%s", name, dockerfile)
		}
		if !strings.Contains(makefile, " -o bin/"+name+" ./cmd/"+name+"\n") {
			t.Errorf("make image-binary does not build %s", name)
		}
	}
}
