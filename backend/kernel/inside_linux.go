package kernel

import (
	"context"
	"errors"
	"os"
	"slices"

	"github.com/podenroll/podenroll/backend/kernel/internal/failure"
	"github.com/podenroll/podenroll/backend/kernel/internal/netns"
	"github.com/podenroll/podenroll/backend/kernel/internal/rtnl"
)

// A pod may run a container engine, a VM or a VPN. This file tells their interfaces from
// the pod's uplinks, which lead out of it. One that is in doubt counts as an uplink.

// markInside finds the devices that do not lead out of the pod.
func (s *sandboxSession) markInside(ctx context.Context) error {
	var unexplained []*device
	for i := range s.devices {
		d := &s.devices[i]
		d.inside = d.Internal()
		deadEnd, err := s.mayLeadToChild(ctx, d)
		if err != nil {
			return failure.During("look behind "+d.Name, err)
		}
		switch {
		case deadEnd && s.isBridgePort(d):
			d.inside = true
		case deadEnd:
			unexplained = append(unexplained, d)
		}
	}
	s.markByProcesses(ctx, unexplained)

	// The pod's packets leave somehow. Without an uplink, it is a program outside the pod
	// that holds its tap, or the far end of its veth.
	if !s.hasUplink() {
		for i := range s.devices {
			if d := &s.devices[i]; d.Kind == rtnl.KindTun || d.LinksOut {
				d.inside = false
			}
		}
	}
	return nil
}

func (s *sandboxSession) hasUplink() bool {
	return slices.ContainsFunc(s.devices, func(d device) bool { return !d.inside })
}

func (s *sandboxSession) isBridgePort(port *device) bool {
	return slices.ContainsFunc(s.devices, func(d device) bool { return d.Index == port.Master && d.Kind == rtnl.KindBridge })
}

// mayLeadToChild reports whether d is paired into a namespace whose only way out is the
// pod. The kernel does not record who made a namespace, so that alone does not show
// that it is the pod's: a bridge or a process must.
func (s *sandboxSession) mayLeadToChild(ctx context.Context, d *device) (bool, error) {
	if !d.Paired() || !d.LinksOut || d.hostPeer {
		return false, nil
	}
	if !s.isBridgePort(d) {
		s.b.resolvers.Survey(ctx)
		if len(s.b.resolvers.ProcessViews()) == 0 {
			return false, nil
		}
	}
	leadsOut, err := s.ns.ReachesThrough(d.LinkNetns, s.b.host, nil)
	if errors.Is(err, os.ErrPermission) {
		return false, nil
	}
	return !leadsOut, err
}

// markByProcesses marks those of the devices behind which the pod has a process. Its
// exit changes nothing, since the namespace often outlives it for a while.
func (s *sandboxSession) markByProcesses(ctx context.Context, devices []*device) {
	memo := &s.marker.Memo
	isNew := func(d *device) bool { return !slices.Contains(memo.Children, d.Index) }
	var inhabited []rtnl.NetnsID
	if slices.ContainsFunc(devices, isNew) {
		inhabited = s.inhabitedNamespaces(ctx)
	}
	var children []int
	for _, d := range devices {
		if !isNew(d) || slices.Contains(inhabited, d.LinkNetns) {
			d.inside = true
			children = append(children, d.Index)
		}
	}
	memo.Children = children
}

// inhabitedNamespaces returns the sandbox's numbers for the namespaces in which the pod
// has a process. What cannot be read is left out, and so stays in doubt.
func (s *sandboxSession) inhabitedNamespaces(ctx context.Context) []rtnl.NetnsID {
	_ = s.b.rescanProcesses(ctx)
	var ids []rtnl.NetnsID
	for _, view := range s.b.resolvers.ProcessViews() {
		for _, path := range view.NamespacesOf(s.marker.UID) {
			ns, err := netns.Open(path, s.b.home)
			if err != nil {
				continue
			}
			if id, err := s.ns.IDOf(ns); err == nil && id != rtnl.NoNetnsID {
				ids = append(ids, id)
			}
			ns.Close()
		}
	}
	return ids
}
