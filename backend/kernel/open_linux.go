package kernel

import (
	"errors"
	"fmt"

	"github.com/cilium/ebpf"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/cgroup"
	"github.com/podenroll/podenroll/backend/kernel/internal/drift"
	"github.com/podenroll/podenroll/backend/kernel/internal/failure"
	"github.com/podenroll/podenroll/backend/kernel/internal/hook/clsbpf"
	"github.com/podenroll/podenroll/backend/kernel/internal/hook/tc"
	"github.com/podenroll/podenroll/backend/kernel/internal/hook/tcx"
	"github.com/podenroll/podenroll/backend/kernel/internal/hook/xdp"
	"github.com/podenroll/podenroll/backend/kernel/internal/neighbours"
	"github.com/podenroll/podenroll/backend/kernel/internal/netns"
	"github.com/podenroll/podenroll/backend/kernel/internal/pins"
	"github.com/podenroll/podenroll/backend/kernel/internal/programs"
	"github.com/podenroll/podenroll/backend/kernel/internal/tailcalls"
	"github.com/podenroll/podenroll/internal/plans"
)

// open acquires all that the Backend holds, and joins the rooms. After a failure,
// Close releases what it had got.
func (b *Backend) open() error {
	if err := b.holdObjects(); err != nil {
		return err
	}
	if err := b.openNamespaces(); err != nil {
		return err
	}
	kernelHasTCX, err := tcx.Available()
	if err != nil {
		return err
	}
	tcMode, err := chooseTCMode(b.cfg.TCMode, kernelHasTCX)
	if err != nil {
		return err
	}
	if err := b.openStore(); err != nil {
		return err
	}
	identity := pins.IdentityOf(b.cfg.PinPath)
	if err := b.claimPrograms(identity); err != nil {
		return err
	}

	b.numbers = netns.Numbers{Host: b.host, ReadOnly: b.cfg.Observe}
	b.watcher = drift.Watcher{Numbers: &b.numbers, Root: b.cfg.PinPath}
	b.identifier = &programs.Identifier{
		Current:    b.heldPrograms(),
		HeldBefore: b.store.HasHeld,
		TakeOver:   b.cfg.TakeOver,
		Owner:      identity.Hash,
		ByTag:      b.cfg.Observe,
	}
	b.xdp = &xdp.Driver{
		Mode: xdp.Mode(b.cfg.XDPMode), Netlink: b.cfg.XDPNetlink,
		Programs: b.identifier, Pins: b.store, LastPinnedAt: b.watcher.Holdings.LastPinnedAt,
	}
	b.tc = &tc.Driver{
		Mode:         tcMode,
		KernelHasTCX: kernelHasTCX,
		Observer:     b.cfg.Observe,
		TCX:          tcx.Mechanism{Last: b.cfg.TCXLast, Programs: b.identifier, Pins: b.store, LastPinnedAt: b.watcher.Holdings.LastPinnedAt},
		ClsBPF: clsbpf.Mechanism{
			Priority: b.cfg.TCPriority,
			Name:     identity.FilterName,
			Handle:   identity.FilterHandle,
			Programs: b.identifier,
		},
	}
	b.neighbours = &neighbours.Survey{Host: b.host, Programs: b.identifier, KernelHasTCX: kernelHasTCX}
	b.cgroups = &cgroup.Driver{Cgroups: cgroup.Finder{Root: b.cfg.CgroupRoot}, Programs: b.identifier, Pins: b.store}
	if err := b.openPlans(); err != nil {
		return err
	}
	return b.expectStrays()
}

func (b *Backend) openPlans() (err error) {
	b.steps, err = plans.New(plans.Config{Steps: b.cfg.Steps, Store: noteStore{b.store}, Observer: b.cfg.Observe})
	if err != nil {
		return err
	}
	b.builtInPlan = planOf(b.programs)
	if b.cfg.Plan != nil {
		b.defaultPlan, err = b.newPlan(b.cfg.Plan)
	} else if b.cfg.hasAnyBuiltIn() {
		b.defaultPlan = b.builtInPlan
	}
	return failure.During("Plan", err)
}

func (b *Backend) expectStrays() (err error) {
	b.expectsStrays = len(b.cfg.TakeOver) > 0
	if !b.expectsStrays {
		b.expectsStrays, err = b.identifier.AnyStray()
	}
	return err
}

// holdObjects takes references of our own to the programs and the control map.
func (b *Backend) holdObjects() error {
	for i, field := range b.cfg.programFields() {
		if field.program == nil {
			continue
		}
		held, err := programs.Hold(field.program)
		if err != nil {
			return failure.During(field.name, err)
		}
		b.programs[i] = held
	}
	controlMap, err := b.cfg.ControlMap.Clone()
	if err != nil {
		return failure.During("ControlMap", err)
	}
	b.controlMap = controlMap
	return nil
}

func (b *Backend) heldPrograms() []*programs.Program {
	var held []*programs.Program
	for _, prog := range b.programs {
		if prog != nil {
			held = append(held, prog)
		}
	}
	return held
}

func (b *Backend) openNamespaces() (err error) {
	b.home, err = netns.OpenCurrent()
	if err != nil {
		return err
	}
	b.host, err = openHost(b.cfg.HostNetns, b.home)
	return err
}

// openHost returns home itself for an empty path.
func openHost(path string, home *netns.Netns) (*netns.Netns, error) {
	if path == "" {
		return home, nil
	}
	host, err := netns.Open(path, home)
	if errors.Is(err, backend.ErrNoSandbox) {
		return nil, fmt.Errorf("HostNetns %q is not a network namespace", path)
	}
	return host, failure.During(fmt.Sprintf("HostNetns %q", path), err)
}

func chooseTCMode(configured TCMode, kernelHasTCX bool) (tc.Mode, error) {
	switch {
	case configured == TCX && !kernelHasTCX:
		return "", fmt.Errorf("TCMode is tcx, which needs Linux 6.6: %w", ebpf.ErrNotSupported)
	case configured == TCClsBPF || !kernelHasTCX:
		return tc.ModeClsBPF, nil
	}
	return tc.ModeTCX, nil
}

func (b *Backend) openStore() (err error) {
	if b.cfg.Observe {
		b.store, err = pins.OpenReadOnly(b.cfg.PinPath)
		return failure.During(fmt.Sprintf("PinPath %q", b.cfg.PinPath), err)
	}
	var current []ebpf.ProgramID
	for _, prog := range b.heldPrograms() {
		current = append(current, prog.ID)
	}
	store, err := pins.Open(b.cfg.PinPath, current)
	if err != nil {
		return failure.During(fmt.Sprintf("PinPath %q", b.cfg.PinPath), err)
	}
	b.store = store
	b.tailCalls, err = tailcalls.Open(store, current)
	return err
}

func (b *Backend) claimPrograms(identity pins.Identity) error {
	for i, field := range b.cfg.programFields() {
		if b.programs[i] == nil || b.cfg.Observe {
			continue
		}
		if err := b.programs[i].Claim(identity.Hash); err != nil {
			return failure.During(field.name+": note the program's owner", err)
		}
	}
	return nil
}
