package kernel

import (
	"slices"

	"github.com/podenroll/podenroll/backend/kernel/internal/hook"
	"github.com/podenroll/podenroll/backend/kernel/internal/hook/tc"
	"github.com/podenroll/podenroll/backend/kernel/internal/point"
	"github.com/podenroll/podenroll/backend/kernel/internal/programs"
)

// placement is where the daemon's programs belong on one interface.
type placement struct {
	// want has the program for each point, or nil.
	want [point.Count]*programs.Program
	// onNetkit tells that the one for the peer's ingress goes on the netkit hook before it.
	onNetkit bool
	// userspace tells that the interface has no address and is no port, so that the
	// kernel's own stack is not what receives from it. It is looked for only if a program
	// may go on the pod's ingress.
	userspace bool
}

// placePrograms gives each of the devices its placement.
func (s *sandboxSession) placePrograms() error {
	var addressed []int
	if s.b.mayUse(point.PodIngress) {
		var err error
		addressed, err = s.ns.Route.Addressed()
		if err != nil {
			return err
		}
	}
	for i := range s.devices {
		d := &s.devices[i]
		if !d.Ethernet {
			continue // a program would misread its packets: see checkCoverable
		}
		copy(d.want[:], s.b.programs[:])
		d.userspace = s.b.mayUse(point.PodIngress) && !slices.Contains(addressed, d.Index) && !s.feedsTheKernel(d)
		if program := s.b.programs[inbound]; program != nil {
			d.want[inboundPoint(d)] = program
		}
		if program := s.b.programs[outbound]; program != nil {
			if err := s.placeOutbound(d, program); err != nil {
				return err
			}
		}
	}
	return nil
}

// feedsTheKernel reports whether the kernel's stack receives from an interface that has no
// address: through a bridge, or through a VLAN or the like above it. One that is down loses
// its IPv6 addresses, so it stays what it was.
func (s *sandboxSession) feedsTheKernel(d *device) bool {
	isAbove := func(other device) bool {
		return other.Index != d.Index && other.LinkIndex == d.Index && !other.LinksOut
	}
	return d.Enslaved || slices.ContainsFunc(s.devices, isAbove) || !d.Up && !s.hookAt(d, point.PeerEgress).InLedger()
}

// inboundPoint is the pod's own ingress, which every way of delivering a packet goes
// through. But a packet socket gets its copy before that hook, and a stack in user
// space, such as gVisor's, reads from one.
func inboundPoint(d *device) point.Point {
	if d.userspace && d.hostPeer {
		return point.PeerEgress
	}
	return point.PodIngress
}

// placeOutbound prefers the host's side, which a process in the pod can neither remove
// nor skip. The pod's own egress comes before all that the host does to a packet.
func (s *sandboxSession) placeOutbound(d *device, program *programs.Program) error {
	peer := s.hookAt(d, point.PeerIngress)
	onHost, err := s.hostSideServes(d, peer, program)
	if onHost {
		d.want[point.PeerIngress] = program
		d.onNetkit = peer.HasNetkitHook()
	} else {
		d.want[point.PodEgress] = program
	}
	return err
}

// hostSideServes reports whether a program on the peer's ingress would see every packet,
// and do no harm.
func (s *sandboxSession) hostSideServes(d *device, peer hook.Hook, program *programs.Program) (bool, error) {
	switch {
	case !d.hostPeer || d.Netkit.Primary || s.b.cfg.TCXLast:
		return false, nil
	case s.b.tc.Mode == tc.ModeClsBPF:
		return false, nil // its qdisc would make the bandwidth plugin fail
	case program.EndsChain:
		return false, nil // it would skip the CNI's program
	case s.hookAt(d, point.PodEgress).InLedger():
		return false, nil // it has moved there, and moving back could start a fight for first place
	}
	host, err := s.b.neighbours.Findings()
	if _, xdpAhead := host.XDP[d.LinkIndex]; err != nil || xdpAhead {
		return false, err
	}
	foreignAhead, foreignOnNetkit, err := s.b.tc.Links(peer)
	// A netkit's default applies only to an empty hook, so ours alone would lift it.
	liftsDefault := d.Netkit.DropsByDefault && !foreignOnNetkit
	return !foreignAhead && !liftsDefault, err
}
