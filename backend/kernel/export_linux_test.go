package kernel

import "github.com/cilium/ebpf"

// Scans returns how often a resolver of this package has searched.
func Scans(r Resolver) uint64 {
	if proc, ok := r.(*procResolver); ok {
		return proc.scan.begun.Load()
	}
	return r.(*dirResolver).scan.begun.Load()
}

// LoadStandIn does the first step of a search for an XDP link.
func (b *Backend) LoadStandIn(target *ebpf.Program) (*ebpf.Program, error) {
	standIn, err := b.loadStandIn(target)
	if err != nil {
		return nil, err
	}
	return standIn.Program, nil
}
