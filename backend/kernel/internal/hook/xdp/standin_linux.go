package xdp

import (
	"github.com/cilium/ebpf"

	"github.com/podenroll/podenroll/backend/kernel/internal/programs"
)

// LoadStandIn loads a program that does what target does, under another ID. Its
// jump table is pinned as its record among the folder's programs: if the daemon
// is killed now, it goes on working, and the next daemon knows it as ours.
func (d *Driver) LoadStandIn(target *ebpf.Program) (*programs.Program, error) {
	return programs.LoadStandIn(target, d.Programs.Owner, func(id ebpf.ProgramID, table *ebpf.Map) error { return d.Pins.PinProgram(id, table) })
}
