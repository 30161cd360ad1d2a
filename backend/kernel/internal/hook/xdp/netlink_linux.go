package xdp

import (
	"errors"
	"fmt"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/failure"
	"github.com/podenroll/podenroll/backend/kernel/internal/hook"
)

// attachNew attaches prog to an empty hook, by the configured mechanism.
func (d *Driver) attachNew(h hook.Hook, prog *ebpf.Program, mode Mode) error {
	if !d.Netlink {
		forgetErr := h.Ledger.Forget(h.Record())
		return backend.Join(forgetErr, newLink(h, prog, mode))
	}
	// The attachment outlives the daemon by itself, so its record comes first.
	if err := h.Ledger.Record(h.Record()); err != nil {
		return err
	}
	err := attachByNetlink(h, prog, mode)
	if mode == ModeAuto && isDriverRefusal(err) {
		err = attachByNetlink(h, prog, ModeGeneric)
	}
	if err != nil {
		return backend.Join(err, h.Ledger.Forget(h.Record()))
	}
	return nil
}

func attachByNetlink(h hook.Hook, prog *ebpf.Program, mode Mode) error {
	if mode == ModeAuto {
		mode = ModeDriver
	}
	err := h.Pod.Route.AttachXDP(h.Interface.Index, mode == ModeGeneric, prog.FD())
	if errors.Is(err, unix.ERANGE) {
		return fmt.Errorf("the MTU is too large for XDP in %s mode: %w", mode, unix.ERANGE)
	}
	return failure.During("XDP by netlink in "+string(mode)+" mode", err)
}
