package e2e

import (
	"os"
	"path/filepath"
	"testing"
)

// cniDirs stand in for a node's CNI folders, so that no test touches the machine's.
type cniDirs struct{ conf, bin, socket string }

func newCNIDirs(t *testing.T) cniDirs {
	root, err := os.MkdirTemp("", "cni") // t.TempDir can be too long for a socket
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(root)) })
	d := cniDirs{filepath.Join(root, "net.d"), filepath.Join(root, "bin"), filepath.Join(root, "run", "gate.sock")}
	must(t, os.Mkdir(d.conf, 0o755))
	must(t, os.Mkdir(d.bin, 0o755))
	return d
}

func (d cniDirs) flags() []string {
	return []string{"--cni-conf-dir=" + d.conf, "--cni-bin-dir=" + d.bin, "--gate-socket=" + d.socket}
}
