package programs

import (
	"errors"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"
)

// properties are those in which a stand-in must match its target.
type properties struct {
	flags      uint32
	attachType ebpf.AttachType
}

// standIns has, for each type of program, its verdict that drops a packet, and the properties
// that it may have. Those are tried in turn, since the kernel does not tell a program's.
var standIns = map[ebpf.ProgramType]struct {
	drop    int32
	guesses []properties
}{
	ebpf.XDP: {drop: 1, guesses: []properties{
		{0, ebpf.AttachXDP}, {0, ebpf.AttachNone}, {unix.BPF_F_XDP_HAS_FRAGS, ebpf.AttachXDP}, {unix.BPF_F_XDP_HAS_FRAGS, ebpf.AttachNone},
	}},
	ebpf.SchedCLS: {drop: 2, guesses: []properties{
		{0, ebpf.AttachNone}, {0, ebpf.AttachTCXIngress}, {0, ebpf.AttachTCXEgress}, {0, ebpf.AttachNetkitPrimary}, {0, ebpf.AttachNetkitPeer},
	}},
}

// LoadStandIn loads a program that does what an XDP or TC program does, under another ID, and
// claims it for owner. It jumps through a table, and so works only if pin keeps that alive.
func LoadStandIn(target *ebpf.Program, owner uint64, pin func(standIn ebpf.ProgramID, table *ebpf.Map) error) (standIn *Program, err error) {
	err = ebpf.ErrNotSupported
	for _, guess := range standIns[target.Type()].guesses {
		standIn, err = loadStandInWith(guess, target, pin)
		if !errors.Is(err, unix.EINVAL) {
			break
		}
	}
	if err != nil {
		return nil, err
	}
	if err := standIn.Claim(owner); err != nil {
		standIn.Close()
		return nil, err
	}
	return standIn, nil
}

// loadStandInWith fails with EINVAL if the jump table refuses a wrong guess.
func loadStandInWith(guess properties, target *ebpf.Program, pin func(ebpf.ProgramID, *ebpf.Map) error) (*Program, error) {
	table, err := ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.ProgramArray, KeySize: 4, ValueSize: 4, MaxEntries: 1})
	if err != nil {
		return nil, err
	}
	defer table.Close()
	loaded, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Name: "podenroll_jump", Type: target.Type(), AttachType: guess.attachType, Flags: guess.flags, License: "Apache-2.0",
		Instructions: asm.Instructions{
			asm.LoadMapPtr(asm.R2, table.FD()),
			asm.Mov.Imm(asm.R3, 0),
			asm.FnTailCall.Call(),
			asm.Mov.Imm(asm.R0, standIns[target.Type()].drop),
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
	standIn, err := Hold(loaded)
	if err != nil {
		return nil, err
	}
	if err := pin(standIn.ID, table); err != nil {
		standIn.Close()
		return nil, err
	}
	return standIn, nil
}
