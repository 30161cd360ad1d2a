package kernel

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/failure"
	"github.com/podenroll/podenroll/backend/kernel/internal/hook"
	"github.com/podenroll/podenroll/backend/kernel/internal/hook/xdp"
	"github.com/podenroll/podenroll/backend/kernel/internal/pins"
	"github.com/podenroll/podenroll/backend/kernel/internal/point"
	"github.com/podenroll/podenroll/backend/kernel/internal/programs"
)

// An XDP hook takes one program, so one that the kernel will not swap must be detached
// before the next is attached. No forbidden packet gets through in between:
//  1. Cover the interface: put a TC program that drops everything in the way of what
//     the pod receives.
//  2. Detach the old XDP program, and attach the new one.
//  3. Give the TC hooks back what belongs there.
//
// The cover is an attachment like any other in the ledger. If the daemon is killed, it
// stays, and the next daemon removes it after it has set up XDP.

// ensure puts the wanted program on a hook of d.
func (s *sandboxSession) ensure(d *device, h hook.Hook) error {
	return s.b.keepingTailCalls(h, func(h hook.Hook) error {
		err := s.b.ensure(h)
		if err != nil && h.Point == point.XDP && xdpHasChanged(h) {
			err = s.b.ensure(h)
		}
		var refusal *xdp.Refusal
		if !errors.As(err, &refusal) {
			return err
		}
		err = s.reattachXDP(d, h, refusal)
		if d.XDP.Program != uint32(h.Want.ID) {
			return backend.Join(err, s.b.tailCalls.Withdraw(h.ID(), h.Want.ID))
		}
		return err
	})
}

// xdpHasChanged reads the hook anew, which may have been listed as early as the last inspection.
func xdpHasChanged(h hook.Hook) bool {
	listed := h.Interface.XDP
	return xdp.Refresh(h) == nil && h.Interface.XDP != listed
}

func (s *sandboxSession) reattachXDP(d *device, h hook.Hook, refusal *xdp.Refusal) error {
	mode, err := s.modeOfReattach(d, refusal)
	if err != nil {
		return err
	}
	attempt, err := s.reattachOf(d)
	if err != nil {
		return err
	}
	if err := s.marker.Memo.FailedReattach[attempt]; err != nil {
		return err // another try would only drop permitted packets again
	}
	covered, err := s.cover(d)
	if err != nil && !s.b.cfg.XDPReattach {
		err = fmt.Errorf("%w; a re-attach would let packets through unjudged, since %w: set XDPReattach to accept that", refusal, err)
		return backend.Join(err, s.uncover(d, covered))
	}
	err = s.b.xdp.Reattach(h, mode)
	if errors.Is(err, xdp.ErrLeftEmpty) {
		return err // the cover is all that the pod has
	}
	if errors.Is(err, unix.ERANGE) {
		s.noteFailedReattach(attempt, err)
	}
	// A packet that found the XDP hook empty has to get as far as the cover.
	if waitErr := h.AwaitPackets(); waitErr != nil {
		return backend.Join(err, waitErr)
	}
	return backend.Join(err, s.uncover(d, covered))
}

func (s *sandboxSession) reattachOf(d *device) (pins.Reattach, error) {
	attempt := pins.Reattach{Index: d.Index, MTU: d.MTU}
	if !d.hostPeer {
		return attempt, nil
	}
	onHost, err := s.b.host.Route.Interfaces()
	for _, peer := range onHost {
		if peer.Index == d.LinkIndex {
			attempt.PeerMTU = peer.MTU
		}
	}
	return attempt, err
}

func (s *sandboxSession) noteFailedReattach(attempt pins.Reattach, err error) {
	memo := &s.marker.Memo
	if memo.FailedReattach == nil {
		memo.FailedReattach = map[pins.Reattach]error{}
	}
	memo.FailedReattach[attempt] = err
}

