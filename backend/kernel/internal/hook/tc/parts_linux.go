package tc

import (
	"slices"
	"strings"

	"github.com/podenroll/podenroll/backend/kernel/internal/hook"
	"github.com/podenroll/podenroll/backend/kernel/internal/hook/tcx"
	"github.com/podenroll/podenroll/backend/kernel/internal/programs"
)

// attribute tells the part's own attachments from those of its siblings. A link belongs to the
// part that has pinned it, and a filter to the one that it is named for. What has neither, as
// earlier code's, goes to the part that wants its very program, or else to the built-in one.
func (d *Driver) attribute(h hook.Hook, c *chain) error {
	if !h.MayHaveSiblings() {
		return nil
	}
	if err := attributeLinks(h, c.netkit, c.tcx); err != nil {
		return err
	}
	for i := range c.filters {
		a := &c.filters[i]
		part, named := strings.CutPrefix(a.Filter.Name, d.ClsBPF.Name+"-")
		switch {
		case a.Filter.Name == d.ClsBPF.Name:
			part = ""
		case !named || !h.KnowsPart(part):
			part = partThatWants(h, a.Found)
		}
		assign(h, &a.Found, part)
	}
	return nil
}

func attributeLinks(h hook.Hook, lists ...[]tcx.Attachment) error {
	if !slices.ContainsFunc(lists, func(list []tcx.Attachment) bool { return len(list) > 0 }) {
		return nil
	}
	parts, err := h.Ledger.PartsOfLinks(h.Point, h.Interface.Index)
	if err != nil {
		return err
	}
	for _, list := range lists {
		for i := range list {
			part, pinned := parts[list[i].Link]
			if !pinned {
				part = partThatWants(h, list[i].Found)
			}
			assign(h, &list[i].Found, part)
		}
	}
	return nil
}

func partThatWants(h hook.Hook, found programs.Found) string {
	for _, m := range h.Chain {
		if found.Is(m.Program) {
			return m.Part
		}
	}
	return ""
}

func assign(h hook.Hook, found *programs.Found, part string) {
	if found.Ours && part != h.Part {
		found.Ours, found.Sibling, found.Part = false, true, part
	}
}
