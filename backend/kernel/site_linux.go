package kernel

import (
	"context"
	"slices"

	"github.com/podenroll/podenroll/backend"
)

// site is one sandbox of one pod, for the length of a call.
type site struct {
	b      *Backend
	marker *marker
	// marked tells that the marker is in the store. Its folder may be wiped.
	marked bool
	contents
	// ns is nil if the sandbox is gone or was not looked for.
	ns      *netns
	devices []device
	// mistaken tells that ns has turned out to be another pod's. It then counts
	// as gone, and is entered only to clear it.
	mistaken bool
}

// sites returns the given sandbox, unless it is zero or another pod's, and the
// pod's other marked ones, by cookie.
func (b *Backend) sites(uid string, sandbox backend.Sandbox) (given *site, others []*site, err error) {
	for _, m := range b.store.markers(uid) {
		s := &site{b: b, marker: m, marked: true}
		if s.contents, err = m.read(); err != nil {
			return nil, nil, err
		}
		if m.cookie == sandbox.Cookie {
			given = s
		} else {
			others = append(others, s)
		}
	}
	if given == nil && sandbox.Cookie != 0 && b.store.owner(sandbox.Cookie) == nil {
		given = &site{b: b, marker: b.store.newMarker(uid, sandbox.Cookie)}
	}
	return given, others, nil
}

// enter opens the sandbox, if it exists. Leave must follow.
func (s *site) enter(ctx context.Context, hint string) (err error) {
	if s.ns, err = s.b.locate(ctx, s.marker, hint, s.marked); s.ns == nil {
		return err
	}
	if s.mistaken, err = s.b.mistaken(ctx, s.marker, s.ns); err != nil {
		s.leave()
	}
	return err
}

func (s *site) leave() {
	if s.ns != nil {
		s.ns.close()
		s.ns = nil
	}
}

func (s *site) listDevices() (err error) {
	if s.devices, err = s.ns.devices(); err != nil {
		return err
	}
	if s.marker.hostID < 0 {
		if s.marker.hostID, err = s.ns.idOf(s.b.host); err != nil {
			return during("identify the host's namespace", err)
		}
	}
	for i := range s.devices {
		d := &s.devices[i]
		d.HostPeer = d.pairedInto(s.marker.hostID)
		d.eligible = s.b.cfg.Interfaces(d.Interface)
	}
	return nil
}

// hasEligibleDevice goes by the last listDevices.
func (s *site) hasEligibleDevice() bool {
	return slices.ContainsFunc(s.devices, func(d device) bool { return d.eligible })
}

// lives reports whether a marked sandbox still exists, and is the pod's.
func (s *site) lives(ctx context.Context) (bool, error) {
	if err := s.enter(ctx, ""); err != nil {
		return false, err
	}
	defer s.leave()
	if s.ns != nil {
		return !s.mistaken, nil
	}
	return s.hasLiveLink()
}

// mark writes the marker, if it is not there. It comes before any change.
func (s *site) mark() error {
	if s.exists {
		return nil
	}
	if err := s.b.store.write(s.marker, s.ns.path); err != nil {
		return err
	}
	s.marked, s.exists = true, true
	return nil
}

// unmarkIfEmpty removes the marker once the last part is gone.
func (s *site) unmarkIfEmpty() error {
	if !s.marked || len(s.entries) > 0 {
		return nil
	}
	if left, err := s.controlLeft(); left || err != nil {
		return err
	}
	return s.b.store.drop(s.marker)
}

func (s *site) has(e entry) bool { return slices.Contains(s.entries, e) }

// holds reports whether the marker has an entry for part.
func (s *site) holds(part backend.Part) bool {
	return slices.ContainsFunc(s.entries, func(e entry) bool { return e.part() == part })
}

// record notes a netlink attachment, before it is made or taken over.
func (s *site) record(e entry) error {
	if s.has(e) {
		return nil
	}
	if err := makeRecord(s.marker.file(e)); err != nil {
		return err
	}
	s.entries = append(s.entries, e)
	return nil
}

// forget removes a record, or detaches and unpins a link, if there is one.
func (s *site) forget(e entry) error {
	if !s.has(e) {
		return nil
	}
	if !e.netlink {
		// Unpinning alone detaches it only later, and not at all if someone else
		// holds it.
		if err := detachPinned(s.marker.file(e)); err != nil {
			return err
		}
	}
	if err := remove(s.marker.file(e)); err != nil {
		return err
	}
	s.entries = slices.DeleteFunc(s.entries, func(other entry) bool { return other == e })
	return nil
}

// strays returns the entries of part whose hook no longer exists.
func (s *site) strays(part backend.Part) []entry {
	var strays []entry
	for _, e := range s.entries {
		if e.part() == part && !slices.ContainsFunc(s.devices, func(d device) bool { return d.index == e.index && d.has(e.point) }) {
			strays = append(strays, e)
		}
	}
	return strays
}

// hasLiveLink reports whether a pinned link is still on an interface, which
// shows that a sandbox exists although no resolver can find it. Only one with a
// host-side peer counts: hardware outlives the sandbox, and keeps its links.
func (s *site) hasLiveLink() (bool, error) {
	for _, e := range s.entries {
		paired := slices.ContainsFunc(s.entries, func(other entry) bool { return other.index == e.index && points[other.point].peer })
		if e.netlink || !paired {
			continue
		}
		l, err := openPinned(s.marker.file(e))
		if err != nil {
			return false, err
		}
		l.close()
		if l.index != 0 {
			return true, nil
		}
	}
	return false, nil
}
