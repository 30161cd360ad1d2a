package replay

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/podenroll/podenroll/replay/internal/source"
)

// maxValues bounds what aliases can make the reader do. It is more than a file
// without aliases can hold.
const maxValues = 16_000_000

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
	name := source.Resolve(item)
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
		if strings.EqualFold(pair[0].Value, "do") && !source.IsNull(pair[1]) { // as package json matches a key
			return true
		}
	}
	return false
}
