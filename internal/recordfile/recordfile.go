// Package recordfile has the lines of a recording's file that its writers and its reader must
// agree on.
//
// A file is whole if it ends with [End]. Since v0.1.0 wrote no such line, only a file that has
// [Promise] near its top is held to that. Both are comments, so the file is a scenario like any other.
package recordfile

import (
	"bytes"
	"encoding/json"
	"fmt"
	"unicode"
	"unicode/utf8"
)

// The lines, in the order of a file. The entries stand between List and End.
const (
	Version = "version: 1\n"
	Promise = "# This recording is truncated unless its last line is \"# end\".\n"
	List    = "recording:\n"
	End     = "# end\n"
)

// AppendEntries appends a line for each entry.
func AppendEntries(file []byte, entries []json.RawMessage) []byte {
	for _, entry := range entries {
		file = append(file, "  - "...)
		rest := []byte(entry)
		for i := bytes.IndexFunc(rest, needsEscape); i >= 0; i = bytes.IndexFunc(rest, needsEscape) {
			r, size := utf8.DecodeRune(rest[i:])
			file = fmt.Appendf(append(file, rest[:i]...), `\u%04x`, r)
			rest = rest[i+size:]
		}
		file = append(append(file, rest...), '\n')
	}
	return file
}

// needsEscape is true of the control characters that JSON lets through and YAML does not.
func needsEscape(r rune) bool { return r < 0x10000 && !unicode.IsPrint(r) }

// State tells whether a file is whole.
type State int

// The states.
const (
	// Unmarked is any file without the promise. It may be whole or not.
	Unmarked State = iota
	Whole
	Truncated
	// NoEntry is a file that is truncated before the end of its first entry.
	NoEntry
)

// Check returns a text's state, and the text without a last line that was cut in two.
func Check(text []byte) ([]byte, State) {
	const top = 4 << 10
	if !bytes.Contains(text[:min(len(text), top)], []byte("\n"+Promise)) {
		return text, Unmarked
	}
	if bytes.HasSuffix(bytes.TrimSpace(text), []byte("\n"+End[:len(End)-1])) {
		return text, Whole
	}
	text = text[:bytes.LastIndexByte(text, '\n')+1]
	if !bytes.Contains(text, []byte("- {")) {
		return text, NoEntry
	}
	return text, Truncated
}
