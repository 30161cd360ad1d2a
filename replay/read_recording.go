package replay

import (
	"encoding/json"
	"errors"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/podenroll/podenroll/fsm"
)

// maxEntryKeys is far more keys than any mapping in a recording has. Node.Decode
// compares each key of a mapping with every other.
const maxEntryKeys = 100

func (r *reader) entries(n *yaml.Node, s *Scenario) {
	list := upToFirstMisfit(n, mayBeEntry)
	r.recording(list, s)
	if list != n {
		r.fail(list.Content[len(list.Content)-1], `an entry of a recording needs "do"`)
	}
}

func (r *reader) recording(n *yaml.Node, s *Scenario) {
	if n.Kind != yaml.SequenceNode || len(n.Content) == 0 {
		r.fail(n, "a recording is a list of entries")
		return
	}
	entries := make([]json.RawMessage, len(n.Content))
	for i, item := range n.Content {
		entries[i] = r.entry(item)
		s.recordingLines = append(s.recordingLines, item.Line)
	}
	if r.problem != nil {
		return
	}
	var err error
	s.recording, err = fsm.ParseRecording(entries)
	var problem *fsm.RecordingError
	if errors.As(err, &problem) {
		r.fail(n.Content[problem.Index], strings.TrimPrefix(problem.Err.Error(), "json: "))
	}
}

// entry returns one entry as the JSON that package fsm reads.
func (r *reader) entry(n *yaml.Node) json.RawMessage {
	r.prepareForDecode(n)
	if r.problem != nil {
		return nil
	}
	var value any // only package fsm knows an entry's fields
	if err := n.Decode(&value); err != nil {
		r.fail(n, strings.Join(strings.Fields(err.Error()), " "))
		return nil
	}
	entry, err := json.Marshal(value)
	if err != nil {
		r.fail(n, "an entry of a recording has only what JSON can hold")
	}
	return entry
}

// prepareForDecode refuses what would make decoding cost more than the file's size.
// It also marks as text what only YAML takes for a date or a number, such as a pod
// named 2024-01-01.
func (r *reader) prepareForDecode(n *yaml.Node) {
	switch {
	case n.Kind == yaml.AliasNode:
		r.fail(n, "a recording has no aliases")
	case n.Kind == yaml.MappingNode && len(n.Content) > 2*maxEntryKeys:
		r.fail(n, "this has more keys than anything in a recording")
	case n.Kind == yaml.ScalarNode && n.Tag != "!!str" && !json.Valid([]byte(n.Value)):
		n.Tag = "!!str"
	}
	for _, child := range n.Content {
		r.prepareForDecode(child)
	}
}
