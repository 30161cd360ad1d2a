package kernel

import (
	"context"
	"errors"
	"slices"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/discover"
	"github.com/podenroll/podenroll/backend/kernel/internal/netns"
	"github.com/podenroll/podenroll/backend/kernel/internal/pins"
)

// sandboxSession is one sandbox of one pod, for the length of a call.
type sandboxSession struct {
	b      *Backend
	marker *pins.Marker
	ledger *pins.Ledger

	// ns is set between enter and leave, unless the sandbox is gone.
	ns *netns.Netns
	// ownedByOtherPod tells that ns has turned out to be another pod's. It then
	// counts as gone, and is entered only to clear it.
	ownedByOtherPod bool
	// devices is what listDevices found.
	devices []device
}

func (b *Backend) newSession(ledger *pins.Ledger) *sandboxSession {
	return &sandboxSession{b: b, marker: ledger.Marker, ledger: ledger}
}

// sessions returns the given sandbox, unless it is zero or another pod's, and the
// pod's other marked ones, by cookie. None is entered yet.
func (b *Backend) sessions(uid string, sandbox backend.Sandbox) (given *sandboxSession, others []*sandboxSession, err error) {
	for _, marker := range b.store.Markers(uid) {
		ledger, err := b.store.ReadLedger(marker)
		if err != nil {
			return nil, nil, err
		}
		if marker.Cookie == sandbox.Cookie {
			given = b.newSession(ledger)
		} else {
			others = append(others, b.newSession(ledger))
		}
	}
	if given == nil && sandbox.Cookie != 0 && b.store.MarkerOf(sandbox.Cookie) == nil {
		given = b.newSession(b.store.NewLedger(uid, sandbox.Cookie))
	}
	return given, others, nil
}

// enter opens the sandbox, if it exists. Hint is where the caller saw it, or "".
// Unless it fails, leave must follow.
func (s *sandboxSession) enter(ctx context.Context, hint string) error {
	ns, err := s.locate(ctx, hint)
	if errors.Is(err, backend.ErrNoSandbox) {
		s.marker.NoteLost()
		return nil
	}
	if err != nil {
		return err
	}
	if s.ledger.Marked() {
		s.marker.NoteFoundAt(ns.Path)
	}
	ownedByOtherPod, err := s.b.settleDispute(ctx, s.marker, ns)
	if err != nil {
		ns.Close()
		return err
	}
	s.ns = ns
	s.ownedByOtherPod = ownedByOtherPod
	return nil
}

// locate searches for the namespace with the marker's cookie.
func (s *sandboxSession) locate(ctx context.Context, hint string) (*netns.Netns, error) {
	search := s.b.searchByCookie(s.marker)
	search.Try(discover.Candidate{Path: hint, Proof: discover.ByMemory})
	if s.marker.Path() != hint {
		search.Try(discover.Candidate{Path: s.marker.Path(), Proof: discover.ByMemory})
	}
	// Only a sandbox that is marked is worth a scan, and only one.
	if !s.ledger.Marked() || s.marker.Lost() {
		return search.FinishWithoutAsking(ctx)
	}
	return search.Finish(ctx, s.b.resolvers, queryByCookie(s.marker))
}

func (b *Backend) searchByCookie(marker *pins.Marker) *discover.Search {
	return &discover.Search{
		Home: b.home,
		Accept: func(ns *netns.Netns, _ discover.Candidate) (bool, error) {
			return ns.Cookie == marker.Cookie && ns.Cookie != b.host.Cookie, nil
		},
	}
}

func queryByCookie(marker *pins.Marker) discover.Query {
	return discover.Query{Pod: backend.Pod{UID: marker.UID}, Cookie: marker.Cookie}
}

func (s *sandboxSession) leave() {
	if s.ns != nil {
		s.ns.Close()
		s.ns = nil
	}
}

// running reports whether enter found the sandbox, and it is the pod's.
func (s *sandboxSession) running() bool { return s.ns != nil && !s.ownedByOtherPod }

// hasLiveLink reports whether a pinned link is still on an interface, which
// shows that a sandbox exists although no resolver can find it. Only one with a
// host-side peer counts: hardware outlives the sandbox, and keeps its links.
func (s *sandboxSession) hasLiveLink() (bool, error) {
	for _, entry := range s.ledger.Entries() {
		if entry.Netlink || !s.hasPeerEntry(entry.Index) {
			continue
		}
		pinned, err := s.ledger.OpenLink(entry)
		if err != nil {
			return false, err
		}
		pinned.Close()
		if pinned.Attached() {
			return true, nil
		}
	}
	return false, nil
}

func (s *sandboxSession) hasPeerEntry(index int) bool {
	return slices.ContainsFunc(s.ledger.Entries(), func(e pins.Entry) bool { return e.Index == index && e.Point.OnPeer() })
}

// markForRemoval comes before the removal of an attachment that no marker knows
// of, so that the next daemon can finish the teardown.
func (s *sandboxSession) markForRemoval() error {
	if s.ledger.OnDisk() {
		return nil
	}
	if err := s.ledger.Mark(s.ns.Path); err != nil {
		return err
	}
	if s.b.cfg.SetControl == nil {
		return nil
	}
	return s.ledger.RecordControl()
}

// unmarkIfEmpty removes the marker once the last part is gone.
func (s *sandboxSession) unmarkIfEmpty() error {
	if !s.ledger.Marked() || len(s.ledger.Entries()) > 0 {
		return nil
	}
	controlLeft, err := s.hasControlState()
	if err != nil || controlLeft {
		return err
	}
	return s.ledger.Unmark()
}
