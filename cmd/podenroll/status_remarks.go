package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/metrics"
)

// remark is something wrong with a hook that runs our program.
type remark struct {
	kind, cause string
	colour      colour
}

func remarksOn(h *metrics.Hook) []remark {
	var remarks []remark
	if h.Verdict != "" && h.Verdict != backend.Covered {
		remarks = append(remarks, remark{string(h.Verdict), h.Cause, verdictCell(h.Verdict).colour})
	}
	if len(h.Skipped) > 0 {
		cause := fmt.Sprintf("%q can return TC_ACT_OK, which skips %q: return TC_ACT_UNSPEC instead", h.Found.Name, h.Skipped[0].Name)
		remarks = append(remarks, remark{"skips others", cause, yellow})
	}
	return remarks
}

// about words a remark for a reader who knows the pod, and not the hook.
func (r remark) about(h *metrics.Hook) string {
	words := []string{r.kind, namedPart(h), h.Interface, h.Point, r.cause}
	return strings.Join(slices.DeleteFunc(words, func(word string) bool { return word == "" }), ": ")
}

// firstRemarks returns the first remark of each kind on a pod's hooks.
func firstRemarks(p *metrics.Pod) (texts []string) {
	seen := map[string]bool{}
	for i := range p.Hooks {
		for _, r := range remarksOn(&p.Hooks[i]) {
			if !seen[r.kind] {
				seen[r.kind] = true
				texts = append(texts, r.about(&p.Hooks[i]))
			}
		}
	}
	return texts
}

func verdictCell(verdict backend.Verdict) cell {
	switch verdict {
	case "":
		return cell{text: "-"}
	case backend.Covered:
		return cell{text: string(verdict)}
	case backend.Bypassed:
		return cell{string(verdict), red}
	default:
		return cell{string(verdict), yellow}
	}
}
