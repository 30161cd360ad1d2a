package xdp

import (
	"errors"
	"fmt"
	"sync"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/bpflink"
	"github.com/podenroll/podenroll/backend/kernel/internal/failure"
	"github.com/podenroll/podenroll/backend/kernel/internal/hook"
	"github.com/podenroll/podenroll/backend/kernel/internal/pins"
	"github.com/podenroll/podenroll/backend/kernel/internal/programs"
	"github.com/podenroll/podenroll/backend/kernel/internal/rtnl"
)

// Mode is where in the receive path a program runs.
type Mode string

// ModeAuto is ModeDriver where the interface allows it, and ModeGeneric where not.
const (
	ModeAuto    Mode = "auto"
	ModeDriver  Mode = "driver"
	ModeGeneric Mode = "generic"
)

// Driver implements [hook.Driver]. A daemon has one.
type Driver struct {
	// Mode and Netlink apply to new attachments.
	Mode     Mode
	Netlink  bool
	Programs *programs.Identifier
	Pins     *pins.Store
	// LastPinnedAt returns the link that is known to have had a pin, or zero.
	LastPinnedAt func(path string) link.ID

	// searching is held during the search for a link without a pin, when the hooks
	// of other pods may show a stand-in.
	searching sync.Mutex
}

// attachedID returns the program that was last seen on the hook, or zero.
func attachedID(h hook.Hook) ebpf.ProgramID { return ebpf.ProgramID(h.Interface.XDP.Program) }

// modeOf returns the mode of that program.
func modeOf(h hook.Hook) Mode {
	if h.Interface.XDP.Generic {
		return ModeGeneric
	}
	return ModeDriver
}

// readAttachedID asks the kernel anew. An interface that is gone runs nothing.
func readAttachedID(h hook.Hook) (ebpf.ProgramID, error) {
	interfaces, err := h.Pod.Route.Interfaces()
	for _, found := range interfaces {
		if found.Index == h.Interface.Index {
			return ebpf.ProgramID(found.XDP.Program), nil
		}
	}
	return 0, err
}

// Look implements [hook.Driver].
func (d *Driver) Look(h hook.Hook) (hook.Observation, error) {
	var seen hook.Observation
	if attachedID(h) == 0 {
		return seen, nil
	}
	seen.Mode = string(modeOf(h))
	found, err := d.Programs.Identify(attachedID(h))
	seen.Found = found.Program
	if !found.Ours {
		return seen, err
	}
	seen.Ours = true
	seen.Condition = backend.Outdated
	hasOneEntry := h.HasPin() != h.HasRecord()
	if d.Netlink && h.HasPin() {
		seen.Mode += ", by link"
	}
	// An observer asks what runs, and not who has attached it.
	if h.Want != nil && found.Is(h.Want) && (hasOneEntry || d.Programs.ByTag) {
		seen.Condition = backend.Current
	}
	return seen, nil
}

// Ensure implements [hook.Driver].
func (d *Driver) Ensure(h hook.Hook) error {
	pinned, holdsHook, err := d.openPinnedLink(h)
	if err != nil {
		return err
	}
	defer pinned.Close()
	if holdsHook {
		// The link is ours, whatever a third party may have put into it.
		return updateLink(h, pinned)
	}
	if err := h.Ledger.Forget(h.Pin()); err != nil {
		return err
	}
	if attachedID(h) != 0 {
		return d.takeOver(h)
	}
	return d.attachNew(h, h.Want.Program, d.Mode)
}

// takeOver replaces a program that no pinned link of the ledger runs.
func (d *Driver) takeOver(h hook.Hook) error {
	found, err := d.Programs.Identify(attachedID(h))
	if err != nil {
		return err
	}
	pinAndUpdate := func(unpinned bpflink.Link) error {
		if err := h.Ledger.PinLink(h.Pin(), unpinned); err != nil {
			return err
		}
		return updateLink(h, unpinned)
	}
	if !found.Ours {
		remembered := d.openRemembered(h, attachedID(h))
		defer remembered.Close()
		if remembered.Attached() {
			return pinAndUpdate(remembered) // the link is ours, and only its program is not
		}
		return fmt.Errorf("%w: XDP program %q, ID %d", backend.ErrOccupied, found.Name, found.ID)
	}
	// Only a refusal tells a link from a netlink attachment. So the record follows
	// the change, for it must not vouch for a link that has no pin.
	err = replaceByNetlink(h, h.Want.FD())
	if err == nil {
		return h.Ledger.Record(h.Record())
	}
	if errors.Is(err, unix.ERANGE) {
		return &Refusal{cause: err}
	}
	if !errors.Is(err, unix.EBUSY) {
		return err
	}
	return d.withUnpinnedLink(h, pinAndUpdate)
}

// Remove implements [hook.Driver].
func (d *Driver) Remove(h hook.Hook) error {
	if seen, err := d.Look(h); err != nil || seen.Ours {
		if err := h.AwaitPackets(); err != nil {
			return err
		}
	}
	pinned, holdsHook, err := d.openPinnedLink(h)
	if err != nil {
		return err
	}
	defer pinned.Close()
	if attachedID(h) != 0 && !holdsHook {
		if err := d.removeUnpinned(h); err != nil {
			return err
		}
	}
	unpinErr := h.Ledger.Forget(h.Pin())
	return backend.Join(unpinErr, h.Ledger.Forget(h.Record()))
}

// removeUnpinned removes a program that no pinned link of the ledger runs, if it
// is ours.
func (d *Driver) removeUnpinned(h hook.Hook) error {
	found, err := d.Programs.Identify(attachedID(h))
	if !found.Ours {
		return err
	}
	if err := h.MarkForRemoval(); err != nil {
		return err
	}
	err = replaceByNetlink(h, rtnl.NoProgram)
	switch {
	case errors.Is(err, unix.EBUSY):
		return d.withUnpinnedLink(h, bpflink.Link.Detach)
	case errors.Is(err, unix.ENODEV):
		return nil
	}
	return err
}

// replaceByNetlink swaps the program that was last seen on the hook for the one
// with the given descriptor. It fails with EBUSY if a link holds the hook.
func replaceByNetlink(h hook.Hook, fd int) error {
	old, err := ebpf.NewProgramFromID(attachedID(h))
	if err != nil {
		return failure.During("open the attached XDP program", err)
	}
	defer old.Close()
	return h.Pod.Route.ReplaceXDP(h.Interface, old.FD(), fd)
}
