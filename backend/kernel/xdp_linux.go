package kernel

import (
	"errors"
	"fmt"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend"
)

func (m XDPMode) flag() link.XDPAttachFlags {
	if m == XDPGeneric {
		return link.XDPGenericMode
	}
	return link.XDPDriverMode
}

func (h hook) lookXDP() (seen sight, err error) {
	if h.device.xdp == 0 {
		return seen, nil
	}
	seen.Mode = string(h.device.xdpMode)
	if seen.Found, seen.ours, err = h.b.identify(h.device.xdp); !seen.ours {
		return seen, err
	}
	seen.condition = backend.Outdated
	if h.want != nil && h.device.xdp == h.want.id && h.has(h.pin()) != h.has(h.netlinkRecord()) {
		seen.condition = backend.Current
	}
	return seen, nil
}

// pinnedXDP opens the hook's pinned link, and tells whether that holds the hook.
func (h hook) pinnedXDP() (l openLink, holds bool, err error) {
	if l, err = h.pinned(); l.index != h.device.index || l.program == h.device.xdp {
		return l, l.index == h.device.index, err
	}
	// Either it is on an interface that left the pod, or it was updated since the
	// interfaces were listed. Taking one for the other would open a gap.
	l.close()
	h.b.adopting.Lock()
	defer h.b.adopting.Unlock()
	if h.device.xdp, err = h.xdpNow(); err != nil {
		return openLink{}, false, err
	}
	l, err = h.pinned()
	return l, l.index == h.device.index && l.program == h.device.xdp, err
}

func (h hook) attachXDP() error {
	pinned, holds, err := h.pinnedXDP()
	if err != nil {
		return err
	}
	defer pinned.close()
	if holds {
		// The link is ours, whatever a third party may have put into it.
		return backend.Join(pinned.switchTo(h.want), h.forget(h.netlinkRecord()))
	}
	if err := h.forget(h.pin()); err != nil {
		return err
	}
	if h.device.xdp == 0 {
		return backend.Join(h.forget(h.netlinkRecord()), h.newXDPLink())
	}
	found, ours, err := h.b.identify(h.device.xdp)
	if err != nil {
		return err
	}
	if !ours {
		return fmt.Errorf("%w: XDP program %q, ID %d", backend.ErrOccupied, found.Name, found.ID)
	}
	// Only a refusal tells a link from a netlink attachment. The record follows
	// the change, for it must not vouch for a link that has no pin.
	switch err := h.replaceXDP(h.want.FD()); {
	case err == nil:
		return h.record(h.netlinkRecord())
	case !errors.Is(err, unix.EBUSY):
		return err
	}
	return h.withUnpinnedXDPLink(func(l openLink) error {
		if err := h.keep(l.Link); err != nil {
			return err
		}
		return backend.Join(l.switchTo(h.want), h.forget(h.netlinkRecord()))
	})
}

func (h hook) newXDPLink() error {
	var l link.Link
	attach := func(mode XDPMode) (err error) {
		l, err = link.AttachXDP(link.XDPOptions{Program: h.want.Program, Interface: h.device.index, Flags: mode.flag()})
		if errors.Is(err, unix.ERANGE) {
			return fmt.Errorf("the MTU is too large for XDP in %s mode: %w", mode, unix.ERANGE)
		}
		return during("XDP in "+string(mode)+" mode", err)
	}
	err := h.ns.run(func() error {
		if h.b.cfg.XDPMode != XDPAuto {
			return attach(h.b.cfg.XDPMode)
		}
		err := attach(XDPDriver)
		// Drivers differ in how they refuse: an MTU, too few queues, or no support.
		for _, refusal := range [...]error{unix.ERANGE, unix.EOPNOTSUPP, unix.ENOSPC, unix.EINVAL} {
			if errors.Is(err, refusal) {
				return attach(XDPGeneric)
			}
		}
		return err
	})
	if err != nil {
		return err
	}
	defer release(l)
	return h.keep(l)
}

func (h hook) detachXDP() error {
	pinned, holds, err := h.pinnedXDP()
	if err != nil {
		return err
	}
	defer pinned.close()
	if h.device.xdp != 0 && !holds {
		if err := h.detachUnpinnedXDP(); err != nil {
			return err
		}
	}
	return backend.Join(h.forget(h.pin()), h.forget(h.netlinkRecord()))
}

func (h hook) detachUnpinnedXDP() error {
	if _, ours, err := h.b.identify(h.device.xdp); !ours {
		return err
	}
	if err := h.markForRemoval(); err != nil {
		return err
	}
	switch err := h.replaceXDP(-1); {
	case errors.Is(err, unix.EBUSY):
		return h.withUnpinnedXDPLink(openLink.detach)
	case errors.Is(err, unix.ENODEV):
		return nil
	default:
		return err
	}
}

// replaceXDP swaps the program that was seen on the hook for the one with the
// given descriptor, or for none if that is -1. It fails with EEXIST if another
// has come in the meantime, and with EBUSY if a link holds the hook.
func (h hook) replaceXDP(fd int) error {
	old, err := ebpf.NewProgramFromID(h.device.xdp)
	if err != nil {
		return during("open the attached XDP program", err)
	}
	defer release(old)
	header := nl.NewIfInfomsg(unix.AF_UNSPEC)
	header.Index = int32(h.device.index)
	xdp := nl.NewRtAttr(unix.IFLA_XDP|unix.NLA_F_NESTED, nil)
	xdp.AddRtAttr(unix.IFLA_XDP_FD, nl.Uint32Attr(uint32(fd)))
	xdp.AddRtAttr(unix.IFLA_XDP_EXPECTED_FD, nl.Uint32Attr(uint32(old.FD())))
	xdp.AddRtAttr(unix.IFLA_XDP_FLAGS, nl.Uint32Attr(unix.XDP_FLAGS_REPLACE|uint32(h.device.xdpMode.flag())))
	return during("replace the XDP program by netlink", h.ns.change(unix.RTM_SETLINK, 0, header, xdp))
}
