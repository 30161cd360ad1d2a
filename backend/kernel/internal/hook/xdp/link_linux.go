package xdp

import (
	"errors"
	"fmt"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/bpflink"
	"github.com/podenroll/podenroll/backend/kernel/internal/failure"
	"github.com/podenroll/podenroll/backend/kernel/internal/hook"
)

// openPinnedLink opens the ledger's link for the hook, and tells whether that
// holds the hook. It may bring h.Interface up to date.
func (d *Driver) openPinnedLink(h hook.Hook) (pinned bpflink.Link, holdsHook bool, err error) {
	pinned, err = h.Ledger.OpenLink(h.Pin())
	if err != nil || pinned.Index != h.Interface.Index {
		return pinned, false, err
	}
	if pinned.Program == attachedID(h) {
		return pinned, true, nil
	}
	pinned.Close()

	// The link runs another program than the hook did. It may be on an interface
	// that has left the pod, and then must go. Or this has happened:
	//  1. The search for another pod's link puts a stand-in into this one.
	//  2. This call lists the interfaces, and sees the stand-in.
	//  3. The search puts the program back.
	// Detaching the link would then open a gap. So read both again, while no search
	// is under way.
	d.searching.Lock()
	defer d.searching.Unlock()
	attached, err := readAttachedID(h)
	if err != nil {
		return bpflink.Link{}, false, err
	}
	h.Interface.XDP.Program = uint32(attached)
	pinned, err = h.Ledger.OpenLink(h.Pin())
	return pinned, pinned.Index == h.Interface.Index && pinned.Program == attached, err
}

// updateLink makes the link that holds the hook run the wanted program.
func updateLink(h hook.Hook, holder bpflink.Link) error {
	err := holder.SwitchTo(h.Want.Program, h.Want.ID)
	if errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ERANGE) {
		err = &Refusal{cause: err}
	}
	return backend.Join(err, h.Ledger.Forget(h.Record()))
}

// newLink attaches prog to an empty hook.
func newLink(h hook.Hook, prog *ebpf.Program, mode Mode) error {
	var attached link.Link
	err := h.Pod.Run(func() (err error) {
		attached, err = attach(prog, h.Interface.Index, mode)
		return err
	})
	if err != nil {
		return err
	}
	defer attached.Close()
	return h.Ledger.PinLink(h.Pin(), attached)
}

// attach makes a link. The thread must be in the interface's namespace.
func attach(prog *ebpf.Program, index int, mode Mode) (link.Link, error) {
	if mode != ModeAuto {
		return attachInMode(prog, index, mode)
	}
	attached, err := attachInMode(prog, index, ModeDriver)
	if isDriverRefusal(err) {
		return attachInMode(prog, index, ModeGeneric)
	}
	return attached, err
}

// isDriverRefusal knows the ways in which drivers refuse: for an MTU, for too few
// queues, or for want of support.
func isDriverRefusal(err error) bool {
	return errors.Is(err, unix.ERANGE) || errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EOPNOTSUPP) || errors.Is(err, unix.EINVAL)
}

func attachInMode(prog *ebpf.Program, index int, mode Mode) (link.Link, error) {
	flags := link.XDPDriverMode
	if mode == ModeGeneric {
		flags = link.XDPGenericMode
	}
	attached, err := link.AttachXDP(link.XDPOptions{Program: prog, Interface: index, Flags: flags})
	if errors.Is(err, unix.ERANGE) {
		return nil, fmt.Errorf("the MTU is too large for XDP in %s mode: %w", mode, unix.ERANGE)
	}
	return attached, failure.During("XDP in "+string(mode)+" mode", err)
}

// Probe attaches prog to an interface of the thread's namespace, and lets go of it.
func Probe(prog *ebpf.Program, index int) error {
	attached, err := link.AttachXDP(link.XDPOptions{Program: prog, Interface: index, Flags: link.XDPGenericMode})
	if err != nil {
		return err
	}
	return attached.Close()
}
