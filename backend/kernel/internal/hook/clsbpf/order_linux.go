package clsbpf

import (
	"slices"

	"github.com/cilium/ebpf"

	"github.com/podenroll/podenroll/backend/kernel/internal/failure"
	"github.com/podenroll/podenroll/backend/kernel/internal/hook"
	"github.com/podenroll/podenroll/backend/kernel/internal/rtnl"
)

// All parts share one priority, since at a later one a CNI's filter would come between them.

// For returns the mechanism for the filters of a named part, or of the built-in one.
func (m Mechanism) For(part string) Mechanism {
	if part != "" {
		m.Name += "-" + part
	}
	return m
}

// sharesPriority reports whether a's place among the parts is in our hands.
func (m Mechanism) sharesPriority(a Attachment) bool {
	return a.Filter.Priority == m.Priority && a.Filter.Protocol == rtnl.AllProtocols
}

// afterEarlierParts returns the first position in the list that no earlier part is behind.
func (m Mechanism) afterEarlierParts(h hook.Hook, list []Attachment) int {
	for i, a := range slices.Backward(list) {
		if m.sharesPriority(a) && h.RunsAfter(a.Found) {
			return i + 1
		}
	}
	return 0
}

// mustInsert reports whether the part has no filter yet that is behind the earlier parts.
func (m Mechanism) mustInsert(h hook.Hook, list []Attachment) bool {
	first := m.afterEarlierParts(h, list)
	own := slices.IndexFunc(list, func(a Attachment) bool { return a.Ours && m.sharesPriority(a) })
	return first > 0 && own < first
}

// insertBehind adds the wanted program behind the earlier parts. The kernel adds a filter only
// at the front, so their programs each move up by one filter. For c behind a and b:
//
//	a b  ->  a a b  ->  a b b  ->  a b c
//
// At every moment a packet meets all of them, and first meets them in order. So does one that is
// in a's or b's filter meanwhile, since a replaced filter still leads to its old successor. In any
// other filter ahead of them it would miss a program, so then each step waits for it.
func (m Mechanism) insertBehind(h hook.Hook, list []Attachment) error {
	route, on := target(h)
	overwriteAfterWait := func(on rtnl.TCHook, f rtnl.Filter, programFD int) error {
		if err := h.AwaitPackets(); err != nil {
			return err
		}
		return route.ReplaceFilter(on, f, programFD)
	}
	overwrite := route.ReplaceFilter
	write, vacant := route.AddFilter, m.filterAt(m.Priority, m.freeHandle(list))
	for _, a := range list {
		if !m.sharesPriority(a) {
			continue
		}
		if !h.RunsAfter(a.Found) {
			overwrite = overwriteAfterWait
			continue
		}
		prog, err := ebpf.NewProgramFromID(ebpf.ProgramID(a.ID))
		if err != nil {
			return failure.During("open an earlier part's program", err)
		}
		vacant.Name = a.Filter.Name
		err = write(on, vacant, prog.FD())
		prog.Close()
		if err != nil {
			return err
		}
		write, vacant = overwrite, m.filterAt(m.Priority, a.Filter.Handle)
	}
	return write(on, vacant, h.Want.FD())
}
