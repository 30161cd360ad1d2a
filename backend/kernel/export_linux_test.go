package kernel

import (
	"context"

	"github.com/cilium/ebpf"

	"github.com/podenroll/podenroll/backend"
)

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

// Cover does the first step of a re-attach, on each eligible interface of an enrolled pod.
func (b *Backend) Cover(ctx context.Context, uid string, sandbox backend.Sandbox) error {
	pod := &podSession{b: b, uid: uid, plan: b.builtInPlan}
	defer pod.release()
	s, _, err := pod.sandboxes(sandbox)
	if err != nil {
		return err
	}
	if err := s.enter(ctx, sandbox.Path); err != nil {
		return err
	}
	defer s.leave()
	errs := []error{s.listDevices(ctx)}
	for i := range s.devices {
		if s.devices[i].eligible {
			_, err := s.cover(&s.devices[i])
			errs = append(errs, err)
		}
	}
	return backend.Join(errs...)
}

// LoadSpec is Load for an object that a test has read and changed.
func LoadSpec(object Object, spec *ebpf.CollectionSpec, cfg Config) (*Backend, error) {
	return object.open(spec, nil, cfg)
}
