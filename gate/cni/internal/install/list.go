package install

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"slices"

	"github.com/podenroll/podenroll/gate/cni/internal/wire"
)

// list is the text of a .conflist, with the place of each plugin in it. It is edited
// as text, so that taking our entry out gives the primary's own bytes back.
type list struct {
	text    []byte
	plugins []element
}

// element is a plugin's entry, at text[start:end].
type element struct {
	start, end int
	ours       bool
}

// parseList finds the plugins in a text that is known to be a JSON object.
func parseList(text []byte) (list, error) {
	l := list{text: text}
	decoder := json.NewDecoder(bytes.NewReader(text))
	if _, err := decoder.Token(); err != nil {
		return l, err
	}
	for decoder.More() {
		key, err := decoder.Token()
		if err != nil {
			return l, err
		}
		if key == "plugins" {
			l.plugins, err = parsePlugins(decoder) // of two such keys, a runtime takes the last
		} else {
			err = decoder.Decode(new(json.RawMessage))
		}
		if err != nil {
			return l, err
		}
	}
	return l, nil
}

func parsePlugins(decoder *json.Decoder) ([]element, error) {
	if open, err := decoder.Token(); err != nil || open != json.Delim('[') {
		return nil, errors.New(`its "plugins" is not a list`)
	}
	var plugins []element
	for decoder.More() {
		var raw json.RawMessage
		if err := decoder.Decode(&raw); err != nil {
			return nil, err
		}
		var plugin struct{ Type string }
		if err := json.Unmarshal(raw, &plugin); err != nil || plugin.Type == "" {
			return nil, errors.New(`one of its plugins has no "type"`)
		}
		end := int(decoder.InputOffset())
		plugins = append(plugins, element{start: end - len(raw), end: end, ours: plugin.Type == wire.PluginType})
	}
	_, err := decoder.Token()
	return plugins, err
}

// hasOthers reports whether the list has a plugin that ours could follow.
func (l list) hasOthers() bool {
	return slices.ContainsFunc(l.plugins, func(e element) bool { return !e.ours })
}

// entries returns our entries that can work: a first plugin gets no previous result.
func (l list) entries() []wire.Entry {
	var entries []wire.Entry
	for i, e := range l.plugins {
		var entry wire.Entry
		if e.ours && i > 0 && json.Unmarshal(l.text[e.start:e.end], &entry) == nil {
			entries = append(entries, entry)
		}
	}
	return entries
}

// hasOnly reports whether entry is our one entry in the list. Neither its layout nor
// its place after the first matters: another installer may reformat the file, and may
// insist on being last, and the two must not rewrite it in turns.
func (l list) hasOnly(entry wire.Entry) bool {
	ours := 0
	for _, e := range l.plugins {
		if e.ours {
			ours++
		}
	}
	return ours == 1 && reflect.DeepEqual(l.entries(), []wire.Entry{entry})
}

// edited returns the text without our entries, and with last at the end of the
// plugins unless it is nil.
func (l list) edited(last []byte) []byte {
	if len(l.plugins) == 0 {
		return l.text
	}
	text := slices.Clone(l.text[:l.plugins[0].start])
	isFirst := true
	for i, e := range l.plugins {
		if e.ours {
			continue
		}
		from := e.start
		if !isFirst {
			from = l.plugins[i-1].end // with the comma before it
		}
		text = append(text, l.text[from:e.end]...)
		isFirst = false
	}
	if last != nil {
		text = append(text, ",\n    "...)
		text = append(text, last...)
	}
	return append(text, l.text[l.plugins[len(l.plugins)-1].end:]...)
}
