package replay

import (
	"bytes"
	"fmt"
	"iter"
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// To YAML, a step that is indented too far goes on with the value above it:
//
//	- create: shop/web
//	    - reboot
//
// This creates the pod "shop/web - reboot", and reboots nothing. The tree does not
// tell where a value's lines ended, so the values are looked up in the text.

// checkIndentation fails if an unquoted value has swallowed a step.
func (r *reader) checkIndentation(root *yaml.Node) {
	for i := 0; i < len(root.Content); i += 2 {
		key := root.Content[i].Value
		r.checkValues(root.Content[i+1], key == "name" || key == "recording")
	}
}

// checkValues checks n and all below it. Prose, such as a scenario's name or a
// recorded error, may be wrapped at any word.
func (r *reader) checkValues(n *yaml.Node, prose bool) {
	for _, child := range n.Content {
		r.checkValues(child, prose)
	}
	quoted := n.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0
	block := n.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0
	if r.problem != nil || n.Kind != yaml.ScalarNode || quoted || block && prose || !strings.ContainsAny(n.Value, " \n") {
		return
	}
	for number, line := range r.source.laterLines(n) {
		item, dashed := cutDash(line)
		if dashed && isVerb(item) || !prose && (dashed || isVerb(strings.TrimPrefix(line, "-"))) {
			cause := fmt.Sprintf("%.80q is indented too far, and so is part of the value on line %d: line it up with the steps, or put the value in quotes", line, n.Line)
			r.problem = invalid(number, cause)
			return
		}
	}
}

// cutDash returns what follows the dash of a list's item, if line is one.
func cutDash(line string) (item string, dashed bool) {
	item, dashed = strings.CutPrefix(line, "-")
	return item, dashed && (item == "" || item[0] == ' ' || item[0] == '\t')
}

func isVerb(word string) bool { return verbs[strings.TrimSpace(word)] != nil }

// source is a file's text, read from front to back.
type source struct {
	rest []byte
	// Where rest begins, as the YAML parser counts: from 1, and in characters.
	line, column int
}

// seek moves on to where a node begins.
func (s *source) seek(n *yaml.Node) {
	for len(s.rest) > 0 && (s.line < n.Line || s.line == n.Line && s.column < n.Column) {
		c, size := utf8.DecodeRune(s.rest)
		s.rest = s.rest[size:]
		s.column++
		if c == '\n' || c == '\u0085' || c == '\u2028' || c == '\u2029' {
			s.line++
			s.column = 1
		}
	}
}

// laterLines yields each line of an unquoted value but the first, with its
// number. Values must be asked for in the order of the file.
func (s *source) laterLines(n *yaml.Node) iter.Seq2[int, string] {
	const blank = " \t\n"
	return func(yield func(int, string) bool) {
		s.seek(n)
		text, number := s.rest, n.Line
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
