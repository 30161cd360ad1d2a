package kernel

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/failure"
	"github.com/podenroll/podenroll/backend/kernel/internal/pins"
	"github.com/podenroll/podenroll/backend/kernel/internal/point"
	"github.com/podenroll/podenroll/backend/kernel/internal/rtnl"
)

// device is an interface inside a pod.
type device struct {
	rtnl.Interface
	// hostPeer tells that its other end is in the host's namespace.
	hostPeer bool
	// inside tells that it does not lead out of the pod.
	inside bool
	// eligible tells that Config.Interfaces has chosen it.
	eligible bool
	// filterless marks the hooks on which the inspection has found no filter.
	filterless [point.Count]bool
	placement
}

// has reports whether the point exists on the device.
func (d *device) has(p point.Point) bool { return d.hostPeer || !p.OnPeer() }

// listDevices reads the interfaces of a sandbox that has been entered, unless it is the
// pod's view, which has them.
func (s *sandboxSession) listDevices(ctx context.Context) error {
	if s == s.pod.view {
		return nil
	}
	if err := s.readDevices(ctx); err != nil {
		return err
	}
	if s.given {
		s.pod.view = s
	}
	return nil
}

func (s *sandboxSession) readDevices(ctx context.Context) error {
	interfaces, err := s.takeInterfaces()
	if err != nil {
		return err
	}
	hostID, err := s.learnHostID()
	if err != nil {
		return failure.During("identify the host's namespace", err)
	}
	s.devices = make([]device, 0, len(interfaces))
	for _, found := range interfaces {
		s.devices = append(s.devices, device{Interface: found, hostPeer: found.PairedInto(hostID)})
	}
	if err := s.markInside(ctx); err != nil {
		return err
	}
	for i := range s.devices {
		d := &s.devices[i]
		d.eligible = s.b.cfg.Interfaces(Interface{
			Name: d.Name, Kind: d.Kind, Up: d.Up, Loopback: d.Loopback, HostPeer: d.hostPeer, Inside: d.inside,
		})
	}
	return s.placePrograms()
}

// takeInterfaces uses up the list that Resolve has left, or else reads one.
func (s *sandboxSession) takeInterfaces() ([]rtnl.Interface, error) {
	listed := s.pod.listed
	s.pod.listed = nil
	if listed != nil && s.ns == s.pod.kept && !s.ledger.Marked() {
		return listed, nil
	}
	return s.ns.Route.Interfaces()
}

// learnHostID returns the sandbox's number for the host's namespace. The kernel
// gives that out with a list of interfaces, so one must come first.
func (s *sandboxSession) learnHostID() (rtnl.NetnsID, error) {
	memo := &s.marker.Memo
	if memo.KnowsHostID {
		return rtnl.NetnsID(memo.HostID), nil
	}
	id, err := s.ns.IDOf(s.b.host)
	if err == nil && id != rtnl.NoNetnsID {
		memo.HostID = int32(id)
		memo.KnowsHostID = true
	}
	return id, err
}

func (s *sandboxSession) hasEligibleDevice() bool {
	return slices.ContainsFunc(s.devices, func(d device) bool { return d.eligible })
}

// checkCoverable fails if packets can leave the pod through d, and d has no
// host-side peer for the programs that should see them.
func (s *sandboxSession) checkCoverable(d *device, part backend.Part) error {
	if d.eligible && !d.Ethernet && s.uses(part) {
		return fmt.Errorf("the interface has no Ethernet header and gets no program, so %w: leave it out with Config.Interfaces", backend.ErrBypassed)
	}
	if !d.eligible || d.hostPeer || d.inside || d.Internal() || !s.set.usesPeers(part) {
		return nil
	}
	return fmt.Errorf("this %s interface has no peer in the host's namespace, so %w: use Inbound and Outbound, or leave it out with Config.Interfaces",
		cmp.Or(d.Kind, "hardware"), backend.ErrBypassed)
}

// checkHasInterface fails if part needs an interface and has none.
func (s *sandboxSession) checkHasInterface(part backend.Part) error {
	if !s.uses(part) {
		return nil
	}
	if part == backend.Control && !s.controlOnly() {
		return nil // the parts with programs say so
	}
	if !s.hasEligibleDevice() {
		if !s.hasUplink() && slices.ContainsFunc(s.devices, func(d device) bool { return d.Up && !d.Loopback }) {
			return fmt.Errorf("%w: none has a peer in the host's namespace, or leads out in another way", backend.ErrNoInterface)
		}
		return backend.ErrNoInterface
	}
	hasPeer := slices.ContainsFunc(s.devices, func(d device) bool { return d.eligible && d.hostPeer })
	if s.set.usesPeers(part) && !hasPeer {
		return fmt.Errorf("%w with a peer in the host's namespace", backend.ErrNoInterface)
	}
	return nil
}

// staleEntries returns the ledger's entries of part whose hook no longer exists.
func (s *sandboxSession) staleEntries(part backend.Part) []pins.Entry {
	var stale []pins.Entry
	for _, entry := range s.ledger.Entries() {
		hasItsHook := func(d device) bool { return d.Index == entry.Index && d.has(entry.Point) }
		if entry.Of(part, s.set.name) && !slices.ContainsFunc(s.devices, hasItsHook) {
			stale = append(stale, entry)
		}
	}
	return stale
}

// blocksXDP reports whether d keeps XDP off an eligible interface: the kernel refuses
// a program on a port whose bridge or bond has one.
func (s *sandboxSession) blocksXDP(d *device) bool {
	isItsPort := func(port device) bool { return port.eligible && port.Master == d.Index }
	return d.XDP.Program != 0 && slices.ContainsFunc(s.devices, isItsPort)
}

// eachDevice calls work for every interface, the eligible ones before all that are not
// in their way, and then removes the entries of interfaces that are gone.
func (s *sandboxSession) eachDevice(ctx context.Context, part backend.Part, work func(*device) error) error {
	var names []string
	var eligible, others []*device
	var errs []error
	for i := range s.devices {
		d := &s.devices[i]
		switch {
		case d.eligible:
			names = append(names, d.Name)
			eligible = append(eligible, d)
		case part == backend.XDP && s.blocksXDP(d):
			errs = append(errs, failure.During(d.Name, work(d)))
		default:
			others = append(others, d)
		}
	}
	errs = append(errs, backend.EachInterface(ctx, names, func(i int) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return work(eligible[i])
	}))
	for _, d := range others {
		errs = append(errs, failure.During(d.Name, work(d)))
	}
	for _, entry := range s.staleEntries(part) {
		errs = append(errs, s.ledger.Forget(entry))
	}
	return backend.Join(errs...)
}
