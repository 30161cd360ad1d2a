package replay

import (
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
)

// To YAML, a step that is indented too far goes on with the value above it:
//
//	- create: shop/web
//	    - reboot
//
// This creates the pod "shop/web - reboot", and reboots nothing.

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
	for number, line := range r.document.LaterLines(n) {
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
