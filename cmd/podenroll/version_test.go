package main

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
)

func TestVersion(t *testing.T) {
	platform := fmt.Sprintf(" %s %s/%s\n", runtime.Version(), runtime.GOOS, runtime.GOARCH)
	expectOutput(t, "podenroll (devel)"+platform, "version")
	version = "v1.2.3"
	defer func() { version = "" }()
	expectOutput(t, "podenroll v1.2.3"+platform, "version")
	expectOutput(t, "podenroll v1.2.3"+platform, "--version")
}

// Each example must name a real command and real flags.
func TestEveryCommandHasExamplesThatParse(t *testing.T) {
	root := newRootCommand()
	for _, cmd := range append(root.Commands(), root) {
		examples := 0
		for line := range strings.Lines(cmd.Example) {
			for _, call := range strings.Split(line, "podenroll ")[1:] {
				examples++
				call, _, _ = strings.Cut(call, " | ")
				found, args, err := newRootCommand().Find(strings.Fields(call))
				if err == nil {
					err = found.ParseFlags(args)
				}
				if err != nil {
					t.Errorf("%s: %v", strings.TrimSpace(line), err)
				}
			}
		}
		if examples == 0 {
			t.Errorf("%s has no example", cmd.Name())
		}
	}
}
