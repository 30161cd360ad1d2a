package install

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"

	"github.com/podenroll/podenroll/gate/cni/internal/wire"
)

// wrapper is our list around a single plugin. The runtime picks it, so other products'
// installers add their plugins to it too.
type wrapper struct {
	*network
	// copied is our copy of the single plugin. before and after are the others' entries.
	copied        json.RawMessage
	before, after []json.RawMessage
}

func readWrapper(path string) (wrapper, error) {
	n, err := readNetwork(path)
	if err != nil {
		return wrapper{}, err
	}
	w := wrapper{network: n}
	for _, e := range n.list.plugins {
		entry := n.text[e.start:e.end]
		var plugin struct{ Name string }
		switch {
		case e.ours:
		case w.copied != nil:
			w.after = append(w.after, entry)
		case json.Unmarshal(entry, &plugin) == nil && plugin.Name == n.header.Name:
			w.copied = entry
		default:
			w.before = append(w.before, entry)
		}
	}
	if w.copied == nil {
		w.before, w.after = nil, w.before
	}
	return w, nil
}

func (w wrapper) hasForeignPlugins() bool { return len(w.before)+len(w.after) > 0 }

// isCurrent ignores the layout, for the reason that [list.hasOnly] gives.
func (w wrapper) isCurrent(single *network, entry wire.Entry) bool {
	var have, want map[string]any
	return w.header.Name == single.header.Name && w.header.CNIVersion == single.header.CNIVersion && w.list.hasOnly(entry) &&
		json.Unmarshal(w.copied, &have) == nil && json.Unmarshal(single.text, &want) == nil && reflect.DeepEqual(have, want)
}

// around returns the wrapper's text with a new copy of single, and entry last. The zero
// wrapper gives a list of only those two.
func (w wrapper) around(single *network, entry []byte) ([]byte, error) {
	fields := map[string]json.RawMessage{"loadOnlyInlinedPlugins": []byte("true")} // as for the single plugin
	if w.network != nil {
		if err := json.Unmarshal(w.text, &fields); err != nil {
			return nil, err
		}
	}
	plugins, err := json.Marshal(slices.Concat(w.before, []json.RawMessage{single.text}, w.after, []json.RawMessage{entry}))
	if err != nil {
		return nil, err
	}
	fields["plugins"] = plugins
	fields["name"] = fmt.Appendf(nil, "%q", single.header.Name)
	fields["cniVersion"] = fmt.Appendf(nil, "%q", single.header.CNIVersion)
	text, err := json.MarshalIndent(fields, "", "  ")
	return append(text, '\n'), err
}

func (in *Installer) ensureWrapper(single *network, entry []byte) error {
	path := wrapperPath(single.path)
	w, err := readWrapper(path)
	if err != nil {
		err = in.disk.retireWrapper(path)
	} else if w.isCurrent(single, in.entry) {
		return nil
	}
	if err != nil {
		return err
	}
	text, err := w.around(single, entry)
	if err != nil {
		return err
	}
	if w.network == nil {
		return in.disk.ensure(path, text, 0o600) // the copy may hold a secret
	}
	return in.disk.edit(path, w.text, text)
}

// retireWrapper takes a wrapper from the runtime's sight. One that may hold another
// product's entry is kept as NAME.saved-N.
func (d *disk) retireWrapper(path string) error {
	info, err := os.Lstat(path)
	if isAbsent(err) {
		return nil
	} else if err != nil {
		return err
	}
	if w, err := readWrapper(path); info.Size() == 0 || err == nil && !w.hasForeignPlugins() {
		return d.remove(path)
	}
	for i := 1; ; i++ {
		saved := fmt.Sprintf("%s.saved-%d", path, i)
		if _, err := os.Lstat(saved); err == nil {
			continue
		}
		if err := os.Rename(path, saved); err != nil {
			return err
		}
		d.changed = true
		return d.syncDir(filepath.Dir(path))
	}
}
