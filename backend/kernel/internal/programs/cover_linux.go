package programs

import (
	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
)

// CoverName is the name of the program that LoadCover loads.
const CoverName = "podenroll_cover"

// LoadCover loads a TC program that drops every packet, and claims it for owner.
func LoadCover(owner uint64) (*Program, error) {
	const tcActShot = 2
	loaded, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Name: CoverName, Type: ebpf.SchedCLS, License: "Apache-2.0",
		Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, tcActShot), asm.Return()},
	})
	if err != nil {
		return nil, err
	}
	defer loaded.Close()
	cover, err := Hold(loaded)
	if err != nil {
		return nil, err
	}
	if err := cover.Claim(owner); err != nil {
		cover.Close()
		return nil, err
	}
	return cover, nil
}
