package hook

import (
	"slices"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/netns"
	"github.com/podenroll/podenroll/backend/kernel/internal/pins"
	"github.com/podenroll/podenroll/backend/kernel/internal/point"
	"github.com/podenroll/podenroll/backend/kernel/internal/programs"
	"github.com/podenroll/podenroll/backend/kernel/internal/rtnl"
	"github.com/podenroll/podenroll/internal/inflight"
)

// Driver works on one kind of hook. It never takes a pin as proof, never touches
// a program that is not ours, and may be killed between any two system calls.
// Calls for different pods are concurrent.
type Driver interface {
	// Look tells what the hook runs. It changes nothing.
	Look(Hook) (Observation, error)
	// Ensure leaves the wanted program on the hook, once, and no other of ours. A
	// hook that ran one of ours is never without one meanwhile.
	Ensure(Hook) error
	// Remove leaves no program of ours on the hook, and no entry in the ledger.
	Remove(Hook) error
}

// Hook is one point of one interface of a pod, for the length of a call.
type Hook struct {
	// Part is the name of a named part, or empty for a built-in one. To a driver, "ours"
	// means that part's.
	Part string
	// Chain has the parts of the pod's plan that may be on this hook, in the order in which
	// they are to run. It is empty for XDP.
	Chain []Member

	Point point.Point
	// Interface is the one inside the pod, also for a point on its peer.
	Interface *rtnl.Interface
	// Want is nil if nothing of ours belongs here.
	Want *programs.Program
	// OnNetkit puts Want on the netkit hook that comes before the peer's ingress.
	OnNetkit bool
	// Filterless tells that the inspection just before this change found no filter on the hook.
	Filterless bool
	// Unneeded tells that no packet in flight needs the hook's program: the pod is leaving, or
	// the caller has waited.
	Unneeded bool

	// Pod and Host are the two namespaces.
	Pod, Host *netns.Netns
	// Ledger has the sandbox's pins and records.
	Ledger *pins.Ledger
	// MarkForRemoval must come before an attachment is removed that the ledger may
	// not know of, so that the next daemon can finish the teardown.
	MarkForRemoval func() error
}

// Member is one part's program in a chain.
type Member struct {
	Part    string
	Program *programs.Program
}

// Observation is what a hook runs.
type Observation struct {
	// Hook has Found, Mode, Ahead and Skipped filled in.
	backend.Hook
	// Condition is that of the wanted program.
	Condition backend.Condition
	// Ours tells that the hook runs any program of ours.
	Ours bool
	// Redirector is the kind of a filter ahead of ours that redirects packets, or "".
	Redirector string
	// Filterless tells that the hook's filters were listed, and there were none.
	Filterless bool
}

// Target returns the interface that the hook is on.
func (h Hook) Target() (ns *netns.Netns, index int) {
	if h.Point.OnPeer() {
		return h.Host, h.Interface.LinkIndex
	}
	return h.Pod, h.Interface.Index
}

// AwaitPackets must come before the hook loses a program whose work may just have gone to a place
// earlier on a packet's way.
func (h Hook) AwaitPackets() error {
	if h.Unneeded {
		return nil
	}
	return inflight.Wait()
}

// HasNetkitHook reports whether packets pass a netkit hook right before this one, and
// the host can manage that.
func (h Hook) HasNetkitHook() bool {
	return h.Point == point.PeerIngress && h.Interface.Kind == rtnl.KindNetkit && !h.Interface.Netkit.Primary
}

// ID returns the hook's name among all on the node.
func (h Hook) ID() pins.HookID {
	return pins.HookID{Cookie: h.Ledger.Marker.Cookie, Part: h.Part, Point: h.Point, Index: h.Interface.Index}
}

// Pin returns the ledger's entry for a link on the hook.
func (h Hook) Pin() pins.Entry {
	return pins.Entry{Part: h.Part, Point: h.Point, Index: h.Interface.Index}
}

// Record returns the ledger's entry for a netlink attachment on the hook.
func (h Hook) Record() pins.Entry {
	return pins.Entry{Part: h.Part, Point: h.Point, Index: h.Interface.Index, Netlink: true}
}

// HasPin reports whether the ledger has a link for the hook.
func (h Hook) HasPin() bool { return h.Ledger.Has(h.Pin()) }

// HasRecord reports whether the ledger has a netlink attachment for the hook.
func (h Hook) HasRecord() bool { return h.Ledger.Has(h.Record()) }

// InLedger reports whether the ledger has either.
func (h Hook) InLedger() bool { return h.HasPin() || h.HasRecord() }

// MayHaveSiblings reports whether a program of the daemon's on the hook can be another part's.
func (h Hook) MayHaveSiblings() bool {
	isNamed := func(m Member) bool { return m.Part != "" }
	return h.Part != "" || slices.ContainsFunc(h.Chain, isNamed) || h.Ledger.HasNamed()
}

// KnowsPart reports whether the chain or the ledger has a part for this hook.
func (h Hook) KnowsPart(part string) bool {
	return h.rank(part) >= 0 || h.Ledger.HasHook(part, h.Point, h.Interface.Index)
}

// RunsAfter reports whether a program is that of a part which the plan has before this one.
func (h Hook) RunsAfter(other programs.Found) bool {
	return other.Sibling && h.rank(other.Part) >= 0 && h.rank(other.Part) < h.rank(h.Part)
}

// RunsBefore reports whether a program is that of a part which the plan has after this one.
func (h Hook) RunsBefore(other programs.Found) bool {
	return other.Sibling && h.rank(h.Part) >= 0 && h.rank(h.Part) < h.rank(other.Part)
}

// rank returns a part's place in the chain, or -1.
func (h Hook) rank(part string) int {
	return slices.IndexFunc(h.Chain, func(m Member) bool { return m.Part == part })
}
