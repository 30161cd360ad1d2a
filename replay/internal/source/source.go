// Package source turns the bytes of a scenario file into YAML nodes that know their
// lines. It deals with how the file was saved, with syntax errors, and with what
// parsing may cost. It knows nothing of steps or entries.
package source

import (
	"encoding/json"
	"errors"
	"io"

	"go.yaml.in/yaml/v3"

	"github.com/podenroll/podenroll/internal/recordfile"
)

// MaxSize is the size of the largest file, in bytes.
const MaxSize = 16 << 20

// Error tells what is wrong with a file, and where.
type Error struct {
	Line  int // from 1
	Cause string
}

func invalid(line int, cause string) *Error { return &Error{Line: line, Cause: cause} }

// Document is a parsed file.
type Document struct {
	// Root is its top node, which is not null.
	Root *yaml.Node
	// State tells whether it is a recording that was cut short. Root then has its whole lines.
	State recordfile.State

	cursor cursor
}

// Parse returns the one document in a YAML or JSON file.
func Parse(data []byte) (*Document, *Error) {
	if len(data) > MaxSize {
		return nil, invalid(lineAt(data, MaxSize), "the file is larger than the limit of 16 MiB")
	}
	text, problem := toText(data)
	if problem != nil {
		return nil, problem
	}
	text, state := recordfile.Check(text)
	if state == recordfile.NoEntry {
		return nil, invalid(lineAt(text, len(text)), "the recording is truncated before the end of its first entry")
	}
	if problem := checkCharacters(text); problem != nil {
		return nil, problem
	}
	if json.Valid(text) {
		text = jsonAsYAML(text)
	}
	if problem := CheckCost(text); problem != nil {
		return nil, problem
	}
	root, problem := onlyDocument(text)
	if problem != nil {
		return nil, problem
	}
	return &Document{Root: root, State: state, cursor: cursor{rest: text, line: 1, column: 1}}, nil
}

// onlyDocument returns the root of the one document that is not empty.
func onlyDocument(data []byte) (*yaml.Node, *Error) {
	var root *yaml.Node
	input := &lineReader{rest: data}
	decoder := yaml.NewDecoder(input)
	for {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, invalid(1, "the file has no steps")
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, syntaxError(data, lineAt(data, len(data)-len(input.rest)), err)
		case len(document.Content) == 0 || IsNull(document.Content[0]):
		case root != nil:
			return nil, invalid(document.Line, "a second document begins here: put each scenario in a file of its own")
		default:
			root = document.Content[0]
		}
	}
}

// Resolve returns the node that an alias stands for, and any other node itself.
func Resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// IsNull reports whether a node is YAML's null, as a value that is left out is.
func IsNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == "!!null" }
