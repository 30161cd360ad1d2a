package tcx

import (
	"cmp"
	"errors"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend/kernel/internal/bpflink"
	"github.com/podenroll/podenroll/backend/kernel/internal/failure"
	"github.com/podenroll/podenroll/backend/kernel/internal/hook"
	"github.com/podenroll/podenroll/backend/kernel/internal/pins"
	"github.com/podenroll/podenroll/backend/kernel/internal/programs"
)

// Mechanism lists, places and removes TCX programs.
type Mechanism struct {
	// Netkit makes it work on a netkit's peer hook, which has the same interface.
	Netkit bool
	// Last puts a new link behind the programs that are there, and not ahead.
	Last     bool
	Programs *programs.Identifier
	Pins     *pins.Store
	// LastPinnedAt returns the link that is known to have had a pin, or zero.
	LastPinnedAt func(path string) link.ID
}

// Attachment is a program on a TCX hook.
type Attachment struct {
	programs.Found
	// Link is zero if the program was attached without one.
	Link link.ID
}

// Available reports whether the kernel has TCX.
func Available() (bool, error) {
	const loopback = 1 // which every namespace has
	_, err := link.QueryPrograms(link.QueryOptions{Target: loopback, Attach: ebpf.AttachTCXIngress})
	if errors.Is(err, unix.EINVAL) || errors.Is(err, ebpf.ErrNotSupported) {
		return false, nil
	}
	return err == nil, failure.During("probe for TCX", err)
}

// Probe attaches prog to an interface of the thread's namespace, and lets go of it.
func Probe(prog *ebpf.Program, index int) error {
	attached, err := link.AttachTCX(link.TCXOptions{Program: prog, Interface: index, Attach: ebpf.AttachTCXIngress})
	if err != nil {
		return err
	}
	return attached.Close()
}

func (m Mechanism) attachType(h hook.Hook) ebpf.AttachType {
	switch {
	case m.Netkit:
		return ebpf.AttachNetkitPeer
	case h.Point.Egress():
		return ebpf.AttachTCXEgress
	}
	return ebpf.AttachTCXIngress
}

// List returns the hook's TCX programs in the order in which they run.
func (m Mechanism) List(h hook.Hook) ([]Attachment, error) {
	ns, index := h.Target()
	var linked []link.AttachedProgram
	err := ns.Run(func() (err error) {
		linked, err = programs.Query(index, m.attachType(h))
		return err
	})
	if err != nil {
		return nil, err
	}
	list := make([]Attachment, 0, len(linked))
	for _, attached := range linked {
		found, err := m.Programs.Identify(attached.ID)
		if err != nil {
			return nil, err
		}
		id, _ := attached.LinkID()
		list = append(list, Attachment{Found: found, Link: id})
	}
	return list, nil
}

// Place leaves the wanted program in a pinned link, a listed one if possible. It
// returns the rest of the list, and removes none of that.
func (m Mechanism) Place(h hook.Hook, list []Attachment) (rest []Attachment, err error) {
	list, err = takeFromSibling(h, list)
	if err != nil {
		return nil, err
	}
	pinned, err := h.Ledger.OpenLink(h.Pin())
	if err != nil {
		return nil, err
	}
	defer pinned.Close()
	chosen, ok := linkToReuse(list, h.Want, cmp.Or(pinned.ID, m.lastPinned(h, list)))
	if !ok {
		return list, m.newLink(h, h.Want, list)
	}
	rest = slices.DeleteFunc(slices.Clone(list), func(a Attachment) bool { return a.Link == chosen })
	if at := slices.IndexFunc(list, func(a Attachment) bool { return a.Link == chosen }); at < afterEarlierParts(h, list) {
		return rest, m.moveBehind(h, list, list[at])
	}
	if chosen == pinned.ID {
		return rest, pinned.SwitchTo(h.Want.Program, h.Want.ID)
	}

	unpinned, err := bpflink.OpenByID(chosen)
	if err != nil {
		return nil, err
	}
	defer unpinned.Close()
	if !unpinned.Attached() { // it has died since it was listed
		return list, m.newLink(h, h.Want, list)
	}
	if err := h.Ledger.PinLink(h.Pin(), unpinned); err != nil {
		return nil, err
	}
	return rest, unpinned.SwitchTo(h.Want.Program, h.Want.ID)
}

// lastPinned returns the listed link that has lost the part's pin, unless another part has it now.
func (m Mechanism) lastPinned(h hook.Hook, list []Attachment) link.ID {
	if len(list) == 0 {
		return 0
	}
	last := m.LastPinnedAt(h.Ledger.PathOf(h.Pin()))
	if slices.ContainsFunc(list, func(a Attachment) bool { return a.Link == last && !a.Sibling }) {
		return last
	}
	return 0
}

// Ahead returns the part of the list that runs before the link which Place leaves.
func (m Mechanism) Ahead(h hook.Hook, list []Attachment) []Attachment {
	if reused := slices.IndexFunc(list, func(a Attachment) bool { return a.Ours && a.Link != 0 }); reused >= afterEarlierParts(h, list) {
		return list[:reused]
	}
	return list[:m.position(h, list)]
}

var errDetached = errors.New("the link was detached right after it was made")

// linkToReuse chooses the link that is to run want.
func linkToReuse(list []Attachment, want *programs.Program, pinned link.ID) (link.ID, bool) {
	preferences := [...]func(Attachment) bool{
		// The kernel allows a program once on a hook, so no other link could take it.
		func(a Attachment) bool { return a.Is(want) },
		// The pinned link is ours, whatever a third party may have put into it.
		func(a Attachment) bool { return a.Link == pinned },
		func(a Attachment) bool { return a.Ours },
	}
	for _, prefers := range preferences {
		for _, a := range list {
			if a.Link != 0 && prefers(a) {
				return a.Link, true
			}
		}
	}
	return 0, false
}

// newLink attaches prog at the part's place in the list, and gives that link the part's pin.
func (m Mechanism) newLink(h hook.Hook, prog *programs.Program, list []Attachment) error {
	anchor := m.anchor(h, list)
	ns, index := h.Target()
	var attached link.Link
	err := ns.Run(func() (err error) {
		if m.Netkit {
			attached, err = link.AttachNetkit(link.NetkitOptions{Interface: index, Program: prog.Program, Attach: m.attachType(h), Anchor: anchor})
		} else {
			attached, err = link.AttachTCX(link.TCXOptions{Interface: index, Program: prog.Program, Attach: m.attachType(h), Anchor: anchor})
		}
		return err
	})
	if err != nil {
		return err
	}
	defer attached.Close()
	if m.Netkit && h.HasPin() { // taking the pin detaches a TCX link, which packets meet later
		if err := h.AwaitPackets(); err != nil {
			return err
		}
	}
	return h.Ledger.PinLink(h.Pin(), attached)
}

// Remove takes a listed program off the hook. A pin of its link stays.
func (m Mechanism) Remove(h hook.Hook, a Attachment) error {
	if a.Link == 0 {
		return m.detachProgram(h, ebpf.ProgramID(a.ID))
	}
	attached, err := bpflink.OpenByID(a.Link)
	if err != nil {
		return err
	}
	defer attached.Close()
	return attached.Detach()
}

func (m Mechanism) detachProgram(h hook.Hook, id ebpf.ProgramID) error {
	prog, err := ebpf.NewProgramFromID(id)
	if err != nil {
		return err
	}
	defer prog.Close()
	ns, index := h.Target()
	return ns.Run(func() error {
		return link.RawDetachProgram(link.RawDetachProgramOptions{Target: index, Program: prog, Attach: m.attachType(h)})
	})
}
