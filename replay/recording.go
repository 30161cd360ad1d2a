package replay

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/podenroll/podenroll/fsm"
)

func (s *Scenario) writeRecording(b *bytes.Buffer) error {
	entries, err := s.recording.Entries()
	if err != nil {
		return err
	}
	b.WriteString("recording:\n")
	for _, entry := range entries {
		b.WriteString("  - ")
		for _, r := range string(entry) {
			// JSON lets through some control characters that YAML does not.
			if r < 0x10000 && !unicode.IsPrint(r) {
				fmt.Fprintf(b, `\u%04x`, r)
			} else {
				b.WriteRune(r)
			}
		}
		b.WriteByte('\n')
	}
	return nil
}

func (r *reader) recording(n *yaml.Node, s *Scenario) {
	if n.Kind != yaml.SequenceNode || len(n.Content) == 0 {
		r.fail(n, "a recording is a list of entries")
		return
	}
	entries := make([]json.RawMessage, len(n.Content))
	for i, item := range n.Content {
		entries[i], s.recordingLines = r.appendJSON(nil, item), append(s.recordingLines, item.Line)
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

func (r *reader) appendJSON(out []byte, n *yaml.Node) []byte {
	switch n.Kind {
	case yaml.MappingNode, yaml.SequenceNode:
		brackets, separators := "[]", ",,"
		if n.Kind == yaml.MappingNode {
			brackets, separators = "{}", ",:"
		}
		out = append(out, brackets[0])
		for i, child := range n.Content {
			if i > 0 {
				out = append(out, separators[i%2])
			}
			out = r.appendJSON(out, child)
		}
		return append(out, brackets[1])
	case yaml.ScalarNode:
		if n.Tag != "!!str" && json.Valid([]byte(n.Value)) {
			return append(out, n.Value...)
		}
		text, _ := json.Marshal(n.Value) // a string always marshals
		return append(out, text...)
	default:
		r.fail(n, "a recording has no aliases")
		return out
	}
}
