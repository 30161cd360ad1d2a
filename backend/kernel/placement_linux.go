package kernel

import (
	"slices"

	"github.com/podenroll/podenroll/backend/kernel/internal/hook"
	"github.com/podenroll/podenroll/backend/kernel/internal/hook/tc"
	"github.com/podenroll/podenroll/backend/kernel/internal/pins"
	"github.com/podenroll/podenroll/backend/kernel/internal/point"
	"github.com/podenroll/podenroll/backend/kernel/internal/programs"
)

// placement is where the daemon's programs belong on one interface.
type placement struct {
	routes

	// The rest is for the part that is being worked on.
	//
	// want has the program for each point, or nil.
	want [point.Count]*programs.Program
	// onNetkit tells that the one for the peer's ingress goes on the netkit hook before it.
	onNetkit bool
	// standby marks that one of Inbound's two hooks on which the interface's present
	// receiver does not depend. It is at worst Doubtful.
	standby [point.Count]bool
}

// routes is where Inbound and Outbound programs go on one interface. It is the same for all of
// a plan's parts, or they could not run in order.
type routes struct {
	// directed marks the points that get them, and spare those that do so on standby.
	directed, spare [point.Count]bool
	// netkit tells that Outbound goes on the netkit hook before the peer's ingress.
	netkit bool
	// userspace tells that the interface has no address and is no port, so that the
	// kernel's own stack is not what receives from it. It is looked for only if a program
	// may go on the pod's ingress.
	userspace bool
}

// programAt returns the program of a set that belongs on a point, or nil.
func (d *device) programAt(set *programSet, p point.Point) *programs.Program {
	switch {
	case !d.Ethernet:
		return nil // a program would misread its packets: see checkCoverable
	case d.directed[p]:
		return set.candidateFor(p)
	}
	return set.programs[p]
}

// assignPrograms fills in the devices' placements from their routes.
func (s *sandboxSession) assignPrograms() {
	for i := range s.devices {
		d := &s.devices[i]
		d.placement = placement{routes: d.routes, onNetkit: d.netkit && s.set.programs[outbound] != nil}
		for _, p := range point.All {
			d.want[p] = d.programAt(s.set, p)
		}
		d.want[point.XDP] = d.programAt(s.plan.builtIn, point.XDP) // it bears on every part's verdict
		if s.set.programs[inbound] != nil {
			d.standby = d.spare
		}
	}
}

// anyPartAt reports whether the ledger has anything of any part on a point of d.
func (s *sandboxSession) anyPartAt(d *device, p point.Point) bool {
	return slices.ContainsFunc(s.ledger.Entries(), func(e pins.Entry) bool { return e.Point == p && e.Index == d.Index })
}

// placePrograms gives each of the devices its placement.
func (s *sandboxSession) placePrograms() error {
	var addressed []int
	usesPodIngress := len(s.plan.chains[point.PodIngress]) > 0
	if usesPodIngress {
		var err error
		addressed, err = s.ns.Route.Addressed()
		if err != nil {
			return err
		}
	}
	for i := range s.devices {
		d := &s.devices[i]
		d.placement = placement{}
		if !d.Ethernet {
			continue
		}
		d.userspace = usesPodIngress && !slices.Contains(addressed, d.Index) && !s.feedsTheKernel(d)
		// What runs ahead of any of the parts runs ahead of the last.
		if last := s.plan.lastWith(inbound); last != nil {
			if err := s.placeInbound(d, last); err != nil {
				return err
			}
		}
		if last := s.plan.lastWith(outbound); last != nil {
			if err := s.placeOutbound(d, last); err != nil {
				return err
			}
		}
	}
	s.assignPrograms()
	return nil
}

// hookFor returns a hook of d with a set's program for it.
func (s *sandboxSession) hookFor(set *programSet, d *device, p point.Point) hook.Hook {
	h := s.hookAt(d, p)
	h.Part = set.name
	h.Want = set.candidateFor(p)
	return h
}

