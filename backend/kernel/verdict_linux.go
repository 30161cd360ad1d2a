package kernel

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cilium/ebpf"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/hook"
	"github.com/podenroll/podenroll/backend/kernel/internal/hook/xdp"
	"github.com/podenroll/podenroll/backend/kernel/internal/netns"
	"github.com/podenroll/podenroll/backend/kernel/internal/point"
)

// judge gives a verdict to a hook that runs a program of ours.
func (s *sandboxSession) judge(d *device, p point.Point, seen *hook.Observation) error {
	cause, err := s.knownBypass(d, p, seen)
	if err != nil {
		return err
	}
	if cause != "" {
		seen.Verdict, seen.Cause = backend.Bypassed, cause
		return nil
	}
	cause, err = s.doubt(d, p, seen)
	seen.Verdict, seen.Cause = backend.Covered, cause
	if cause != "" {
		seen.Verdict = backend.Doubtful
	}
	return err
}

// refuses reports whether a verdict fails the pod.
func (b *Backend) refuses(verdict backend.Verdict) bool {
	return verdict == backend.Bypassed || verdict == backend.Doubtful && b.cfg.Strict
}

// checkVerdicts fails if packets get past a program that has just been put on the device.
func (s *sandboxSession) checkVerdicts(d *device, hooks []hook.Hook) error {
	if !d.eligible {
		return nil
	}
	for _, h := range hooks {
		seen, err := s.lookAfterAttach(d, h)
		if err == nil {
			err = s.checkVerdict(d, h.Point, seen)
		}
		if err != nil {
			return atPoint(h.Point, err)
		}
	}
	return nil
}

// checkVerdict fails if the verdict on what was seen fails the pod.
func (s *sandboxSession) checkVerdict(d *device, p point.Point, seen hook.Observation) error {
	cause, err := s.knownBypass(d, p, &seen)
	switch {
	case err != nil:
		return err
	case cause != "":
		return fmt.Errorf("%w: %s", backend.ErrBypassed, cause)
	case !s.b.cfg.Strict:
		return nil // a doubt would not matter, and can take a survey of the host
	}
	cause, err = s.doubt(d, p, &seen)
	if err != nil || cause == "" {
		return err
	}
	return fmt.Errorf("under Strict, a doubt counts as if %w: %s", backend.ErrBypassed, cause)
}

// checkMove keeps a program where it holds, if another mechanism or priority would put its
// successor where it does not. Within one hook the old attachment goes at once, so the new
// one is judged beforehand.
func (s *sandboxSession) checkMove(d *device, h hook.Hook) error {
	if h.Point == point.XDP || !d.eligible || !h.InLedger() {
		return nil
	}
	outlook, err := s.foresee(h)
	if err != nil || len(outlook.Ahead) == 0 {
		return err
	}
	seen, err := s.b.look(h)
	if err != nil || !seen.Ours || s.checkVerdict(d, h.Point, seen) != nil {
		return atPoint(h.Point, err) // there is nothing to keep
	}
	return atPoint(h.Point, s.checkVerdict(d, h.Point, outlook.Observation))
}

// lookAfterAttach is look for a hook that has changed since the device was listed, which is
// when its XDP hook was read. The new mode bears only on a doubt, so only Strict needs it.
func (s *sandboxSession) lookAfterAttach(d *device, h hook.Hook) (hook.Observation, error) {
	if h.Point == point.XDP && s.b.cfg.Strict {
		interfaces, err := s.ns.Route.Interfaces()
		if err != nil {
			return hook.Observation{}, err
		}
		for _, found := range interfaces {
			if found.Index == d.Index {
				d.XDP = found.XDP
			}
		}
	}
	return s.b.look(h)
}

// knownBypass returns why packets get past a hook for certain, with a remedy, or "".
func (s *sandboxSession) knownBypass(d *device, p point.Point, seen *hook.Observation) (string, error) {
	switch {
	case d.L3S && p.Inbound():
		return "an ipvlan in l3s mode receives on its parent, past all of its own hooks: use the mode l2 or l3", nil
	case seen.Redirector != "" && !d.standby[p]:
		return fmt.Sprintf("a %s filter ahead of ours redirects packets: %s", seen.Redirector, s.remedyForAhead(d, p)), nil
	case p == point.PodIngress && d.userspace && d.want[point.XDP] == nil && d.want[point.PeerEgress] == nil:
		sockets, err := s.ns.PacketSockets()
		if !slices.Contains(sockets, netns.PacketSocket{Index: d.Index, AllProtocols: true}) {
			return "", err
		}
		return "the interface has no address, and a packet socket on it receives before this hook: " + s.remedy(d, p), nil
	}
	return "", nil
}

