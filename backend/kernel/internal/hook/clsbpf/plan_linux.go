package clsbpf

import (
	"fmt"
	"slices"

	"github.com/podenroll/podenroll/backend/kernel/internal/hook"
	"github.com/podenroll/podenroll/backend/kernel/internal/programs"
	"github.com/podenroll/podenroll/backend/kernel/internal/rtnl"
)

// action is what it takes to have the wanted program in a filter.
type action uint8

const (
	keep action = iota
	replace
	add
)

// plan is how Place gets from a list of filters to the wanted one.
type plan struct {
	action action
	// filter is the one to keep, replace or add.
	filter rtnl.Filter
	// inTheWay has filters of ours for a single protocol, which cannot share their
	// priority with the one to add. If there are any, spare is a free place.
	inTheWay []rtnl.Filter
	spare    rtnl.Filter
	// rest has the attachments that the plan does not touch.
	rest []Attachment
}

func (m Mechanism) plan(list []Attachment, want *programs.Program) (plan, error) {
	var inTheWay []rtnl.Filter
	for _, a := range list {
		f := a.Filter
		if f.Priority != m.Priority {
			continue
		}
		switch {
		case a.Ours && m.AsConfigured(f) && a.Is(want):
			return plan{action: keep, filter: f, rest: without(list, f)}, nil
		case a.Ours && f.Protocol == rtnl.AllProtocols:
			return plan{action: replace, filter: m.filterAt(f.Priority, f.Handle), rest: without(list, f)}, nil
		case a.Ours || a.Sibling && f.Protocol != rtnl.AllProtocols:
			inTheWay = append(inTheWay, f)
		case f.Kind != rtnl.KindBPF || f.Protocol != rtnl.AllProtocols:
			// The filters of one priority share their kind and protocol.
			return plan{}, fmt.Errorf("priority %d is taken by the %s filter %q, which cannot share it: %s", f.Priority, f.Kind, a.Name, m.remedy())
		}
	}
	handle := m.freeHandle(list)
	p := plan{action: add, filter: m.filterAt(m.Priority, handle), inTheWay: inTheWay, rest: without(list, inTheWay...)}
	if len(inTheWay) > 0 {
		p.spare = m.filterAt(m.freePriority(list), handle)
	}
	return p, nil
}

// Ahead returns the part of the list that runs before the filter which Place leaves.
// The kernel puts a new one first among those of its priority.
func (m Mechanism) Ahead(h hook.Hook, list []Attachment) []Attachment {
	if m.mustInsert(h, list) {
		return list[:m.afterEarlierParts(h, list)]
	}
	isReused := func(a Attachment) bool {
		return a.Ours && a.Filter.Priority == m.Priority && a.Filter.Protocol == rtnl.AllProtocols
	}
	if reused := slices.IndexFunc(list, isReused); reused >= 0 {
		return list[:reused]
	}
	return slices.DeleteFunc(slices.Clone(list), func(a Attachment) bool { return a.Filter.Priority >= m.Priority })
}

// remedy is for a priority that is taken. A later one would let that filter decide first.
func (m Mechanism) remedy() string {
	if m.Priority > 1 {
		return "choose a lower Config.TCPriority"
	}
	return "use Inbound or Outbound, or TCX; at a higher TCPriority that filter could take packets first"
}

func (m Mechanism) filterAt(priority uint16, handle uint32) rtnl.Filter {
	return rtnl.Filter{Priority: priority, Protocol: rtnl.AllProtocols, Handle: handle, Name: m.Name}
}

// freeHandle returns the first handle, from ours on, that our priority has free.
func (m Mechanism) freeHandle(list []Attachment) uint32 {
	handle := m.Handle
	takesIt := func(a Attachment) bool { return a.Filter.Priority == m.Priority && a.Filter.Handle == handle }
	for slices.ContainsFunc(list, takesIt) {
		handle++
	}
	return handle
}

// freePriority returns the first priority, from ours on, that has no filter. Zero
// would leave the choice to the kernel.
func (m Mechanism) freePriority(list []Attachment) uint16 {
	priority := m.Priority
	takesIt := func(a Attachment) bool { return a.Filter.Priority == priority }
	for priority == 0 || slices.ContainsFunc(list, takesIt) {
		priority++
	}
	return priority
}

func without(list []Attachment, filters ...rtnl.Filter) []Attachment {
	return slices.DeleteFunc(slices.Clone(list), func(a Attachment) bool { return slices.Contains(filters, a.Filter) })
}
