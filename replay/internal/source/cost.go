package source

import (
	"bytes"
	"cmp"
)

// The size limit alone does not bound memory. The YAML parser builds a whole tree
// before any of it can be judged, at 170 bytes a node, and two bytes of a file can
// ask for two nodes.
//
// maxMarks keeps what a bad file costs near what the largest good one does. It is
// above what a file of the largest size has if it is all steps or entries. The
// densest is JSON's {"mark":{}}, with 5 marks in 12 bytes.
const maxMarks = 7_000_000

// CheckCost refuses a text whose tree would be too large. [Parse] calls it.
func CheckCost(text []byte) *Error {
	return cmp.Or(checkMarks(text), checkTagDirectives(text))
}

// checkMarks counts the marks that make nodes, also within quotes and comments. Telling
// those apart would take a second parser, and wherever the two disagreed there
// would be no bound. A comma between braces counts once, and can make two nodes.
func checkMarks(data []byte) *Error {
	marks := 0
	for i, c := range data {
		switch c {
		case ',', '[', '{':
			marks++
		case ':', '?':
			marks += 2 // a key and a value
		case '#':
			if i == 0 || data[i-1] != '#' {
				marks += 2 // the parser keeps a comment, at the cost of two nodes
			}
		case '-':
			if i+1 == len(data) || data[i+1] <= ' ' || data[i+1] >= 0x80 { // YAML has line breaks beyond ASCII
				marks++
			}
		}
		if marks > maxMarks {
			return invalid(lineAt(data, i), "the file has more keys, list items and comments than the limit of 7 million")
		}
	}
	return nil
}

// checkTagDirectives allows for the parser copying a %TAG directive's prefix into
// each node that has the tag.
func checkTagDirectives(data []byte) *Error {
	tags, number := bytes.Count(data, []byte("!")), 0
	for line := range bytes.Lines(data) {
		number++
		if bytes.Contains(line, []byte("%TAG")) && tags > MaxSize/len(line) {
			return invalid(number, "with this %TAG directive expanded, the file is larger than the limit of 16 MiB")
		}
	}
	return nil
}
