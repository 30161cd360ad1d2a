package programs

import (
	"github.com/cilium/ebpf"

	"github.com/podenroll/podenroll/backend"
)

// Program is a loaded program that the daemon holds a descriptor of.
type Program struct {
	*ebpf.Program
	ID   ebpf.ProgramID
	Name string
	// Tag is the kernel's hash of its code, which leaves its maps out.
	Tag string
	// EndsChain tells that it is a TC program that can be seen to return TC_ACT_OK.
	EndsChain bool
}

// Hold takes a reference of our own to prog. The caller closes both.
func Hold(prog *ebpf.Program) (*Program, error) {
	info, err := prog.Info()
	if err != nil {
		return nil, err
	}
	id, _ := info.ID()
	clone, err := prog.Clone()
	if err != nil {
		return nil, err
	}
	held := &Program{Program: clone, ID: id, Name: info.Name, Tag: info.Tag}
	// Some kernels show the code only to those who may see kernel addresses.
	if code, err := info.Instructions(); err == nil && info.Type == ebpf.SchedCLS {
		held.EndsChain = returnsZero(code)
	}
	return held, nil
}

// Describe returns the program as a report shows it.
func (p *Program) Describe() backend.Program { return backend.Program{ID: uint32(p.ID), Name: p.Name} }
