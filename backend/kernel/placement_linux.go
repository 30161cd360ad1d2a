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
	// standby marks a second hook that runs Inbound, for packets that the first may miss.
	// It gets no verdict, and is not reported.
	standby [point.Count]bool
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
			if err := s.placeInbound(d, program); err != nil {
				return err
			}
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

// placeInbound uses the pod's own ingress, which every way of delivering a packet goes
// through. But a packet socket gets its copy before that hook, and a stack in user space,
// such as gVisor's, reads from one. Where there is such a stack, or the runtime may be
// about to start one, the peer's egress gets the program too.
func (s *sandboxSession) placeInbound(d *device, program *programs.Program) error {
	d.want[point.PodIngress] = program
	inCase := s.mayBeStarting() && !program.EndsChain // it would skip the CNI's program
	if !d.hostPeer || !d.userspace && !inCase {
		return nil
	}
	peer, err := s.foresee(s.hookAt(d, point.PeerEgress), program)
	if err != nil || peer.Obstacle != nil {
		return err
	}
	d.want[point.PeerEgress] = program
	d.standby[point.PodIngress] = d.userspace
	d.standby[point.PeerEgress] = !d.userspace
	return nil
}

// foresee tells how a TC hook would stand with the program on it.
func (s *sandboxSession) foresee(h hook.Hook, program *programs.Program) (tc.Outlook, error) {
	h.Want = program
	outlook, err := s.b.tc.Foresee(h)
	return outlook, atPoint(h.Point, err)
}

// placeOutbound prefers the host's side, which a process in the pod can neither remove
// nor skip. The pod's own egress comes before all that the host does to a packet.
func (s *sandboxSession) placeOutbound(d *device, program *programs.Program) error {
	peer := s.hookAt(d, point.PeerIngress)
	peer.OnNetkit = peer.HasNetkitHook() && s.b.tc.Mode == tc.ModeTCX
	onHost, err := s.hostSideServes(d, peer, program)
	if err == nil && !onHost && d.hostPeer && s.b.tc.Mode == tc.ModeClsBPF {
		// A runtime for VMs leaves a qdisc in the pod that has no egress hook.
		var inPod tc.Outlook
		inPod, err = s.foresee(s.hookAt(d, point.PodEgress), program)
		onHost = inPod.Obstacle != nil
	}
	if onHost {
		d.want[point.PeerIngress] = program
		d.onNetkit = peer.OnNetkit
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
	case program.EndsChain:
		return false, nil // it would skip the CNI's program
	case s.hookAt(d, point.PodEgress).InLedger():
		return false, nil // it has moved there, and moving back could start a fight for first place
	}
	host, err := s.b.neighbours.Findings()
	if _, xdpAhead := host.XDP[d.LinkIndex]; err != nil || xdpAhead {
		return false, err
	}
	outlook, err := s.foresee(peer, program)
	switch {
	case err != nil || outlook.Obstacle != nil || len(outlook.Ahead) > 0:
		return false, err
	case outlook.AddsQdisc && d.want[point.PeerEgress] == nil:
		return false, nil // it would make a later bandwidth plugin fail
	}
	// A netkit's default applies only to an empty hook, so ours alone would lift it.
	return !d.Netkit.DropsByDefault || outlook.ForeignOnNetkit, nil
}
