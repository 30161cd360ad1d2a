package kernel

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/cilium/ebpf"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/internal/plans"
)

// Part is one part of a plan. Without a program it names one of [Config.Steps], or Config's
// own "control", "xdp" or "tc".
type Part struct {
	// Name, After and Every are those of a [backend.PartSpec].
	Name  string
	After []string
	Every time.Duration

	// XDP takes the place of [Config.XDP]. The hook has room for one program, so the part
	// must be called "xdp".
	XDP *ebpf.Program
	// Inbound and Outbound are as in [Config]. Several parts may have them, and they run in
	// the plan's order. In a part called "tc" they take the place of all of Config's TC programs.
	Inbound, Outbound *ebpf.Program
	// Cgroup is attached to the pod's cgroup as CgroupAttach, and so serves all its
	// containers. The order of several on one hook is not defined.
	Cgroup       *ebpf.Program
	CgroupAttach ebpf.AttachType
}

func (p *Part) hasProgram() bool {
	return p.XDP != nil || p.Inbound != nil || p.Outbound != nil || p.Cgroup != nil
}

// cgroupHooks has, for each type of program that a cgroup takes, where it can go.
var cgroupHooks = map[ebpf.ProgramType][]ebpf.AttachType{
	ebpf.CGroupSKB:     {ebpf.AttachCGroupInetIngress, ebpf.AttachCGroupInetEgress},
	ebpf.SockOps:       {ebpf.AttachCGroupSockOps},
	ebpf.CGroupDevice:  {ebpf.AttachCGroupDevice},
	ebpf.CGroupSysctl:  {ebpf.AttachCGroupSysctl},
	ebpf.CGroupSockopt: {ebpf.AttachCGroupGetsockopt, ebpf.AttachCGroupSetsockopt},
	ebpf.CGroupSock: {
		ebpf.AttachCGroupInetSockCreate, ebpf.AttachCgroupInetSockRelease, ebpf.AttachCGroupInet4PostBind, ebpf.AttachCGroupInet6PostBind,
	},
	ebpf.CGroupSockAddr: {
		ebpf.AttachCGroupInet4Bind, ebpf.AttachCGroupInet6Bind,
		ebpf.AttachCGroupInet4Connect, ebpf.AttachCGroupInet6Connect, ebpf.AttachCgroupUnixConnect,
		ebpf.AttachCGroupUDP4Sendmsg, ebpf.AttachCGroupUDP6Sendmsg, ebpf.AttachCgroupUnixSendmsg,
		ebpf.AttachCGroupUDP4Recvmsg, ebpf.AttachCGroupUDP6Recvmsg, ebpf.AttachCgroupUnixRecvmsg,
		ebpf.AttachCgroupInet4GetPeername, ebpf.AttachCgroupInet6GetPeername, ebpf.AttachCgroupUnixGetpeername,
		ebpf.AttachCgroupInet4GetSockname, ebpf.AttachCgroupInet6GetSockname, ebpf.AttachCgroupUnixGetsockname,
	},
}

func (p *Part) validate() error {
	fields := [...]programField{{"XDP", p.XDP, ebpf.XDP}, {"Inbound", p.Inbound, ebpf.SchedCLS}, {"Outbound", p.Outbound, ebpf.SchedCLS}}
	for _, f := range fields {
		if err := f.validate(); err != nil {
			return err
		}
	}
	switch {
	case p.XDP != nil && p.Name != "xdp":
		return errors.New(`XDP is set, so Name must be "xdp": the hook has room for one program`)
	case p.Name == "xdp" && (p.Inbound != nil || p.Outbound != nil || p.Cgroup != nil):
		return errors.New("this part takes only XDP: give Inbound, Outbound and Cgroup a part of their own")
	case p.Name == "tc" && p.Cgroup != nil:
		return errors.New("this part takes only Inbound and Outbound: give Cgroup a part of its own")
	case p.Name == "control" && p.hasProgram():
		return errors.New("this part takes no program: choose another Name")
	case p.Cgroup == nil && p.CgroupAttach != ebpf.AttachNone:
		return errors.New("CgroupAttach is set, and Cgroup is not")
	case p.Cgroup == nil:
		return nil
	}
	hooks, fits := cgroupHooks[p.Cgroup.Type()]
	if !fits {
		return fmt.Errorf("the program in Cgroup has the type %s, which no cgroup takes", p.Cgroup.Type())
	}
	if !slices.Contains(hooks, p.CgroupAttach) {
		return fmt.Errorf("CgroupAttach is %s: for a program of type %s, want one of %v", p.CgroupAttach, p.Cgroup.Type(), hooks)
	}
	return nil
}

func specsOf(parts []Part) []backend.PartSpec {
	specs := make([]backend.PartSpec, 0, len(parts))
	for _, p := range parts {
		specs = append(specs, backend.PartSpec{Name: p.Name, After: slices.Clone(p.After), Every: p.Every})
	}
	return specs
}

// validatePlan returns what is wrong with a plan for this Config.
func (c Config) validatePlan(parts []Part) error {
	var own []string
	doesSomething := false
	for _, p := range parts {
		if err := p.validate(); err != nil {
			return fmt.Errorf("the part %q: %w", p.Name, err)
		}
		if p.hasProgram() {
			own = append(own, p.Name)
		}
		doesSomething = doesSomething || p.hasProgram() || c.Steps[p.Name] != nil || c.hasBuiltIn(p.Name)
	}
	if err := plans.Check(specsOf(parts), own, c.Steps); err != nil {
		return err
	}
	if !doesSomething {
		return errors.New("it has only built-in parts for which Config has nothing")
	}
	return nil
}

// hasBuiltIn reports whether Config's own fields give the named part anything to do.
func (c Config) hasBuiltIn(name string) bool {
	switch name {
	case "control":
		return c.ControlMap != nil || c.SetControl != nil
	case "xdp":
		return c.XDP != nil
	case "tc":
		c.XDP = nil
		return c.hasProgram()
	}
	return false
}

func (c Config) hasAnyBuiltIn() bool { return c.hasProgram() || c.hasBuiltIn("control") }

// planOfSteps returns the default plan of a Config that has nothing but steps, or nil.
func (c Config) planOfSteps() (parts []Part) {
	if c.hasAnyBuiltIn() || c.LoadPlan != nil {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(c.Steps)) {
		parts = append(parts, Part{Name: name})
	}
	return parts
}
