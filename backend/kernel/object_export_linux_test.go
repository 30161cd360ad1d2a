package kernel

import "github.com/cilium/ebpf"

// LoadSpec is Load for an object that a test has read and changed.
func LoadSpec(object Object, spec *ebpf.CollectionSpec, cfg Config) (*Backend, error) {
	return object.open(spec, cfg)
}