// feedsTheKernel reports whether the kernel's stack receives from an interface that has no
// address: through a bridge, or through a VLAN or the like above it. One that is down loses
// its IPv6 addresses, so it stays what it was.
func (s *sandboxSession) feedsTheKernel(d *device) bool {
	isAbove := func(other device) bool {
		return other.Index != d.Index && other.LinkIndex == d.Index && !other.LinksOut
	}
	return d.Enslaved || slices.ContainsFunc(s.devices, isAbove) || !d.Up && !s.anyPartAt(d, point.PeerEgress)
}

// mayFeedUserspace reports whether a stack in user space may receive from an interface, now or
// before the next check. A gate has a pod enrolled before its runtime takes the addresses.
func (s *sandboxSession) mayFeedUserspace(d *device) bool {
	return d.userspace || s.b.cfg.UserspaceStack
}

// placeInbound uses the pod's own ingress, which every way of delivering a packet goes
// through. But a packet socket gets its copy before that hook, and a stack in user space,
// such as gVisor's, reads from one. Where there may be such a stack, the peer's egress
// gets the program too.
func (s *sandboxSession) placeInbound(d *device, last *programSet) error {
	d.directed[point.PodIngress] = true
	if !d.hostPeer || !s.mayFeedUserspace(d) {
		return nil
	}
	peer, err := s.foresee(s.hookFor(last, d, point.PeerEgress))
	if err != nil || peer.Obstacle != nil {
		return err
	}
	d.directed[point.PeerEgress] = true
	d.spare[point.PodIngress] = d.userspace
	d.spare[point.PeerEgress] = !d.userspace
	return nil
}

// foresee tells how a TC hook would stand with the wanted program on it.
func (s *sandboxSession) foresee(h hook.Hook) (tc.Outlook, error) {
	outlook, err := s.b.tc.Foresee(h)
	return outlook, atPoint(h.Point, err)
}

// placeOutbound prefers the host's side, which a process in the pod can neither remove
// nor skip. The pod's own egress comes before all that the host does to a packet.
func (s *sandboxSession) placeOutbound(d *device, last *programSet) error {
	peer := s.hookFor(last, d, point.PeerIngress)
	peer.OnNetkit = peer.HasNetkitHook() && s.b.tc.Mode == tc.ModeTCX
	onHost, err := s.hostSideServes(d, peer)
	if err == nil && !onHost && d.hostPeer && s.b.tc.Mode == tc.ModeClsBPF {
		// A runtime for VMs leaves a qdisc in the pod that has no egress hook.
		var inPod tc.Outlook
		inPod, err = s.foresee(s.hookFor(last, d, point.PodEgress))
		onHost = inPod.Obstacle != nil
	}
	if onHost {
		d.directed[point.PeerIngress] = true
		d.netkit = peer.OnNetkit
	} else {
		d.directed[point.PodEgress] = true
	}
	return err
}

// hostSideServes reports whether a program on the peer's ingress would see every packet,
// and do no harm.
func (s *sandboxSession) hostSideServes(d *device, peer hook.Hook) (bool, error) {
	switch {
	case !d.hostPeer || d.Netkit.Primary || s.b.cfg.TCXLast:
		return false, nil
	case s.plan.endsChain(outbound):
		return false, nil // it would skip the CNI's program
	case s.hasOutboundInPod(d):
		return false, nil // it has moved there, and moving back could start a fight for first place
	}
	host, err := s.b.neighbours.Findings()
	if _, xdpAhead := host.XDP[d.LinkIndex]; err != nil || xdpAhead {
		return false, err
	}
	outlook, err := s.foresee(peer)
	switch {
	case err != nil || outlook.Obstacle != nil || len(outlook.Ahead) > 0:
		return false, err
	case outlook.AddsQdisc && !d.directed[point.PeerEgress] && s.plan.builtIn.programs[point.PeerEgress] == nil:
		return false, nil // it would make a later bandwidth plugin fail
	}
	// A netkit's default applies only to an empty hook, so ours alone would lift it.
	return !d.Netkit.DropsByDefault || outlook.ForeignOnNetkit, nil
}

// hasOutboundInPod reports whether the ledger has one of the plan's Outbound programs on d itself.
func (s *sandboxSession) hasOutboundInPod(d *device) bool {
	return slices.ContainsFunc(s.plan.sets, func(set *programSet) bool {
		return set.programs[outbound] != nil && s.ledger.HasHook(set.name, point.PodEgress, d.Index)
	})
}
