package kernel

import (
	"maps"

	"github.com/cilium/ebpf"
)

// prune leaves in spec the named programs, and those that they can tail-call. The
// others need not even pass this kernel's verifier.
func prune(spec *ebpf.CollectionSpec, named []string) {
	needed, usedArrays := map[string]bool{}, map[string]bool{}
	for todo := named; len(todo) > 0; todo = todo[1:] {
		prog := spec.Programs[todo[0]]
		if prog == nil || needed[todo[0]] {
			continue
		}
		needed[todo[0]] = true
		for _, ins := range prog.Instructions {
			if name := ins.Reference(); ins.IsLoadFromMap() && !usedArrays[name] && isProgramArray(spec.Maps[name]) {
				usedArrays[name] = true
				todo = append(todo, programsIn(spec.Maps[name])...)
			}
		}
	}
	maps.DeleteFunc(spec.Programs, func(name string, _ *ebpf.ProgramSpec) bool { return !needed[name] })
	for name, m := range spec.Maps {
		if isProgramArray(m) && !usedArrays[name] {
			m.Contents = nil // its programs may be gone
			m.Pinning = ebpf.PinNone
		}
	}
}

func isProgramArray(m *ebpf.MapSpec) bool { return m != nil && m.Type == ebpf.ProgramArray }

// programsIn returns the names of the programs that the object puts in an array.
func programsIn(array *ebpf.MapSpec) []string {
	var names []string
	for _, slot := range array.Contents {
		if name, ok := slot.Value.(string); ok {
			names = append(names, name)
		}
	}
	return names
}

// unshareFilledArrays gives this load its own copy of each program array that it
// fills. In a shared one, it would redirect the tail calls of the attached programs.
func unshareFilledArrays(spec *ebpf.CollectionSpec) {
	for _, m := range spec.Maps {
		if isProgramArray(m) && len(m.Contents) > 0 {
			m.Pinning = ebpf.PinNone
		}
	}
}
