package install

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/podenroll/podenroll/gate/cni/internal/wire"
)

// checkBin fails unless Bin holds one of a network's own plugins. Nothing else shows
// that the runtime looks there, and a plugin that it cannot find fails every pod.
func (d Dirs) checkBin(n *network) error {
	if d.TrustBin {
		return nil
	}
	types := n.pluginTypes()
	if len(types) == 0 {
		return fmt.Errorf("%q has no plugin for ours to follow", n.path)
	}
	for _, name := range types {
		if info, err := os.Stat(filepath.Join(d.Bin, name)); err == nil && info.Mode().IsRegular() {
			return nil
		}
	}
	return fmt.Errorf("%q holds none of the plugins %q of %q: they have not come yet, or it is not the runtime's folder of plugins", d.Bin, types, n.path)
}

// pluginTypes returns the types of the network's plugins, with its drop-ins and
// without ours.
func (n *network) pluginTypes() []string {
	if !isList(n.path) {
		return []string{n.header.Type}
	}
	var types []string
	add := func(entry []byte) {
		var plugin struct{ Type string }
		if json.Unmarshal(entry, &plugin) == nil && plugin.Type != "" && plugin.Type != wire.PluginType {
			types = append(types, plugin.Type)
		}
	}
	for _, e := range n.list.plugins {
		add(n.text[e.start:e.end])
	}
	if n.allowsDropIns() {
		dropIns, _ := configFiles(filepath.Dir(n.dropInPath())) // most networks have no such folder
		for _, path := range dropIns {
			if text, err := readFile(path); err == nil && filepath.Ext(path) == ".conf" {
				add(text)
			}
		}
	}
	return types
}