// doubt returns how packets could get past a hook, with a remedy, or "".
func (s *sandboxSession) doubt(d *device, p point.Point, seen *hook.Observation) (string, error) {
	if len(seen.Ahead) > 0 {
		return fmt.Sprintf("%q runs ahead of ours, and could end the chain: %s", seen.Ahead[0].Name, s.remedyForAhead(d, p)), nil
	}
	if earlier := s.earlierPartEndsChain(d, p); earlier != "" {
		return fmt.Sprintf("the part %q runs ahead, and can return TC_ACT_OK, which ends the chain: have it return TCX_NEXT, or put it last", earlier), nil
	}
	switch p {
	case point.PodEgress:
		return s.doubtOfPodEgress(d)
	case point.PodIngress:
		return s.doubtOfPodIngress(d)
	case point.XDP, point.PeerIngress, point.PeerEgress, point.Cgroup:
	}
	host, err := s.b.neighbours.Findings()
	if p == point.PeerIngress {
		if ahead, exists := host.XDP[d.LinkIndex]; exists {
			return fmt.Sprintf("the XDP program %q on the peer could redirect packets before ours: %s", ahead.Name, s.remedy(d, p)), err
		}
		return "", err
	}
	if d.Paired() && d.LinksOut && !d.hostPeer {
		return "the peer is not in the host's namespace, and a program there could redirect packets past this hook: " + s.remedy(d, p), err
	}
	if culprit := host.PastGenericXDP(); culprit != "" && strings.HasPrefix(seen.Mode, string(xdp.ModeGeneric)) {
		return culprit + ", and could redirect packets past this hook: " + s.remedy(d, p), err
	}
	if d.hostPeer && host.Any.ID != 0 { // bpf_redirect_peer needs a pair
		return fmt.Sprintf("%q runs on the host, and could redirect packets past this hook: %s", host.Any.Name, s.remedy(d, p)), err
	}
	return "", err
}

// earlierPartEndsChain returns a part that the plan has on a hook before this one, and whose
// program can be seen to return TC_ACT_OK, or "".
func (s *sandboxSession) earlierPartEndsChain(d *device, p point.Point) string {
	for _, set := range s.plan.sets {
		if set == s.set {
			break
		}
		if program := d.programAt(set, p); program != nil && program.EndsChain {
			return tcPartName(set.name)
		}
	}
	return ""
}

// doubtOfPodEgress is about PACKET_QDISC_BYPASS, of which the kernel does not tell whether
// a socket has it. One that is bound to another interface is taken to send there, and the one
// on an interface without an address for the runtime's own.
func (s *sandboxSession) doubtOfPodEgress(d *device) (string, error) {
	sendsHere := func(socket netns.PacketSocket) bool { return socket.Index == 0 || socket.Index == d.Index }
	if sockets, err := s.ns.PacketSockets(); !slices.ContainsFunc(sockets, sendsHere) {
		return "", err
	}
	addressed, err := s.ns.Route.Addressed()
	if err != nil || !slices.Contains(addressed, d.Index) && !s.feedsTheKernel(d) {
		return "", err
	}
	return "a packet socket is open in the pod, and can send past this hook: take CAP_NET_RAW from the pod's containers", nil
}

// doubtOfPodIngress leaves a stack in user space to the verdict on the peer's egress, if
// Inbound is there too.
func (s *sandboxSession) doubtOfPodIngress(d *device) (string, error) {
	onBothHooks := d.directed[point.PeerEgress] && s.set.programs[inbound] != nil
	if s.mayFeedUserspace(d) && !onBothHooks {
		cause := "a stack in user space would receive before this hook: "
		if d.userspace {
			cause = "the interface has no address, and a packet socket on it would receive before this hook: "
		}
		return cause + s.remedy(d, point.PodIngress), nil
	}
	if d.XDP.Program == 0 {
		return "", nil
	}
	ahead, err := s.b.identifier.Identify(ebpf.ProgramID(d.XDP.Program))
	if err != nil || ahead.Ours {
		return "", err
	}
	return fmt.Sprintf("the XDP program %q in the pod could redirect packets before ours: remove it", ahead.Name), nil
}

const goFirst = "remove it, or have ours go first, with TCX or a lower TCPriority"

// remedyForAhead is remedy for a program or filter that runs before ours on the hook.
func (s *sandboxSession) remedyForAhead(d *device, p point.Point) string {
	if p == point.PodIngress || p.Inbound() && s.set.programs[inbound] != nil {
		return goFirst // Inbound has no other place, whichever stack receives
	}
	return s.remedy(d, p)
}

// remedy returns what to do about a way round the hook at p.
func (s *sandboxSession) remedy(d *device, p point.Point) string {
	hasInbound := s.plan.lastWith(inbound) != nil
	switch {
	case p == point.PodIngress && d.hostPeer && !hasInbound:
		return "use Inbound"
	case p.Inbound() && s.mayFeedUserspace(d):
		return remedyForUserspace(d, hasInbound)
	case p.Inbound() && !hasInbound:
		return "use Inbound"
	case !p.Inbound() && s.set.programs[outbound] == nil:
		return "use Outbound"
	case p == point.XDP:
		return "leave the decision to Inbound"
	}
	return goFirst
}

// remedyForUserspace names what is still missing of the pair that lets the fewest packets pass.
// Each of the two has a way round it, so the pair is never Covered where one of them is not.
func remedyForUserspace(d *device, hasInbound bool) string {
	const doubtStays = "no hook is certain for a stack in user space here, so Strict refuses the pod in any case"
	switch {
	case !hasInbound:
		return "use Inbound beside generic XDP, which lets fewer packets pass; " + doubtStays
	case d.want[point.XDP] == nil:
		return "add an XDP program in generic mode, which lets fewer packets pass; " + doubtStays
	case d.XDP.Program != 0 && !d.XDP.Generic:
		return "set XDPMode to generic and start the pod anew, which lets fewer packets pass; " + doubtStays
	}
	return "Inbound and generic XDP each see what the other may miss; " + doubtStays
}
