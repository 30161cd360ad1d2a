package kernel

import (
	"fmt"
	"slices"

	"github.com/cilium/ebpf"

	"github.com/podenroll/podenroll/backend"
)

// ObjectParts names what [LoadParts] takes from a file beside an [Object].
type ObjectParts struct {
	// IPMap is a hash map that gets each pod's IPs, in network order and with the value 1, by a
	// step called "ip-map". Keys of 4 bytes take the IPv4 ones, and keys of 16 take all, IPv4
	// as ::ffff:a.b.c.d. An observer does not look into it.
	IPMap string
	// Named has further parts. Their TC programs run in this order, after the Object's.
	Named []ObjectPart
}

// ObjectPart is a [Part] whose programs are given by name. Cgroup goes on the hook that its
// section names.
type ObjectPart struct{ Name, Inbound, Outbound, Cgroup string }

// LoadParts is [Load] with named parts, for a Backend that is used as a [backend.Dataplane].
// If there are any, it makes the default plan, which cfg.Plan then continues. The maps' entries
// come first, and every program waits for them, since it may read them. No program waits for
// another.
//
// It can remove the parts that an earlier LoadParts had, and so can [Uninstall].
func LoadParts(object Object, parts ObjectParts, cfg Config) (*Backend, error) {
	return loadObject(object, &parts, cfg)
}

// programs returns the names of the parts' programs, and some that are empty. It takes nil.
func (p *ObjectParts) programs() (names []string) {
	if p == nil {
		return nil
	}
	for _, part := range p.Named {
		names = append(names, part.Inbound, part.Outbound, part.Cgroup)
	}
	return names
}

// addTo completes a Config that has the Object's own programs. It takes nil.
func (p *ObjectParts) addTo(cfg *Config, spec *ebpf.CollectionSpec, loaded *ebpf.Collection) error {
	if p == nil {
		return nil
	}
	var named []Part
	for _, part := range p.Named {
		resolved, err := part.resolve(spec, loaded)
		if err != nil {
			return fmt.Errorf("the part %q: %w", part.Name, err)
		}
		named = append(named, resolved)
	}
	if len(named) > 0 || p.IPMap != "" {
		cfg.Plan = append(cfg.planWith(p.IPMap != "", named), cfg.Plan...)
	}
	if p.IPMap != "" {
		return cfg.useIPMap(loaded, p.IPMap)
	}
	if cfg.Plan != nil || cfg.hasAnyBuiltIn() { // else its steps are its plan
		cfg.addIPMapStep(nil)
	}
	return nil
}

func (p ObjectPart) resolve(spec *ebpf.CollectionSpec, loaded *ebpf.Collection) (Part, error) {
	for _, name := range [...]string{p.Inbound, p.Outbound} {
		if program := spec.Programs[name]; program != nil && program.Type != ebpf.SchedCLS {
			return Part{}, fmt.Errorf("%q is a program of type %s: want %s", name, program.Type, ebpf.SchedCLS)
		}
	}
	part := Part{Name: p.Name, Inbound: loaded.Programs[p.Inbound], Outbound: loaded.Programs[p.Outbound], Cgroup: loaded.Programs[p.Cgroup]}
	if p.Cgroup != "" {
		part.CgroupAttach = spec.Programs[p.Cgroup].AttachType
	}
	return part, nil
}

// planWith returns the plan that [LoadParts] describes.
func (c Config) planWith(ipMap bool, named []Part) (plan []Part) {
	var entries []string
	// An observer may not see the control map, and must not take the part for surplus.
	if control := backend.Control.String(); c.hasBuiltIn(control) || c.Observe {
		entries = append(entries, control)
	}
	if ipMap {
		entries = append(entries, ipMapStep)
	}
	for _, name := range entries {
		plan = append(plan, Part{Name: name})
	}
	programs := slices.DeleteFunc([]Part{{Name: backend.XDP.String()}, {Name: backend.TC.String()}}, func(p Part) bool { return !c.hasBuiltIn(p.Name) })
	for _, part := range append(programs, named...) {
		part.After = entries
		plan = append(plan, part)
	}
	return plan
}