// modeOfReattach keeps the mode, unless only generic mode takes the new program.
func (s *sandboxSession) modeOfReattach(d *device, refusal *xdp.Refusal) (xdp.Mode, error) {
	if d.XDP.Generic {
		return xdp.ModeGeneric, nil
	}
	if s.b.cfg.XDPMode == XDPDriver {
		if refusal.ForMTU() {
			return "", fmt.Errorf("%w: load it with BPF_F_XDP_HAS_FRAGS, or set XDPMode to auto", refusal)
		}
		return xdp.ModeDriver, nil
	}
	host, err := s.b.neighbours.Findings()
	switch {
	case err != nil:
		return "", err
	case host.PastGenericXDP() == "" || s.b.cfg.XDPReattach:
		return xdp.ModeAuto, nil
	case refusal.ForMTU():
		return "", fmt.Errorf("%w; %s, and could redirect packets past generic mode: "+
			"load the program with BPF_F_XDP_HAS_FRAGS, or set XDPReattach to accept that", refusal, host.PastGenericXDP())
	}
	return xdp.ModeDriver, nil
}

// cover drops all that d receives. Also after a failure, it returns the hooks that it
// has touched.
//
// Every way of delivering a packet goes through the pod's ingress, but a packet socket
// gets its copy before that. The peer's egress comes before the socket too.
func (s *sandboxSession) cover(d *device) (touched []hook.Hook, err error) {
	dropAll, err := programs.LoadCover(s.b.identifier.Owner)
	if err != nil {
		return nil, failure.During("a TC program cannot be loaded to cover it", err)
	}
	defer dropAll.Close()
	var hooks []hook.Hook
	for _, p := range [...]point.Point{point.PodIngress, point.PeerEgress} {
		if !d.has(p) {
			continue
		}
		h := s.hookAt(d, p)
		h.MarkForRemoval = s.markForRemoval
		h.Want = dropAll
		// Half a cover drops permitted packets, so it is put up only for a re-attach that goes ahead.
		if err := s.checkTakesCover(d, h); err == nil {
			hooks = append(hooks, h)
		} else if !s.b.cfg.XDPReattach {
			return nil, failure.During("a TC program cannot cover it", err)
		}
	}
	for i, h := range hooks {
		if err := s.placeCover(d, h); err != nil {
			return hooks[:i+1], failure.During("a TC program cannot cover it", err)
		}
	}
	return hooks, nil
}

// checkTakesCover fails unless the cover can go on the hook, and would come first there.
func (s *sandboxSession) checkTakesCover(d *device, h hook.Hook) error {
	if earlier := s.earlierPartEndsChain(d, h.Point); earlier != "" {
		return atPoint(h.Point, fmt.Errorf("the part %q can end the chain", earlier))
	}
	outlook, err := s.foresee(h)
	switch {
	case err != nil:
		return err
	case outlook.Obstacle != nil:
		return atPoint(h.Point, outlook.Obstacle)
	case len(outlook.Ahead) > 0:
		return atPoint(h.Point, fmt.Errorf("%q runs ahead of ours, and could end the chain", outlook.Ahead[0].Name))
	}
	return nil
}

func (s *sandboxSession) placeCover(d *device, h hook.Hook) error {
	if err := s.b.ensure(h); err != nil {
		return err
	}
	return s.checkTakesCover(d, h) // another program may have come meanwhile
}

// uncover sets up all of d's TC hooks, because the cover may have taken the place of
// a program whose successor belongs on another.
func (s *sandboxSession) uncover(d *device, covered []hook.Hook) error {
	if len(covered) == 0 || s.attachToDevice(d, backend.TC) == nil {
		return nil
	}
	// That failure is for the TC part to report. The cover must go all the same.
	var errs []error
	for _, h := range covered {
		h.Want = d.want[h.Point]
		if h.Want == nil {
			errs = append(errs, s.b.remove(h))
		} else {
			errs = append(errs, s.ensure(d, h))
		}
	}
	return failure.During("remove the cover", backend.Join(errs...))
}
