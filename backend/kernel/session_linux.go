package kernel

import (
	"context"
	"errors"
	"net/netip"
	"slices"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/discover"
	"github.com/podenroll/podenroll/backend/kernel/internal/netns"
	"github.com/podenroll/podenroll/backend/kernel/internal/pins"
)

// sandboxSession is one sandbox of one pod, for the length of a call, or as the view of
// a podSession.
type sandboxSession struct {
	b    *Backend
	pod  *podSession
	plan *plan
	// set has the programs of the part that is being worked on: see as.
	set *programSet
	// given tells that the caller has named the sandbox, so that its next call may do so too.
	given bool

	marker *pins.Marker
	ledger *pins.Ledger

	// ns is set between enter and leave, unless the sandbox is gone.
	ns *netns.Netns
	// ownedByOtherPod tells that ns has turned out to be another pod's. It then
	// counts as gone, and is entered only to clear it.
	ownedByOtherPod bool
	// devices is what listDevices found.
	devices []device
	// addresses is what listAddresses found, if addressesListed.
	addresses       []netip.Addr
	addressesListed bool
}

func (p *podSession) newSandbox(ledger *pins.Ledger) *sandboxSession {
	if ledger.Marked() && !ledger.OnDisk() {
		ledger.Marker.Memo.Wiped = true
	}
	return &sandboxSession{b: p.b, pod: p, plan: p.currentPlan(), set: p.currentPlan().builtIn, marker: ledger.Marker, ledger: ledger}
}

func (p *podSession) readSandbox(marker *pins.Marker) (*sandboxSession, error) {
	ledger, err := p.b.store.ReadLedger(marker)
	if err != nil {
		return nil, err
	}
	return p.newSandbox(ledger), nil
}

// sandboxes returns the given sandbox, unless it is zero or another pod's, and the
// pod's other marked ones, by cookie. None is entered yet.
func (p *podSession) sandboxes(sandbox backend.Sandbox) (given *sandboxSession, others []*sandboxSession, err error) {
	for _, marker := range p.b.store.Markers(p.uid) {
		if marker.Cookie == sandbox.Cookie {
			continue
		}
		other, err := p.readSandbox(marker)
		if err != nil {
			return nil, nil, err
		}
		others = append(others, other)
	}
	given, err = p.givenSandbox(sandbox)
	return given, others, err
}

// givenSandbox returns nil for a sandbox that is zero or another pod's.
func (p *podSession) givenSandbox(sandbox backend.Sandbox) (given *sandboxSession, err error) {
	if p.view != nil && p.view.marker.Cookie == sandbox.Cookie && p.view.plan == p.currentPlan() {
		return p.view, nil
	}
	p.forgetView()
	given, err = p.markedSandbox(sandbox.Cookie)
	if given == nil && sandbox.Cookie != 0 && p.b.store.MarkerOf(sandbox.Cookie) == nil {
		given = p.newSandbox(p.b.store.NewLedger(p.uid, sandbox.Cookie))
	}
	if given != nil {
		given.given = true
	}
	return given, err
}

// enterRunning is enter for the result of givenSandbox, which must be the pod's, and exist.
func (p *podSession) enterRunning(ctx context.Context, given *sandboxSession, sandbox backend.Sandbox) error {
	if given == nil {
		if marker := p.b.store.MarkerOf(sandbox.Cookie); marker != nil {
			return marker.Conflict()
		}
		return backend.ErrNoSandbox
	}
	if err := given.enter(ctx, sandbox.Path); err != nil {
		return err
	}
	if !given.running() {
		given.leave()
		return backend.ErrNoSandbox
	}
	return nil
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
	s.ns = ns
	if s.given {
		s.pod.keep(ns)
	}
	s.ownedByOtherPod, err = s.b.settleDispute(ctx, s.marker, ns)
	if err != nil {
		s.leave()
	}
	return err
}

// locate searches for the namespace with the marker's cookie.
func (s *sandboxSession) locate(ctx context.Context, hint string) (*netns.Netns, error) {
	if kept := s.pod.kept; kept != nil && kept.Cookie == s.marker.Cookie {
		return kept, ctx.Err()
	}
	search := s.b.searchByCookie(s.marker)
	search.Try(discover.Candidate{Path: hint, Proof: discover.ByMemory})
	if s.marker.Path() != hint {
		search.Try(discover.Candidate{Path: s.marker.Path(), Proof: discover.ByMemory})
	}
	// Only a sandbox that is marked and may still exist is worth a scan, and only one.
	if search.Found() || !s.ledger.Marked() || s.marker.Lost() || s.b.numbers.Ended(s.marker.Memo.Number) {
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
	if s.ns != nil && s.ns != s.pod.kept {
		s.ns.Close()
	}
	s.ns = nil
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

// mark comes before any set-up.
func (s *sandboxSession) mark() error { return s.ledger.Mark(s.ns.Path) }

// holdsMoreThanBuiltIns reports whether a named part or a step needs the marker.
func (s *sandboxSession) holdsMoreThanBuiltIns() bool {
	return s.ledger.HasNamed() || s.b.steps.Holds(s.marker.UID, s.marker.Cookie)
}

// expectsStrays reports whether programs of ours may be on hooks that neither the ledger nor
// the plan knows of. After a wipe, those of the pod's earlier plans may.
func (s *sandboxSession) expectsStrays() bool {
	return s.b.expectsStrays || s.marker.Memo.Wiped && s.plan != s.b.builtInPlan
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
	if !s.ledger.Marked() || len(s.ledger.Entries()) > 0 || s.holdsMoreThanBuiltIns() {
		return nil
	}
	controlLeft, err := s.hasControlState()
	if err != nil || controlLeft {
		return err
	}
	s.b.watcher.Forget(s.marker.UID, s.marker.Cookie)
	return s.ledger.Unmark()
}
