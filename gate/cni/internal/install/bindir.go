package install

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/podenroll/podenroll/gate/cni/internal/wire"
)

// checkBin fails unless Bin holds a network's first plugin. Nothing else shows
// that the runtime looks there, and a plugin that it cannot find fails every pod.
func (d Dirs) checkBin(n *network) error {
	if d.TrustBin {
		return nil
	}
	types := n.pluginTypes()
	if len(types) == 0 {
		return fmt.Errorf("%q has no plugin for ours to follow", n.path)
	}
	// Only the first counts, since any folder may hold stock plugins such as portmap. It may
	// be a link to a place that only the host sees.
	if info, err := os.Lstat(filepath.Join(d.Bin, types[0])); err == nil && !info.IsDir() {
		return nil
	}
	return fmt.Errorf("%q lacks %q, the first plugin of %q: that has not come yet, or it is not the runtime's folder of plugins", d.Bin, types[0], n.path)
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
