package replay

import (
	"bytes"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// The size limit alone does not bound the reader's memory. The YAML parser builds
// a whole tree before any of it can be judged, at 170 bytes a node, and two bytes
// of a file can ask for two nodes. These limits keep what a bad file costs near
// what the largest good one does.
const (
	// maxMarks is above what a file of the largest size has if it is all steps or
	// entries. The densest is JSON's {"mark":{}}, with 5 marks in 12 bytes.
	maxMarks = 7_000_000
	// maxValues is more than a file without aliases can hold.
	maxValues = 16_000_000
)

// checkParseCost refuses a text whose tree would be too large.
//
// It counts the marks that make nodes, also within quotes and comments. Telling
// those apart would take a second parser, and wherever the two disagreed there
// would be no bound. A comma between braces counts once, and can make two nodes.
func checkParseCost(data []byte) *InputError {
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

	// The parser copies a %TAG directive's prefix into each node that has the tag.
	tags, number := bytes.Count(data, []byte("!")), 0
	for line := range bytes.Lines(data) {
		number++
		if bytes.Contains(line, []byte("%TAG")) && tags > maxFileSize/len(line) {
			return invalid(number, "with this %TAG directive expanded, the file is larger than the limit of 16 MiB")
		}
	}
	return nil
}

// upToFirstMisfit returns a list that ends with the first item that does not fit.
// Reading stops there at the latest, so what follows needs no room.
func upToFirstMisfit(list *yaml.Node, fits func(*yaml.Node) bool) *yaml.Node {
	i := slices.IndexFunc(list.Content, func(item *yaml.Node) bool { return !fits(item) })
	if i < 0 {
		return list
	}
	short := *list
	short.Content = list.Content[:i+1]
	return &short
}

// mayBeStep reports whether item has the name of a step.
func mayBeStep(item *yaml.Node) bool {
	name := resolve(item)
	if name.Kind == yaml.MappingNode && len(name.Content) == 2 {
		name = name.Content[0]
	}
	return isVerb(name.Value)
}

// mayBeEntry reports whether item has a "do", as every entry of a recording has.
func mayBeEntry(item *yaml.Node) bool {
	if item.Kind != yaml.MappingNode {
		return false
	}
	for pair := range slices.Chunk(item.Content, 2) {
		if strings.EqualFold(pair[0].Value, "do") && !isNull(pair[1]) { // as package json matches a key
			return true
		}
	}
	return false
}
