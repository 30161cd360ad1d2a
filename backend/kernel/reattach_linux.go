package kernel

import (
	"errors"
	"fmt"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/failure"
	"github.com/podenroll/podenroll/backend/kernel/internal/hook"
	"github.com/podenroll/podenroll/backend/kernel/internal/hook/xdp"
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

// coverDrainTime lets a packet that found the XDP hook empty get as far as the cover.
const coverDrainTime = 10 * time.Millisecond

// ensure puts the wanted program on a hook of d.
func (s *sandboxSession) ensure(d *device, h hook.Hook) error {
	return s.b.keepingTailCalls(h, func(h hook.Hook) error {
		err := s.b.ensure(h)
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

func (s *sandboxSession) reattachXDP(d *device, h hook.Hook, refusal *xdp.Refusal) error {
	mode, err := s.modeOfReattach(d, refusal)
	if err != nil {
		return err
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
	time.Sleep(coverDrainTime)
	return backend.Join(err, s.uncover(d, covered))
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
	case host.Any.ID == 0 || s.b.cfg.XDPReattach:
		return xdp.ModeAuto, nil
	case refusal.ForMTU():
		return "", fmt.Errorf("%w; %q runs on the host, and could redirect packets past generic mode: "+
			"load the program with BPF_F_XDP_HAS_FRAGS, or set XDPReattach to accept that", refusal, host.Any.Name)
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
	for _, p := range [...]point.Point{point.PodIngress, point.PeerEgress} {
		if !d.has(p) {
			continue
		}
		h := s.hookAt(d, p)
		h.MarkForRemoval = s.markForRemoval
		h.Want = dropAll
		touched = append(touched, h)
		if err := s.b.placeCover(h); err != nil {
			return touched, failure.During("a TC program cannot cover it", err)
		}
	}
	return touched, nil
}

func (b *Backend) placeCover(h hook.Hook) error {
	if err := b.ensure(h); err != nil {
		return err
	}
	seen, err := b.look(h)
	if err == nil && len(seen.Ahead) > 0 {
		err = fmt.Errorf("%q runs ahead of ours, and could end the chain", seen.Ahead[0].Name)
	}
	return atPoint(h.Point, err)
}

// uncover sets up all of d's TC hooks, because the cover may have taken the place of
// a program whose successor belongs on another.
func (s *sandboxSession) uncover(d *device, covered []hook.Hook) error {
	if s.attachToDevice(d, backend.TC) == nil {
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
