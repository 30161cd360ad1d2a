package kernel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/cilium/ebpf"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/failure"
	"github.com/podenroll/podenroll/backend/kernel/internal/pins"
	"github.com/podenroll/podenroll/backend/kernel/internal/point"
	"github.com/podenroll/podenroll/internal/plans"
)

// Config says what to attach, and how. It needs PinPath, and at least one
// program, kind of control state, step or plan. [New] takes references of its own to the
// programs and the map, so the caller may close them. The program arrays that a
// program reaches are kept alive for as long as it is attached.
type Config struct {
	// PinPath is a folder on a bpffs, which is made if need be. It is the
	// daemon's identity: keep it the same from one version to the next.
	PinPath string

	// Inbound and Outbound are TC programs that see what the pod receives, and what it
	// sends. For each interface the backend picks a hook that the network does not
	// bypass, so prefer them to the fields below, which name their hooks. Nil means none.
	//
	// Inbound excludes TCPodIngress and TCPeerEgress, and Outbound excludes TC and
	// TCPodEgress. The packet begins with its Ethernet header. Hand a permitted one on,
	// as for TC. Inbound sees a packet twice on an interface without an address.
	Inbound, Outbound *ebpf.Program
	// UserspaceStack is for a node whose sandboxes may have a network stack in user space, as
	// gVisor's do. Without it, such a pod that a gate has let start receives unjudged packets
	// until its next check.
	//
	// It keeps Inbound on the peer's egress too, in every pod. The program then runs twice for
	// a packet, and its TC_ACT_OK skips the CNI's programs there.
	UserspaceStack bool
	// Strict fails a pod whose hook is [backend.Doubtful], as if it were Bypassed.
	Strict bool

	// XDP runs on each of the pod's interfaces, and sees what the pod receives.
	// Nil means none.
	//
	// Load it with the same ProgramSpec.AttachType in every version of the daemon:
	// the kernel refuses to update a link to another, so the upgrade would take a
	// re-attach. Package ebpf's default has changed from AttachNone to AttachXDP.
	XDP *ebpf.Program
	// XDPMode applies to new attachments. One that exists keeps its mode, since
	// the kernel cannot change that without a gap. Zero means [XDPAuto]. Each mode has
	// a cost that Inbound has not: see the constants.
	XDPMode XDPMode
	// XDPReattach accepts a gap, to upgrade an XDP program that the kernel will not swap.
	//
	// Such a program is detached and its successor attached while a TC program drops all
	// that the pod receives. Where packets could get past that cover, or past the generic
	// mode that the successor needs, the pod keeps its old program and fails, unless
	// this is set.
	XDPReattach bool
	// XDPNetlink attaches XDP by netlink, and not by a pinned link, so that it outlives the
	// pin folder and other tools can replace it. It never replaces someone else's program.
	// Like XDPMode it applies to new attachments: one that is a link stays so, and
	// [backend.Hook.Mode] then ends in ", by link".
	XDPNetlink bool

	// TC runs on the ingress of each interface's host-side peer, and sees what
	// the pod sends. Nil means none.
	//
	// A TC program must hand a permitted packet on, with TCX_NEXT or
	// TC_ACT_UNSPEC (both -1). TC_ACT_OK skips the CNI's program.
	TC *ebpf.Program
	// TCPeerEgress runs on the egress of each host-side peer. Nil means none.
	TCPeerEgress *ebpf.Program
	// TCPodIngress and TCPodEgress run on each interface inside the pod. Nil
	// means none.
	TCPodIngress, TCPodEgress *ebpf.Program
	// TCMode is the mechanism. Zero means [TCAuto].
	TCMode TCMode
	// TCPriority is the priority of cls_bpf filters. Zero means 1, which runs
	// first.
	TCPriority uint16
	// TCXLast puts a new TCX link behind the programs that are there, and not
	// ahead of them.
	TCXLast bool

	// ControlMap is a hash map that gets an entry for each enrolled pod. The key
	// is the 64-bit cookie of the pod's network namespace, as
	// bpf_get_netns_cookie returns it. The value starts as the integer 1, and is
	// the daemon's to change. Nil means none.
	//
	// An XDP program cannot call that helper, nor a TC program before Linux 6.13. For
	// those, use [MapEntries] to keep an entry under another key, such as the pod's IP.
	ControlMap *ebpf.Map
	// SetControl and ClearControl take the place of ControlMap: give both or
	// neither. What SetControl does cannot be read back, so it is called once per
	// start and sandbox. ClearControl is not called for a sandbox that is gone.
	//
	// A step is the better way: it is inspected, and is undone when the sandbox is gone too.
	SetControl, ClearControl ControlFunc

	// Steps has the daemon's own parts, by name. Keep one for as long as any pod may have it.
	// Steps and plans need the Backend to be used as a [backend.Dataplane].
	Steps map[string]backend.Step
	// Plan is the default plan. Nil means control, xdp and tc, each after those before it. If
	// Config has nothing for those, nil means no default plan or, without LoadPlan, all Steps.
	Plan []Part
	// LoadPlan returns a named plan when a pod first needs it, and again after a failure or
	// [Backend.Unload]. Calls for different names are concurrent. The Backend takes references
	// of its own to the programs right after it returns, so keep them open until Unload has returned.
	// Nil means that every name gives [backend.ErrUnknownPlan].
	LoadPlan func(ctx context.Context, name string) ([]Part, error)

	// Observe makes a Backend that only looks, beside the daemon that acts. It takes no lock,
	// writes nothing, and refuses Attach and Detach. It compares programs by the kernel's hash of
	// their code, which leaves out their maps, and takes those in TakeOver as they are attached.
	Observe bool

	// Interfaces chooses the pod's eligible interfaces. Nil means those that lead out
	// of the pod: Up, and not Inside. It is called concurrently.
	Interfaces func(Interface) bool

	// TakeOver names programs that count as the daemon's own although no Backend
	// has held them: those that its earlier code attached. They are replaced without
	// a gap, and removed on opt-out. A program that a Backend on another pin folder
	// holds is never taken, whatever its name. Nil means none.
	TakeOver []string

	// Resolvers are asked in turn for a pod's namespace. Nil means [FromPath],
	// [FromProc] on /proc, and [FromNetnsDirs] on the usual folders.
	Resolvers []Resolver
	// HostNetns is a file that refers to the host's network namespace, such as
	// /host/proc/1/ns/net. Empty means the namespace that the daemon runs in.
	HostNetns string
	// CgroupRoot is where the host's cgroup2 file system is mounted, or the kubelet's cgroup in
	// it. Only a [Part] with Cgroup needs it. Empty means /sys/fs/cgroup.
	CgroupRoot string
}

