package kernel

import (
	"fmt"

	"github.com/cilium/ebpf"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/hook"
	"github.com/podenroll/podenroll/backend/kernel/internal/hook/xdp"
	"github.com/podenroll/podenroll/backend/kernel/internal/point"
)

// judge gives a verdict to a hook that runs a program of ours.
func (s *sandboxSession) judge(d *device, p point.Point, seen *hook.Observation) error {
	if cause := s.knownBypass(d, p, seen); cause != "" {
		seen.Verdict, seen.Cause = backend.Bypassed, cause
		return nil
	}
	cause, err := s.doubt(d, p, seen)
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
			err = s.judge(d, h.Point, &seen)
		}
		switch {
		case err != nil:
			return atPoint(h.Point, err)
		case seen.Verdict == backend.Bypassed:
			return atPoint(h.Point, fmt.Errorf("%w: %s", backend.ErrBypassed, seen.Cause))
		case s.b.refuses(seen.Verdict):
			return atPoint(h.Point, fmt.Errorf("under Strict, a doubt counts as if %w: %s", backend.ErrBypassed, seen.Cause))
		}
	}
	return nil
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
func (s *sandboxSession) knownBypass(d *device, p point.Point, seen *hook.Observation) string {
	switch {
	case d.L3S && p.Inbound():
		return "an ipvlan in l3s mode receives on its parent, past all of its own hooks: use the mode l2 or l3"
	case seen.Redirector != "":
		return fmt.Sprintf("a %s filter ahead of ours redirects packets: %s", seen.Redirector, s.remedy(d, p))
	}
	return ""
}

// doubt returns how packets could get past a hook, with a remedy, or "".
func (s *sandboxSession) doubt(d *device, p point.Point, seen *hook.Observation) (string, error) {
	if len(seen.Ahead) > 0 {
		return fmt.Sprintf("%q runs ahead of ours, and could end the chain: %s", seen.Ahead[0].Name, s.remedy(d, p)), nil
	}
	switch p {
	case point.PodEgress:
		return "", nil
	case point.PodIngress:
		return s.doubtOfPodIngress(d)
	case point.XDP, point.PeerIngress, point.PeerEgress:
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
	// bpf_redirect_peer needs a pair, and generic XDP skips a packet that was redirected in any way.
	reachable := d.hostPeer || seen.Mode == string(xdp.ModeGeneric)
	if reachable && host.Any.ID != 0 {
		return fmt.Sprintf("%q runs on the host, and could redirect packets past this hook: %s", host.Any.Name, s.remedy(d, p)), err
	}
	return "", err
}

func (s *sandboxSession) doubtOfPodIngress(d *device) (string, error) {
	if d.userspace {
		return "the interface has no address, and a packet socket on it receives before this hook: " + s.remedy(d, point.PodIngress), nil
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

// remedy returns what to do about a way round the hook at p.
func (s *sandboxSession) remedy(d *device, p point.Point) string {
	switch {
	case p.Inbound() && s.b.programs[inbound] == nil:
		return "use Inbound"
	case !p.Inbound() && s.b.programs[outbound] == nil:
		return "use Outbound"
	case p == point.XDP:
		return "leave the decision to Inbound"
	case d.userspace && p.Inbound():
		return "no hook serves better while the interface has no address"
	}
	return "remove it, or have ours go first, with TCX or a lower TCPriority"
}
