package recorded

import (
	"fmt"
	"slices"
	"strings"
)

// storedFound is what a check found on a hook.
type storedFound struct {
	Interface, Point, Program, Bypassed string
	ID, Want                            uint32
}

func (f *storedFound) String() string {
	var what string
	switch f.ID {
	case 0:
		what = "no program of ours"
	case f.Want:
		what = "our program"
	default:
		what = fmt.Sprintf("the program %q (ID %d) in place of ours (ID %d)", f.Program, f.ID, f.Want)
	}
	if f.Bypassed != "" {
		what += ", and packets bypass it: " + f.Bypassed
	}
	return fmt.Sprintf("%s on %s %s", what, f.Interface, f.Point)
}

func describeFound(found []storedFound) string {
	texts := make([]string, len(found))
	for i := range found {
		texts[i] = found[i].String()
	}
	return strings.Join(texts, "; ")
}

// lacksAPart reports whether an inspection has found a part of the plan missing in a sandbox.
func (r *storedReport) lacksAPart() bool {
	missing := func(finding string) bool { return strings.HasPrefix(finding, "missing") }
	if len(r.Parts) > 0 {
		return r.Running && slices.ContainsFunc(r.Parts, func(part storedPart) bool { return !part.Surplus && missing(part.Is) })
	}
	return r.Running && (missing(r.Control) || missing(r.XDP) || missing(r.TC))
}