// ControlFunc sets or clears a pod's control state, and must be idempotent. It
// runs on a thread that is inside the pod's network namespace; goroutines that
// it starts do not.
type ControlFunc func(ctx context.Context, uid string, sandbox backend.Sandbox) error

// Interface is a network interface inside a pod.
type Interface struct {
	// Name is its name, such as "eth0".
	Name string
	// Kind is its driver, such as "veth" or "macvlan". It is empty for loopback
	// and for hardware.
	Kind string
	// Up and Loopback are its flags.
	Up, Loopback bool
	// HostPeer tells that it is one end of a pair whose other end is in the
	// host's namespace.
	HostPeer bool
	// Inside tells that it does not lead out of the pod: loopback, a bridge, a tun or a
	// tap, a tunnel over another interface, or a veth into a nested namespace. Where
	// that is in doubt, it is false.
	Inside bool
}

// XDPMode is where in the receive path an XDP program runs.
type XDPMode string

const (
	// XDPAuto is XDPDriver where the interface allows it, and XDPGeneric where
	// not, as on a veth with a jumbo MTU.
	XDPAuto XDPMode = "auto"
	// XDPDriver runs the program in the interface's driver. On a veth that turns off
	// segmentation offload, which multiplies a TCP stream's packets, and keeps the MTU
	// from being raised. A CNI's bpf_redirect_peer bypasses it.
	XDPDriver XDPMode = "driver"
	// XDPGeneric runs the program in the network stack, on any interface. A CNI's
	// bpf_redirect bypasses it on Linux 6.12, though not on 6.1, and a mirred filter on both.
	XDPGeneric XDPMode = "generic"
)

// TCMode is the mechanism that attaches TC programs.
type TCMode string

const (
	// TCAuto is TCX where the kernel has it, and TCClsBPF where not.
	TCAuto TCMode = "auto"
	// TCX uses pinned links. It needs Linux 6.6.
	TCX TCMode = "tcx"
	// TCClsBPF uses direct-action cls_bpf filters on a clsact qdisc.
	TCClsBPF TCMode = "cls_bpf"
)

var (
	// ErrLocked means that another Backend, of this process or another, has the
	// pin folder open.
	ErrLocked = pins.ErrLocked
	// ErrLayout means that the pin folder was written by a version of this
	// package with a layout that this one does not know.
	ErrLayout = pins.ErrLayout
)

