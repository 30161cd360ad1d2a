package kernel

import (
	"fmt"
	"slices"

	"github.com/cilium/ebpf"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/failure"
	"github.com/podenroll/podenroll/backend/kernel/internal/hook"
	"github.com/podenroll/podenroll/backend/kernel/internal/point"
	"github.com/podenroll/podenroll/backend/kernel/internal/programs"
)

// plan has the programs that belong in a pod. Nothing of it changes once it is made.
type plan struct {
	// specs is nil for the three parts of a backend.Backend.
	specs []backend.PartSpec
	// builtIn has the programs of the parts xdp and tc.
	builtIn *programSet
	// sets has that one and those of the named parts, in the plan's order.
	sets []*programSet
	// chains has, for each TC point, the programs that may go there, in that order.
	chains [point.Count][]hook.Member
	// held has those programs that are not Config's own.
	held []*programs.Program
}

// programSet is the programs of the built-in parts, or those of one named part.
type programSet struct {
	// name is empty for the built-in parts.
	name string
	// programs has one for each of Config.programFields, or nil.
	programs     [programCount]*programs.Program
	cgroup       *programs.Program
	cgroupAttach ebpf.AttachType
}

// planOf returns a plan that has only the built-in parts, with the given programs.
func planOf(builtIn [programCount]*programs.Program) *plan {
	p := &plan{builtIn: &programSet{programs: builtIn}}
	p.sets = []*programSet{p.builtIn}
	p.listChains()
	return p
}

// noPlan is for a pod that is leaving with a plan that is not loaded.
var noPlan = planOf([programCount]*programs.Program{})

// newPlan takes references to the programs of valid parts. dropPlan gives them back.
func (b *Backend) newPlan(parts []Part) (*plan, error) {
	p := &plan{specs: specsOf(parts), builtIn: &programSet{}}
	for i := range parts {
		if err := b.addPart(p, &parts[i]); err != nil {
			return nil, backend.Join(failure.During(fmt.Sprintf("the part %q", parts[i].Name), err), b.dropPlan(p))
		}
	}
	if !slices.Contains(p.sets, p.builtIn) {
		p.sets = append(p.sets, p.builtIn)
	}
	p.listChains()
	if err := p.checkChains(); err != nil {
		return nil, backend.Join(err, b.dropPlan(p))
	}
	return p, nil
}

func (b *Backend) addPart(p *plan, part *Part) error {
	set := p.builtIn
	switch {
	case part.Name == "xdp":
		set.programs[point.XDP] = b.programs[point.XDP]
	case part.Name == "tc":
		p.sets = append(p.sets, set)
		if !part.hasProgram() {
			copy(set.programs[point.PeerIngress:], b.programs[point.PeerIngress:])
		}
	case part.hasProgram():
		set = &programSet{name: part.Name, cgroupAttach: part.CgroupAttach}
		p.sets = append(p.sets, set)
	}
	return backend.Join(
		failure.During("XDP", b.holdFor(p, &set.programs[point.XDP], part.XDP)),
		failure.During("Inbound", b.holdFor(p, &set.programs[inbound], part.Inbound)),
		failure.During("Outbound", b.holdFor(p, &set.programs[outbound], part.Outbound)),
		failure.During("Cgroup", b.holdFor(p, &set.cgroup, part.Cgroup)),
	)
}

// holdFor makes a program the daemon's own, and puts it into a field of the plan. It takes nil.
func (b *Backend) holdFor(p *plan, field **programs.Program, prog *ebpf.Program) error {
	if prog == nil {
		return nil
	}
	held, err := programs.Hold(prog)
	if err != nil {
		return err
	}
	if !b.cfg.Observe {
		if err := b.adopt(held); err != nil {
			return backend.Join(err, held.Close())
		}
	}
	p.held = append(p.held, held)
	*field = held
	return nil
}

func (b *Backend) adopt(held *programs.Program) error {
	if err := b.store.RecordProgram(held.ID); err != nil {
		return failure.During("note the program", err)
	}
	if err := held.Claim(b.identifier.Owner); err != nil {
		return failure.During("note the program's owner", err)
	}
	return b.tailCalls.Hold(held.ID)
}

// dropPlan closes a plan's descriptors. Pods keep its programs, and their tail calls.
func (b *Backend) dropPlan(p *plan) error {
	var errs []error
	for _, held := range p.held {
		if !b.cfg.Observe {
			errs = append(errs, b.tailCalls.Drop(held.ID))
		}
		errs = append(errs, held.Close())
	}
	return backend.Join(errs...)
}

func (p *plan) listChains() {
	for _, at := range point.All {
		for _, set := range p.sets {
			if program := set.candidateFor(at); program != nil && at != point.XDP {
				p.chains[at] = append(p.chains[at], hook.Member{Part: set.name, Program: program})
			}
		}
	}
}

func (p *plan) checkChains() error {
	for _, chain := range p.chains {
		for i, later := range chain {
			for _, earlier := range chain[:i] {
				if earlier.Program.ID == later.Program.ID {
					return fmt.Errorf("the parts %q and %q have the same program for one direction, and a hook takes it only once",
						tcPartName(earlier.Part), tcPartName(later.Part))
				}
			}
		}
	}
	return nil
}

// tcPartName returns the name that the plan has for the TC programs of a programSet.
func tcPartName(setName string) string {
	if setName == "" {
		return "tc"
	}
	return setName
}

// setOf returns the programs of a named part, which are none if the plan lacks it.
func (p *plan) setOf(name string) *programSet {
	for _, set := range p.sets {
		if set.name == name {
			return set
		}
	}
	return &programSet{name: name}
}

// lastWith returns the last set that has a program in the given field, or nil.
func (p *plan) lastWith(field int) *programSet {
	for _, set := range slices.Backward(p.sets) {
		if set.programs[field] != nil {
			return set
		}
	}
	return nil
}

// endsChain reports whether any program in the given field can be seen to return TC_ACT_OK.
func (p *plan) endsChain(field int) bool {
	return slices.ContainsFunc(p.sets, func(set *programSet) bool {
		return set.programs[field] != nil && set.programs[field].EndsChain
	})
}

// directionOf returns the field, inbound or outbound, whose program a TC point may get.
func directionOf(p point.Point) int {
	if p.Inbound() {
		return inbound
	}
	return outbound
}

// candidateFor returns the program that can go on a point, or nil.
func (set *programSet) candidateFor(p point.Point) *programs.Program {
	if set.programs[p] != nil || p == point.XDP {
		return set.programs[p]
	}
	return set.programs[directionOf(p)]
}

// mayUse reports whether the set has a program that can go on a point.
func (set *programSet) mayUse(p point.Point) bool { return set.candidateFor(p) != nil }

// uses reports whether the set has a program for XDP, or for TC.
func (set *programSet) uses(part backend.Part) bool {
	return slices.ContainsFunc(point.All[:], func(p point.Point) bool { return p.Part() == part && set.mayUse(p) })
}

// usesPeers reports whether part has a program that can only go on host-side peers.
func (set *programSet) usesPeers(part backend.Part) bool {
	return part == backend.TC && (set.programs[point.PeerIngress] != nil || set.programs[point.PeerEgress] != nil)
}
