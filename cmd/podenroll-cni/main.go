// Command podenroll-cni is the chained CNI plugin that holds a pod until it is
// enforced. The daemon installs it, and the container runtime runs it.
// docs/reference/gate-cni.md is the manual.
package main

import (
	"os"

	"github.com/podenroll/podenroll/gate/cni/plugin"
)

func main() { os.Exit(plugin.Main()) }
