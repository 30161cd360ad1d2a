package install

import (
	"encoding/json"
	"fmt"
	"os"

	"github.com/podenroll/podenroll/gate/cni/internal/wire"
)

// Chain is what a runtime finds of the plugin in the configuration that it picks.
type Chain struct {
	// Path is that configuration, and Network its name.
	Path, Network string
	// Inline and DropIn are the plugin's entries, or nil.
	Inline, DropIn *wire.Entry
	// DropInPath is where DropIn lies.
	DropInPath string
	// BinErr is why the runtime may not look for plugins in [Dirs.Bin].
	BinErr error
}

// ReadChain reads the first configuration in a folder. It changes nothing.
func ReadChain(dirs Dirs) (Chain, error) {
	paths, err := configFiles(dirs.Conf)
	if err != nil {
		return Chain{}, err
	}
	if len(paths) == 0 {
		return Chain{}, fmt.Errorf("%q has no CNI configuration", dirs.Conf)
	}
	n, err := readNetwork(paths[0])
	if err != nil {
		return Chain{}, err
	}
	if err := n.checkVersion(); err != nil {
		return Chain{}, err
	}
	chain := Chain{Path: n.path, Network: n.header.Name, BinErr: dirs.checkBin(n)}
	if entries := n.list.entries(); len(entries) > 0 {
		chain.Inline = &entries[0]
	}
	if !n.allowsDropIns() {
		return chain, nil
	}
	text, err := readFile(n.dropInPath())
	if isAbsent(err) {
		return chain, nil
	} else if err != nil {
		return Chain{}, err
	}
	var entry wire.Entry
	if json.Unmarshal(text, &entry) != nil || entry.Type != wire.PluginType {
		return Chain{}, fmt.Errorf("%q is damaged", n.dropInPath())
	}
	chain.DropIn, chain.DropInPath = &entry, n.dropInPath()
	return chain, nil
}

// CheckBinary returns the path of the plugin's binary, and an error unless the
// runtime could run it.
func CheckBinary(dirs Dirs) (string, error) {
	path := dirs.binary()
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return path, err
	case !info.Mode().IsRegular() || info.Mode()&0o100 == 0:
		return path, fmt.Errorf("%q is not executable", path)
	case info.Size() == 0:
		return path, fmt.Errorf("%q is empty", path)
	}
	return path, nil
}
