package kernel

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"sync/atomic"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/netns"
	"github.com/podenroll/podenroll/internal/plans"
)

// This file is what package plans needs in order to run steps.

// visit is a sandbox in which steps are called. It is their [backend.Netns].
type visit struct {
	sandbox *sandboxSession
	ns      *netns.Netns
	// changing tells that a step is being set up, and entered that it has used the namespace.
	// After both, the interfaces may be others.
	changing bool
	entered  atomic.Bool
}

// Do runs fn inside the namespace.
func (v *visit) Do(fn func() error) error {
	v.entered.Store(true)
	return v.ns.Run(fn)
}

// FD returns the namespace's descriptor.
func (v *visit) FD() int {
	v.entered.Store(true)
	return v.ns.FD()
}

// Visit implements [plans.Base].
func (p *podSession) Visit(ctx context.Context, sandbox backend.Sandbox, fn func(plans.Place) error) error {
	var s *sandboxSession
	err := p.retrying(ctx, func() (err error) {
		s, err = p.enterForSteps(ctx, sandbox)
		return err
	})
	if err != nil {
		return err
	}
	v := &visit{sandbox: s, ns: s.ns}
	p.visiting = v
	defer func() {
		p.visiting = nil
		s.leave()
		if v.changing && v.entered.Load() {
			p.forgetView()
		}
	}()
	return fn(plans.Place{Sandbox: s.ns.Sandbox(), Netns: v, Addresses: s.addresses, HasInterface: s.hasEligibleDevice()})
}

// enterForSteps returns a running sandbox, which the caller must leave.
func (p *podSession) enterForSteps(ctx context.Context, sandbox backend.Sandbox) (*sandboxSession, error) {
	s, err := p.givenSandbox(sandbox)
	if err != nil {
		return nil, err
	}
	if err := p.enterRunning(ctx, s, sandbox); err != nil {
		return nil, err
	}
	err = s.listDevices(ctx)
	if err == nil {
		err = s.listAddresses()
	}
	if err != nil {
		s.leave()
		return nil, err
	}
	return s, nil
}

// listAddresses reads what only steps need, unless it has been read.
func (s *sandboxSession) listAddresses() error {
	if len(s.b.cfg.Steps) == 0 || s.addressesListed {
		return nil
	}
	all, err := s.ns.Route.Addresses()
	if err != nil {
		return err
	}
	s.addresses = slices.DeleteFunc(all, func(ip netip.Addr) bool { return ip.IsLoopback() || ip.IsLinkLocalUnicast() })
	s.addressesListed = true
	return nil
}

// Mark implements [plans.Base].
func (p *podSession) Mark(_ context.Context, sandbox backend.Sandbox) error {
	v := p.visiting
	if v == nil || v.ns.Cookie != sandbox.Cookie {
		return errors.New("a sandbox can be marked only while it is visited")
	}
	v.changing = true
	return v.sandbox.mark()
}

// Exists implements [plans.Base].
func (p *podSession) Exists(ctx context.Context, cookie uint64) (exists bool, err error) {
	s, err := p.markedSandbox(cookie)
	if s == nil {
		return false, err
	}
	err = retryInterrupted(ctx, func() (err error) {
		exists, err = s.searchForSandbox(ctx)
		return err
	})
	return exists, err
}

// Unmark implements [plans.Base]. A step, like the control part, has no hook.
func (p *podSession) Unmark(_ context.Context, cookie uint64) error {
	if v := p.visiting; v != nil && v.ns.Cookie == cookie {
		return v.sandbox.finishRemoval(backend.Control)
	}
	s, err := p.markedSandbox(cookie)
	if s == nil {
		return err
	}
	if p.view != nil && p.view.marker.Cookie == cookie {
		p.forgetView()
	}
	return s.finishRemoval(backend.Control)
}

// markedSandbox returns nil unless the pod has a marker with the cookie.
func (p *podSession) markedSandbox(cookie uint64) (*sandboxSession, error) {
	for _, marker := range p.b.store.Markers(p.uid) {
		if marker.Cookie == cookie {
			return p.readSandbox(marker)
		}
	}
	return nil, nil
}
