package install

import (
	"os"
	"path/filepath"
	"testing"
)

func TestNothingIsInstalledUntilTheBinFolderHoldsTheFirstPlugin(t *testing.T) {
	for name, files := range map[string]map[string]string{
		"a list":          {primaryName: primaryText},
		"a single plugin": {"05-single.conf": singleText},
		"only drop-ins":   {primaryName: `{"cniVersion": "1.1.0", "name": "pods"}`, "pods/10-a.conf": `{"type": "bridge"}`},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			n.dirs.TrustBin = false
			n.restart()
			for name, text := range files {
				n.write(name, text)
			}
			n.wantProblem(`lacks "bridge", the first plugin`)
			if chain, err := ReadChain(n.dirs); err != nil || chain.BinErr == nil || chain.Inline != nil || chain.DropIn != nil || n.dirs.HasGate() {
				t.Fatalf("%v: %+v", err, chain)
			}

			n.must(os.MkdirAll(n.dirs.Bin, 0o755))
			n.must(os.WriteFile(filepath.Join(n.dirs.Bin, "portmap"), nil, 0o755))
			n.wantProblem(`lacks "bridge"`)
			n.must(os.Symlink("/only/on/the/host/bridge", filepath.Join(n.dirs.Bin, "bridge")))
			n.ensure()
			if chain, err := ReadChain(n.dirs); err != nil || chain.BinErr != nil || chain.Inline == nil && chain.DropIn == nil {
				t.Errorf("%v: %+v", err, chain)
			}
		})
	}
}
