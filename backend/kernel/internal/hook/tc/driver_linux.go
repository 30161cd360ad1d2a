package tc

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend/kernel/internal/hook"
	"github.com/podenroll/podenroll/backend/kernel/internal/hook/clsbpf"
	"github.com/podenroll/podenroll/backend/kernel/internal/hook/tcx"
	"github.com/podenroll/podenroll/backend/kernel/internal/pins"
)

// Mode names a mechanism.
type Mode string

// The modes are spelled as reports show them.
const (
	ModeTCX    Mode = "tcx"
	ModeClsBPF Mode = "cls_bpf"
	// ModeNetkit is no mode of a Driver: see [hook.Hook.OnNetkit].
	ModeNetkit Mode = "netkit"
)

// Driver implements [hook.Driver].
type Driver struct {
	// Mode is the mechanism that attaches.
	Mode Mode
	// KernelHasTCX must be true with ModeTCX.
	KernelHasTCX bool
	// Observer makes Look accept the wanted program however it is attached.
	Observer bool
	TCX      tcx.Mechanism
	ClsBPF   clsbpf.Mechanism
}

// netkit returns the mechanism for netkit hooks.
func (d *Driver) netkit() tcx.Mechanism {
	m := d.TCX
	m.Netkit = true
	return m
}

// modeOf returns the mechanism that attaches to a hook.
func (d *Driver) modeOf(h hook.Hook) Mode {
	if h.OnNetkit {
		return ModeNetkit
	}
	return d.Mode
}

// Look implements [hook.Driver].
func (d *Driver) Look(h hook.Hook) (hook.Observation, error) {
	entries := ledgerEntries{pin: h.HasPin(), record: h.HasRecord()}
	// A filter of ours gets its record before a link gets its pin, so a pin alone
	// spares the search for filters, unless ours may skip them.
	withFilters := d.Mode == ModeClsBPF || !entries.pinAlone() || h.Want != nil && h.Want.EndsChain
	found, err := d.list(h, withFilters)
	seen := d.observe(found, h, entries)
	seen.Filterless = withFilters && err == nil && len(found.filters) == 0
	if seen.Ours {
		// If only the filters could not be listed, ours is a TCX program and Outdated.
		// The repair then meets the error.
		return seen, nil
	}
	return seen, err
}

// Ensure implements [hook.Driver]. It puts the wanted program in place before it
// removes any other of ours, so a packet may meet both, but never neither.
func (d *Driver) Ensure(h hook.Hook) error {
	found, err := d.beginChange(h)
	if err != nil {
		return err
	}
	if len(h.Chain) > 1 && found.hasOursOtherThan(h.Want) {
		// An earlier part may just have taken over that program's work.
		if err := h.AwaitPackets(); err != nil {
			return err
		}
	}
	var obsolete pins.Entry
	switch d.modeOf(h) {
	case ModeNetkit:
		obsolete = h.Record()
		found.netkit, err = d.netkit().Place(h, found.netkit)
	case ModeTCX:
		obsolete = h.Record()
		found.tcx, err = d.TCX.Place(h, found.tcx)
	case ModeClsBPF:
		obsolete = h.Pin()
		found.filters, err = d.ClsBPF.For(h.Part).Place(h, found.filters)
	}
	if err != nil {
		return err
	}
	if err := d.removeOurs(h, found); err != nil {
		return err
	}
	return h.Ledger.Forget(obsolete)
}

// Remove implements [hook.Driver].
func (d *Driver) Remove(h hook.Hook) error {
	found, err := d.beginChange(h)
	if err != nil {
		return err
	}
	if err := d.removeOurs(h, found); err != nil {
		return err
	}
	if err := h.Ledger.Forget(h.Pin()); err != nil {
		return err
	}
	return h.Ledger.Forget(h.Record())
}

// beginChange lists the hook, and notes what it has of ours in the ledger, so
// that the next daemon can finish the change.
func (d *Driver) beginChange(h hook.Hook) (chain, error) {
	if err := h.Ledger.DropSecondPins(h.Point, h.Interface.Index); err != nil {
		return chain{}, err
	}
	// With TCX only a filter of ours would matter, and none can have come since the inspection.
	found, err := d.list(h, d.Mode == ModeClsBPF || !h.Filterless)
	if err != nil {
		return chain{}, err
	}
	if found.hasOurs() {
		if err := h.MarkForRemoval(); err != nil {
			return chain{}, err
		}
	}
	if found.hasOurFilter() {
		if err := h.Ledger.Record(h.Record()); err != nil {
			return chain{}, err
		}
	}
	return found, nil
}

// list reads the hook. An interface that has vanished runs nothing.
func (d *Driver) list(h hook.Hook, withFilters bool) (found chain, err error) {
	if h.HasNetkitHook() {
		found.netkit, err = d.netkit().List(h)
	}
	if err == nil && d.KernelHasTCX {
		found.tcx, err = d.TCX.List(h)
	}
	if err == nil && withFilters {
		found.filters, err = d.ClsBPF.List(h)
	}
	if errors.Is(err, unix.ENODEV) {
		return chain{}, nil
	}
	if err := d.attribute(h, &found); err != nil {
		return chain{}, err
	}
	return found, err
}

func (d *Driver) removeOurs(h hook.Hook, found chain) error {
	if !found.hasOurs() {
		return nil
	}
	if err := h.AwaitPackets(); err != nil {
		return err
	}
	if err := removeOurLinks(d.netkit(), h, found.netkit); err != nil {
		return err
	}
	if err := removeOurLinks(d.TCX, h, found.tcx); err != nil {
		return err
	}
	for _, a := range found.filters {
		if !a.Ours {
			continue
		}
		if err := d.ClsBPF.Remove(h, a); err != nil && !isGone(err) {
			return err
		}
	}
	return nil
}

func removeOurLinks(m tcx.Mechanism, h hook.Hook, list []tcx.Attachment) error {
	for _, a := range list {
		if !a.Ours {
			continue
		}
		if err := m.Remove(h, a); err != nil && !isGone(err) {
			return err
		}
	}
	return nil
}

// isGone reports whether err is from an interface or attachment that has vanished.
func isGone(err error) bool { return errors.Is(err, unix.ENODEV) || errors.Is(err, unix.ENOENT) }
