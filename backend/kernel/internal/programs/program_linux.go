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
	return &Program{Program: clone, ID: id, Name: info.Name}, nil
}

// Describe returns the program as a report shows it.
func (p *Program) Describe() backend.Program { return backend.Program{ID: uint32(p.ID), Name: p.Name} }
