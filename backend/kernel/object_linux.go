package kernel

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/cilium/ebpf"

	"github.com/podenroll/podenroll/backend/kernel/internal/failure"
	"github.com/podenroll/podenroll/backend/kernel/internal/pins"
)

func loadObject(object Object, parts *ObjectParts, cfg Config) (*Backend, error) {
	spec, err := ebpf.LoadCollectionSpec(object.Path)
	if err != nil {
		return nil, fmt.Errorf("kernel: read the object %q: %w", object.Path, err)
	}
	return object.open(spec, parts, cfg)
}

func (o Object) open(spec *ebpf.CollectionSpec, parts *ObjectParts, cfg Config) (*Backend, error) {
	sharesControlMap := spec.Maps[o.ControlMap] != nil && spec.Maps[o.ControlMap].Pinning != ebpf.PinNone
	if cfg.Observe {
		for _, m := range spec.Maps {
			m.Pinning = ebpf.PinNone
		}
	}
	loaded, err := o.load(spec, cfg.PinPath, parts.programs()...)
	if err != nil {
		return nil, fmt.Errorf("kernel: the object %q: %w", o.Path, err)
	}
	defer loaded.Close()
	for field, name := range o.programNames(&cfg) {
		if name != "" {
			*field = loaded.Programs[name]
		}
	}
	if o.ControlMap != "" && (sharesControlMap || !cfg.Observe) {
		cfg.ControlMap = loaded.Maps[o.ControlMap]
	}
	if sharesControlMap && cfg.Observe {
		watched, err := pins.OpenMapReadOnly(cfg.PinPath, spec.Maps[o.ControlMap].Name)
		if err != nil {
			return nil, fmt.Errorf("kernel: open the pinned map %q: %w", o.ControlMap, err)
		}
		defer watched.Close()
		cfg.ControlMap = cmp.Or(watched, cfg.ControlMap)
	}
	if err := parts.addTo(&cfg, spec, loaded); err != nil {
		return nil, fmt.Errorf("kernel: the object %q: %w", o.Path, err)
	}
	return New(cfg)
}

// programNames returns the name of the program for each field of cfg, or "".
func (o Object) programNames(cfg *Config) map[**ebpf.Program]string {
	return map[**ebpf.Program]string{
		&cfg.Inbound: o.Inbound, &cfg.Outbound: o.Outbound, &cfg.XDP: o.XDP, &cfg.TC: o.TC,
		&cfg.TCPeerEgress: o.TCPeerEgress, &cfg.TCPodIngress: o.TCPodIngress, &cfg.TCPodEgress: o.TCPodEgress,
	}
}

// named returns those names, sorted.
func (o Object) named() []string { return slices.Sorted(maps.Values(o.programNames(&Config{}))) }

func (o Object) load(spec *ebpf.CollectionSpec, pinPath string, more ...string) (*ebpf.Collection, error) {
	programs := append(o.named(), more...)
	if err := o.check(spec, programs); err != nil {
		return nil, err
	}
	prune(spec, programs)
	unshareFilledArrays(spec)
	setXDPAttachType(spec)

	var options ebpf.CollectionOptions
	if pinsAnyMap(spec) {
		folder, err := pins.PrepareMaps(pinPath)
		if err != nil {
			return nil, failure.During(fmt.Sprintf("PinPath %q", pinPath), err)
		}
		options.Maps.PinPath = folder
	}
	loaded, err := ebpf.NewCollectionWithOptions(spec, options)
	if errors.Is(err, ebpf.ErrMapIncompatible) {
		return nil, fmt.Errorf("%w; the attached programs may be using it, so give the changed map a new name", err)
	}
	return loaded, err
}

func pinsAnyMap(spec *ebpf.CollectionSpec) bool {
	for _, m := range spec.Maps {
		if m.Pinning != ebpf.PinNone {
			return true
		}
	}
	return false
}

// setXDPAttachType makes a load the same on every version of package ebpf. Older
// ones read SEC("xdp") as AttachNone and newer ones as AttachXDP, and the kernel
// refuses to update a link from the one to the other. The links on nodes that
// v0.1.0 has enrolled are AttachXDP.
func setXDPAttachType(spec *ebpf.CollectionSpec) {
	for _, prog := range spec.Programs {
		if prog.Type == ebpf.XDP && prog.AttachType == ebpf.AttachNone {
			prog.AttachType = ebpf.AttachXDP
		}
	}
}

func (o Object) check(spec *ebpf.CollectionSpec, programs []string) error {
	for _, name := range programs {
		if name != "" && spec.Programs[name] == nil {
			return fmt.Errorf("it has no program %q, only %q", name, slices.Sorted(maps.Keys(spec.Programs)))
		}
	}
	names := slices.Sorted(maps.Keys(spec.Maps))
	if o.ControlMap != "" && spec.Maps[o.ControlMap] == nil {
		return fmt.Errorf("it has no map %q, only %q", o.ControlMap, names)
	}
	return nil
}