func (c Config) withDefaults() Config {
	if c.XDPMode == "" {
		c.XDPMode = XDPAuto
	}
	if c.TCMode == "" {
		c.TCMode = TCAuto
	}
	if c.TCPriority == 0 {
		c.TCPriority = 1
	}
	if c.Interfaces == nil {
		c.Interfaces = func(i Interface) bool { return i.Up && !i.Inside }
	}
	if len(c.Resolvers) == 0 {
		c.Resolvers = []Resolver{FromPath(), FromProc(""), FromNetnsDirs()}
	}
	if c.PinPath != "" {
		c.PinPath = filepath.Clean(c.PinPath)
	}
	c.CgroupRoot = filepath.Clean(cmp.Or(c.CgroupRoot, "/sys/fs/cgroup"))
	if c.Plan == nil {
		c.Plan = c.planOfSteps()
	}
	c.Steps = maps.Clone(c.Steps)
	c.TakeOver = slices.Clone(c.TakeOver)
	c.Resolvers = slices.Clone(c.Resolvers)
	return c
}

// programField is one of Config's programs.
type programField struct {
	name    string
	program *ebpf.Program // or nil
	kind    ebpf.ProgramType
}

// The places of Inbound and Outbound among the programFields. Those before are points.
const (
	inbound = point.Count + iota
	outbound
	programCount
)

func (c Config) programFields() [programCount]programField {
	return [...]programField{
		point.XDP:         {"XDP", c.XDP, ebpf.XDP},
		point.PeerIngress: {"TC", c.TC, ebpf.SchedCLS},
		point.PeerEgress:  {"TCPeerEgress", c.TCPeerEgress, ebpf.SchedCLS},
		point.PodIngress:  {"TCPodIngress", c.TCPodIngress, ebpf.SchedCLS},
		point.PodEgress:   {"TCPodEgress", c.TCPodEgress, ebpf.SchedCLS},
		inbound:           {"Inbound", c.Inbound, ebpf.SchedCLS},
		outbound:          {"Outbound", c.Outbound, ebpf.SchedCLS},
	}
}

func (c Config) hasProgram() bool {
	fields := c.programFields()
	return slices.ContainsFunc(fields[:], func(f programField) bool { return f.program != nil })
}

func (c Config) validate() error {
	switch {
	case !filepath.IsAbs(c.PinPath):
		return fmt.Errorf("PinPath is %q: want an absolute path on a bpffs, such as /sys/fs/bpf/mydaemon", c.PinPath)
	case !filepath.IsAbs(c.CgroupRoot):
		return fmt.Errorf("CgroupRoot is %q: want an absolute path, such as /sys/fs/cgroup", c.CgroupRoot)
	case !slices.Contains([]XDPMode{XDPAuto, XDPDriver, XDPGeneric}, c.XDPMode):
		return fmt.Errorf("XDPMode is %q: want auto, driver or generic", c.XDPMode)
	case !slices.Contains([]TCMode{TCAuto, TCX, TCClsBPF}, c.TCMode):
		return fmt.Errorf("TCMode is %q: want auto, tcx or cls_bpf", c.TCMode)
	case (c.SetControl == nil) != (c.ClearControl == nil):
		return errors.New("SetControl and ClearControl go together: give both or neither")
	case c.SetControl != nil && c.ControlMap != nil:
		return errors.New("ControlMap and SetControl exclude each other")
	case c.ControlMap != nil && (c.ControlMap.Type() != ebpf.Hash || c.ControlMap.KeySize() != 8):
		return fmt.Errorf("ControlMap has type %s and %d-byte keys: want Hash and 8", c.ControlMap.Type(), c.ControlMap.KeySize())
	case slices.Contains(c.TakeOver, ""):
		return errors.New("TakeOver has an empty name, which would match anyone's unnamed program")
	case slices.Contains(c.Resolvers, nil):
		return errors.New("a Resolvers entry is nil")
	case !c.hasAnyBuiltIn() && c.Plan == nil && c.LoadPlan == nil:
		return errors.New("nothing to attach: set Inbound, Outbound, XDP, TC, ControlMap, Steps, Plan or LoadPlan")
	case c.Inbound != nil && (c.TCPodIngress != nil || c.TCPeerEgress != nil):
		return errors.New("with Inbound, leave out TCPodIngress and TCPeerEgress: it may need their hooks")
	case c.Outbound != nil && (c.TC != nil || c.TCPodEgress != nil):
		return errors.New("with Outbound, leave out TC and TCPodEgress: it may need their hooks")
	}
	for _, f := range c.programFields() {
		if err := f.validate(); err != nil {
			return err
		}
	}
	if err := plans.CheckSteps(c.Steps); err != nil || c.Plan == nil {
		return failure.During("Steps", err)
	}
	return failure.During("Plan", c.validatePlan(c.Plan))
}

func (f programField) validate() error {
	if f.program != nil && f.program.Type() != f.kind {
		return fmt.Errorf("%s is a program of type %s: want %s", f.name, f.program.Type(), f.kind)
	}
	return nil
}
