package xdp

import (
	"errors"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend/kernel/internal/programs"
)

// properties are those in which a stand-in must match its target.
type properties struct {
	flags      uint32
	attachType ebpf.AttachType
}

// possibleProperties are tried in turn, since the kernel does not tell a program's.
var possibleProperties = [...]properties{
	{0, ebpf.AttachXDP},
	{0, ebpf.AttachNone},
	{unix.BPF_F_XDP_HAS_FRAGS, ebpf.AttachXDP},
	{unix.BPF_F_XDP_HAS_FRAGS, ebpf.AttachNone},
}

// LoadStandIn loads a program that does what target does, under another ID. Its
// jump table is pinned as its record among the folder's programs: if the daemon
// is killed now, it goes on working, and the next daemon knows it as ours.
func (d *Driver) LoadStandIn(target *ebpf.Program) (standIn *programs.Program, err error) {
	for _, guess := range possibleProperties {
		standIn, err = d.loadStandInWith(guess, target)
		if !errors.Is(err, unix.EINVAL) {
			break
		}
	}
	return standIn, err
}

// loadStandInWith fails with EINVAL if the jump table refuses a wrong guess.
func (d *Driver) loadStandInWith(guess properties, target *ebpf.Program) (*programs.Program, error) {
	const xdpDrop = 1
	table, err := ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.ProgramArray, KeySize: 4, ValueSize: 4, MaxEntries: 1})
	if err != nil {
		return nil, err
	}
	defer table.Close()
	loaded, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Name: "podenroll_jump", Type: ebpf.XDP, AttachType: guess.attachType, Flags: guess.flags, License: "Apache-2.0",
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
	defer loaded.Close()
	if err := table.Put(uint32(0), target); err != nil {
		return nil, err
	}
	standIn, err := programs.Hold(loaded)
	if err != nil {
		return nil, err
	}
	if err := standIn.Claim(d.Programs.Owner); err != nil {
		standIn.Close()
		return nil, err
	}
	if err := d.Pins.PinProgram(standIn.ID, table); err != nil {
		standIn.Close()
		return nil, err
	}
	return standIn, nil
}
