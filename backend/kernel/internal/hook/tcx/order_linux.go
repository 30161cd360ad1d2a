package tcx

import (
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"

	"github.com/podenroll/podenroll/backend/kernel/internal/failure"
	"github.com/podenroll/podenroll/backend/kernel/internal/hook"
	"github.com/podenroll/podenroll/backend/kernel/internal/programs"
)

// afterEarlierParts returns the first position in the list that no earlier part is behind.
func afterEarlierParts(h hook.Hook, list []Attachment) int {
	for i, a := range slices.Backward(list) {
		if h.RunsAfter(a.Found) {
			return i + 1
		}
	}
	return 0
}

// position returns where in the list a new link goes.
func (m Mechanism) position(h hook.Hook, list []Attachment) int {
	first := afterEarlierParts(h, list)
	if !m.Last {
		return first
	}
	// A sibling from here on is a later part, or one of the last plan, which could end the chain.
	if later := slices.IndexFunc(list[first:], func(a Attachment) bool { return a.Sibling }); later >= 0 {
		return first + later
	}
	return len(list)
}

// anchor names that position to the kernel, by a program of ours or an end of the hook.
func (m Mechanism) anchor(h hook.Hook, list []Attachment) link.Anchor {
	switch at := m.position(h, list); {
	case m.Last && at == len(list):
		return link.Tail()
	case m.Last:
		return link.BeforeProgramByID(ebpf.ProgramID(list[at].ID))
	case at == 0:
		return link.Head()
	default:
		return link.AfterProgramByID(ebpf.ProgramID(list[at-1].ID))
	}
}

// moveBehind puts the part behind those that the plan has before it. A link cannot move, and
// a hook takes a program only once, so a stand-in that jumps to it bridges the change:
//  1. Attach the stand-in at the new place, and give that link the pin.
//  2. Detach the old link.
//  3. Switch the new link to the program itself.
func (m Mechanism) moveBehind(h hook.Hook, list []Attachment, old Attachment) error {
	pin := func(id ebpf.ProgramID, table *ebpf.Map) error { return m.Pins.PinProgram(id, table) }
	standIn, err := programs.LoadStandIn(h.Want.Program, m.Programs.Owner, pin)
	if err != nil {
		return failure.During("load a stand-in, to change the order of the parts", err)
	}
	defer standIn.Close()
	if err := m.newLink(h, standIn, list); err != nil {
		return err // a link may run the stand-in, which then needs its pin
	}
	if err := m.Remove(h, old); err != nil {
		return err
	}
	moved, err := h.Ledger.OpenLink(h.Pin())
	if err != nil {
		return err
	}
	defer moved.Close()
	if !moved.Attached() {
		return errDetached
	}
	if err := moved.SwitchTo(h.Want.Program, h.Want.ID); err != nil {
		return err
	}
	// A packet may still be in the stand-in, whose jump table is emptied with its pin.
	if err := h.AwaitPackets(); err != nil {
		return err
	}
	return m.Pins.UnpinProgram(standIn.ID)
}

// takeFromSibling makes another part's link this one's, if it runs the wanted program: the
// hook would not take that a second time. It returns the list as it then stands.
func takeFromSibling(h hook.Hook, list []Attachment) ([]Attachment, error) {
	i := slices.IndexFunc(list, func(a Attachment) bool { return a.Sibling && a.Link != 0 && a.Is(h.Want) })
	if i < 0 {
		return list, nil
	}
	theirs := h.Pin()
	theirs.Part = list[i].Part
	if h.Ledger.Has(theirs) {
		if err := h.Ledger.MovePin(theirs, h.Pin()); err != nil {
			return nil, err
		}
	}
	list = slices.Clone(list)
	list[i].Ours, list[i].Sibling = true, false
	return list, nil
}
