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

// ErrLeftEmpty means that a re-attach has failed with no program on the hook.
var ErrLeftEmpty = errors.New("the old XDP program could not be put back")

// Refusal is the error of an Ensure that found the old program in place, and that the
// kernel would not let swap it. [Driver.Reattach] may still succeed.
type Refusal struct{ cause error }

// ForMTU reports whether the driver does not take the new program at this MTU.
func (r *Refusal) ForMTU() bool { return errors.Is(r.cause, unix.ERANGE) }

func (r *Refusal) Error() string {
	if r.ForMTU() {
		return fmt.Sprintf("the MTU is too large for the new XDP program in driver mode (%v)", r.cause)
	}
	return fmt.Sprintf("the kernel updates an XDP link only to a program with the same AttachType (%v)", r.cause)
}

func (r *Refusal) Unwrap() error { return r.cause }

// Reattach follows a Refusal. It detaches the hook's program and then attaches the
// wanted one, so the hook is empty for a moment. If the second step fails, it puts
// the old program back.
func (d *Driver) Reattach(h hook.Hook, mode Mode) error {
	oldMode := modeOf(h)
	old, err := ebpf.NewProgramFromID(attachedID(h))
	if err != nil {
		return failure.During("open the attached XDP program", err)
	}
	defer old.Close()
	if err := d.Remove(h); err != nil {
		return backend.Join(err, d.putBack(h, old, oldMode))
	}
	if err := d.attachNew(h, h.Want.Program, mode); err != nil {
		return backend.Join(failure.During("re-attach", err), d.putBack(h, old, oldMode))
	}
	return Refresh(h)
}

// putBack attaches the old program again, if the hook is empty.
func (d *Driver) putBack(h hook.Hook, old *ebpf.Program, mode Mode) error {
	err := Refresh(h)
	if err == nil && attachedID(h) == 0 {
		err = d.attachNew(h, old, mode)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrLeftEmpty, err)
	}
	return Refresh(h)
}

// Refresh brings what h.Interface says of XDP up to date.
func Refresh(h hook.Hook) error {
	interfaces, err := h.Pod.Route.Interfaces()
	for _, found := range interfaces {
		if found.Index == h.Interface.Index {
			h.Interface.XDP = found.XDP
		}
	}
	return err
}
