package kernel

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend"
)

// withUnpinnedXDPLink calls use with the link that holds the hook, which runs a
// program of ours and has no pin that we can see.
//
// The kernel tells a link's interface index and not its namespace, and most pods
// have the same index and program. So the links in question are switched, one
// by one, to a stand-in that only jumps to their program, until the stand-in
// shows on this interface; then all are switched back. No packet of any pod is
// judged differently meanwhile.
func (h hook) withUnpinnedXDPLink(use func(openLink) error) error {
	h.b.adopting.Lock()
	defer h.b.adopting.Unlock()
	// The search for another pod's link may have had a stand-in here just now.
	id, err := h.xdpNow()
	if err != nil {
		return err
	}
	if _, ours, err := h.b.identify(id); !ours {
		return backend.Join(err, errLinkNotFound)
	}
	suspects, err := h.b.unpinnedXDPLinks(h.device.index, id)
	defer func() {
		for _, l := range suspects {
			l.close()
		}
	}()
	if err != nil {
		return err
	}
	if len(suspects) == 0 {
		return errLinkNotFound
	}
	l, err := h.pickOut(suspects, id)
	if err != nil {
		return err
	}
	return use(l)
}

// errLinkNotFound passes by itself when the link was about to die, as it is just
// after its pin was removed.
var errLinkNotFound = fmt.Errorf("a link without a pin holds the XDP hook: %w", unix.EBUSY)

func (h hook) xdpNow() (ebpf.ProgramID, error) {
	devices, err := h.ns.devices()
	if i := slices.IndexFunc(devices, func(d device) bool { return d.index == h.device.index }); i >= 0 {
		return devices[i].xdp, nil
	}
	return 0, err
}

// unpinnedXDPLinks opens the links that run a program on an interface with the
// given index, and that no marker has a pin for.
func (b *Backend) unpinnedXDPLinks(index int, id ebpf.ProgramID) ([]openLink, error) {
	known := map[link.ID]bool{}
	for _, uid := range b.store.uids() {
		for _, m := range b.store.markers(uid) {
			l, err := openPinned(m.file(entry{point: pointXDP, index: index}))
			if err != nil {
				return nil, err
			}
			l.close()
			known[l.id] = true
		}
	}
	var links []openLink
	var all link.Iterator
	defer all.Close()
	for all.Next() {
		if known[all.ID] {
			continue
		}
		// An error is from a kind of link that is of no interest.
		l, _ := describe(all.Take(), nil)
		if l.xdp && l.index == index && l.program == id {
			links = append(links, l)
		} else {
			l.close()
		}
	}
	return links, during("list links", all.Err())
}

func (h hook) pickOut(suspects []openLink, id ebpf.ProgramID) (found openLink, err error) {
	original, err := ebpf.NewProgramFromID(id)
	if err != nil {
		return openLink{}, during("open the attached XDP program", err)
	}
	defer release(original)
	standIn, err := h.b.loadStandIn(original)
	if err != nil {
		return openLink{}, during("load a stand-in for the attached XDP program", err)
	}
	defer release(standIn)

	var switched []openLink
	defer func() {
		var failed error
		for _, l := range switched {
			failed = backend.Join(failed, swap(l, standIn.Program, original))
		}
		if failed == nil {
			failed = remove(h.b.store.programPath(standIn.id))
		}
		err = backend.Join(err, failed)
	}()
	for _, l := range suspects {
		if err := swap(l, original, standIn.Program); err != nil {
			return openLink{}, err
		}
		switched = append(switched, l)
		if now, err := h.xdpNow(); err != nil || now == standIn.id {
			return l, err
		}
	}
	return openLink{}, errLinkNotFound
}

// swap switches a link's program, unless the link has died or runs another by
// now.
func swap(l openLink, from, to *ebpf.Program) error {
	updater, ok := l.Link.(interface {
		UpdateArgs(link.RawLinkUpdateOptions) error
	})
	if !ok {
		return fmt.Errorf("update a link: %w", ebpf.ErrNotSupported)
	}
	err := updater.UpdateArgs(link.RawLinkUpdateOptions{New: to, Old: from, Flags: unix.BPF_F_REPLACE})
	if errors.Is(err, unix.ENOLINK) || errors.Is(err, unix.EPERM) { // EPERM: Old does not match
		return nil
	}
	return err
}

// loadStandIn loads a program that does what target does, under another ID. Its
// jump table is pinned as its record among the folder's programs: if the daemon
// is killed now, it goes on working, and the next daemon knows it as ours.
func (b *Backend) loadStandIn(target *ebpf.Program) (standIn *program, err error) {
	// The table takes only a program whose properties match those of its user.
	for _, flags := range [...]uint32{0, unix.BPF_F_XDP_HAS_FRAGS} {
		for _, attach := range [...]ebpf.AttachType{ebpf.AttachXDP, ebpf.AttachNone} {
			if standIn, err = b.tryStandIn(target, flags, attach); !errors.Is(err, unix.EINVAL) {
				return standIn, err
			}
		}
	}
	return nil, err
}

func (b *Backend) tryStandIn(target *ebpf.Program, flags uint32, attach ebpf.AttachType) (*program, error) {
	const xdpDrop = 1
	table, err := ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.ProgramArray, KeySize: 4, ValueSize: 4, MaxEntries: 1})
	if err != nil {
		return nil, err
	}
	defer release(table)
	loaded, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Name: "podenroll_jump", Type: ebpf.XDP, AttachType: attach, Flags: flags, License: "Apache-2.0",
		Instructions: asm.Instructions{
			asm.LoadMapPtr(asm.R2, table.FD()),
			asm.Mov.Imm(asm.R3, 0),
			asm.FnTailCall.Call(),
			asm.Mov.Imm(asm.R0, xdpDrop),
			asm.Return(),
		},
	})
	if err != nil {
		return nil, err
	}
	defer release(loaded)
	if err := table.Put(uint32(0), target); err != nil {
		return nil, err
	}
	standIn, err := holdProgram(loaded)
	if err != nil {
		return nil, err
	}
	if err := table.Pin(b.store.programPath(standIn.id)); err != nil {
		release(standIn)
		return nil, err
	}
	b.store.learn(standIn.id)
	return standIn, nil
}
