package source

import (
	"bytes"
	"iter"
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// The tree does not tell where the lines of a wrapped value ended, so this file
// looks values up in the text.

// cursor is a file's text, read from front to back.
type cursor struct {
	rest []byte
	// Where rest begins, as the YAML parser counts: from 1, and in characters.
	line, column int
}

// seek moves on to where a node begins.
func (c *cursor) seek(n *yaml.Node) {
	for len(c.rest) > 0 && (c.line < n.Line || c.line == n.Line && c.column < n.Column) {
		r, size := utf8.DecodeRune(c.rest)
		c.rest = c.rest[size:]
		c.column++
		if r == '\n' || r == '\u0085' || r == '\u2028' || r == '\u2029' {
			c.line++
			c.column = 1
		}
	}
}

// LaterLines yields each line of an unquoted value but the first, with its
// number. Values must be asked for in the order of the file.
func (d *Document) LaterLines(n *yaml.Node) iter.Seq2[int, string] {
	const blank = " \t\n"
	return func(yield func(int, string) bool) {
		d.cursor.seek(n)
		text, number := d.cursor.rest, n.Line
		skip := func(rest []byte) {
			number += bytes.Count(text[:len(text)-len(rest)], []byte("\n"))
			text = rest
		}
		skip(text[len(beforeValue.Find(text)):])

		// The value is its lines, with other blanks between them than in the text.
		value := strings.Trim(n.Value, blank)
		for first := true; value != ""; first = false {
			cut, _, _ := bytes.Cut(text[:min(len(text), len(value))], []byte("\n"))
			line := strings.TrimRight(string(cut), blank)
			if line == "" || !strings.HasPrefix(value, line) {
				return
			}
			if !first && !yield(number, line) {
				return
			}
			value = strings.TrimLeft(value[len(line):], blank)
			skip(bytes.TrimLeft(text[len(line):], blank))
		}
	}
}

// beforeValue matches what a node may have ahead of its text: an anchor, a tag,
// comments, and the header of a block.
var beforeValue = regexp.MustCompile(`^(?:[&!]\S*\s+|#.*\s+)*(?:[|>].*\s+)?`)
