package network

import (
	"testing"

	"github.com/cilium/ebpf"
)

// The search for a program's arrays relies on this, and does not look into maps of maps.
func TestNoMapOfMapsHoldsAProgramArray(t *testing.T) {
	r := newRig(t)
	for _, outer := range []ebpf.MapType{ebpf.ArrayOfMaps, ebpf.HashOfMaps} {
		for inner, want := range map[ebpf.MapType]bool{ebpf.Array: true, ebpf.ProgramArray: false} {
			m, err := ebpf.NewMap(&ebpf.MapSpec{
				Type: outer, KeySize: 4, ValueSize: 4, MaxEntries: 1,
				InnerMap: &ebpf.MapSpec{Type: inner, KeySize: 4, ValueSize: 4, MaxEntries: 1},
			})
			r.must(m.Close())
			if made := err == nil; made != want {
				t.Errorf("%s of %s: got %v, want it made: %t", outer, inner, err, want)
			}
		}
	}
}
