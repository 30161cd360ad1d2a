package kernel

import "github.com/cilium/ebpf"

// Scans returns how often FromProc's or FromNetnsDirs's resolver has searched.
func Scans(r Resolver) uint64 { return r.(interface{ Scans() uint64 }).Scans() }

// LoadStandIn does the first step of a search for an XDP link.
func (b *Backend) LoadStandIn(target *ebpf.Program) (*ebpf.Program, error) {
	standIn, err := b.xdp.LoadStandIn(target)
	if err != nil {
		return nil, err
	}
	return standIn.Program, nil
}

// LoadSpec is Load for an object that a test has read and changed.
func LoadSpec(object Object, spec *ebpf.CollectionSpec, cfg Config) (*Backend, error) {
	return object.open(spec, cfg)
}
