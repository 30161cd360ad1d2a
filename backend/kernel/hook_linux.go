package kernel

import (
	"fmt"

	"github.com/podenroll/podenroll/backend"
)

// hook is one point of one interface.
type hook struct {
	*site
	device *device
	point  point
	// want is nil if nothing of ours belongs here.
	want *program
}

// sight is what a hook runs.
type sight struct {
	backend.Hook
	// condition is about the wanted program.
	condition backend.Condition
	// ours tells that it runs any program of ours.
	ours bool
}

// has reports whether p exists on the device.
func (d *device) has(p point) bool { return d.HostPeer || !points[p].peer }

// hooks returns the hooks of part on d that need a look: those that are wanted
// or have an entry and, if thorough, all others that could run a program of
// ours.
func (s *site) hooks(d *device, part backend.Part, thorough bool) []hook {
	var hooks []hook
	for p := range numPoints {
		if points[p].part != part || !d.has(p) {
			continue
		}
		h := hook{site: s, device: d, point: p}
		noted := s.has(h.pin()) || s.has(h.netlinkRecord())
		// An interface that is down keeps its programs, so that it has them when it
		// comes up.
		if d.eligible || noted && !d.Up {
			h.want = s.b.programs[p]
		}
		if h.want != nil || noted || thorough && !d.Loopback && (s.b.programs[p] != nil || len(s.b.cfg.TakeOver) > 0) {
			hooks = append(hooks, h)
		}
	}
	return hooks
}

// keepWhileDown wants the program on an interface that is down and runs one of
// ours without an entry: one of earlier code, or one whose entry was lost.
func (h *hook) keepWhileDown() error {
	if h.want != nil || h.device.Up {
		return nil
	}
	seen, err := h.look()
	if seen.ours {
		h.want = h.b.programs[h.point]
	}
	return err
}

func (h hook) pin() entry { return entry{point: h.point, index: h.device.index} }
func (h hook) netlinkRecord() entry {
	return entry{point: h.point, index: h.device.index, netlink: true}
}

// target returns the interface that the hook is on.
func (h hook) target() (ns *netns, index int) {
	if points[h.point].peer {
		return h.b.host, h.device.link
	}
	return h.ns, h.device.index
}

func (h hook) look() (seen sight, err error) {
	if h.point == pointXDP {
		seen, err = h.lookXDP()
	} else {
		seen, err = h.lookTC()
	}
	seen.Interface, seen.Point = h.device.Name, points[h.point].name
	if h.want != nil {
		seen.Want = backend.Program{ID: uint32(h.want.id), Name: h.want.name}
	}
	return seen, err
}

// converge leaves the wanted program on the hook, once, and no other of ours.
func (h hook) converge() error {
	switch {
	case h.point != pointXDP:
		return during(points[h.point].name, h.convergeTC())
	case h.want == nil:
		return h.detachXDP()
	}
	return h.attachXDP()
}

// usesPeers reports whether part has a program for host-side peers.
func (b *Backend) usesPeers(part backend.Part) bool {
	return part == backend.TC && (b.programs[pointPeerIngress] != nil || b.programs[pointPeerEgress] != nil)
}

// uncoverable returns an error if packets can leave the pod through d, and d
// has no host-side peer for the programs that should see them.
func (s *site) uncoverable(d *device, part backend.Part) error {
	if !d.eligible || d.HostPeer || d.internal() || !s.b.usesPeers(part) {
		return nil
	}
	kind := "hardware"
	if d.Kind != "" {
		kind = d.Kind
	}
	return fmt.Errorf("this %s interface has no peer in the host's namespace: attach TC inside the pod, or leave it out with Config.Interfaces", kind)
}

// nothingToAttachTo returns an error if part needs an interface and has none.
func (s *site) nothingToAttachTo(part backend.Part) error {
	if !s.b.uses(part) || part == backend.Control && !s.b.controlOnly() {
		return nil
	}
	err := backend.ErrNoInterface
	for _, d := range s.devices {
		if d.eligible {
			if d.HostPeer || !s.b.usesPeers(part) {
				return nil
			}
			err = fmt.Errorf("%w with a peer in the host's namespace", backend.ErrNoInterface)
		}
	}
	return err
}
