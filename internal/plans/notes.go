package plans

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"

	"github.com/podenroll/podenroll/backend"
)

// Note says that a step may hold something for one sandbox. It never changes once it is made.
//
// Its JSON is what a later version of the daemon finds. A field may be added, and none
// removed or given a new meaning.
type Note struct {
	// These three identify it.
	UID    string `json:"uid"`
	Cookie uint64 `json:"cookie"`
	Step   string `json:"step"`

	// Serial is higher in a note that has taken its IPs later. It is zero in one that was
	// made from a step's list, which is not stored.
	Serial uint64 `json:"serial"`

	Namespace      string       `json:"namespace,omitempty"`
	Name           string       `json:"name,omitempty"`
	ServiceAccount string       `json:"serviceAccount,omitempty"`
	Plan           string       `json:"plan,omitempty"`
	IPs            []netip.Addr `json:"ips,omitempty"`

	// After and NeededBy name the parts that the step depended on, and those that depended on it.
	After    []string `json:"after,omitempty"`
	NeededBy []string `json:"neededBy,omitempty"`
}

// Store keeps notes until the next reboot. Its calls for different pods run concurrently.
type Store interface {
	// UIDs returns the pods that have a note.
	UIDs() ([]string, error)
	// Load returns a pod's notes.
	Load(uid string) ([]Note, error)
	// Put stores a note in place of any with its identity, all at once.
	Put(Note) error
	// Delete succeeds for a note that is not there.
	Delete(Note) error
}

func noteOf(step string, pod *backend.StepPod) *Note {
	return &Note{
		UID: pod.UID, Cookie: pod.Sandbox.Cookie, Step: step,
		Namespace: pod.Namespace, Name: pod.Name, ServiceAccount: pod.ServiceAccount, Plan: pod.Plan, IPs: slices.Clone(pod.IPs),
	}
}

// pod returns what a step is told from the note alone.
func (n *Note) pod() backend.StepPod {
	return backend.StepPod{
		UID: n.UID, Namespace: n.Namespace, Name: n.Name, Plan: n.Plan, Details: backend.Details{ServiceAccount: n.ServiceAccount},
		IPs: n.IPs, Sandbox: backend.Sandbox{Cookie: n.Cookie},
	}
}

func (n *Note) stored() bool { return n.Serial != 0 }

// saysAllOf reports whether a note about the same sandbox would add nothing.
func (n *Note) saysAllOf(other *Note) bool {
	sameNames := n.Namespace == other.Namespace && n.Name == other.Name && n.ServiceAccount == other.ServiceAccount
	return sameNames && slices.Equal(n.After, other.After) && slices.Equal(n.NeededBy, other.NeededBy) && holdsAll(n.IPs, other.IPs)
}

func holdsAll(holder, ips []netip.Addr) bool {
	return !slices.ContainsFunc(ips, func(ip netip.Addr) bool { return !slices.Contains(holder, ip) })
}

// notebook is a Store's notes in memory, with those that were adopted.
type notebook struct {
	store  Store
	shared bool

	mu sync.Mutex
	// byUID has each pod's notes, oldest first. A slice in it is replaced, never changed.
	byUID      map[string][]*Note
	byIP       map[stepAddress][]*Note
	lastSerial uint64
}

func openNotebook(store Store, shared bool) (*notebook, error) {
	b := &notebook{store: store, shared: shared, byUID: map[string][]*Note{}, byIP: map[stepAddress][]*Note{}}
	uids, err := store.UIDs()
	if err != nil {
		return nil, fmt.Errorf("list the steps' notes: %w", err)
	}
	for _, uid := range uids {
		if err := b.load(uid); err != nil {
			return nil, err
		}
	}
	return b, nil
}

// refresh reads a pod's notes anew, if someone else may have changed them.
func (b *notebook) refresh(uid string) error {
	if !b.shared {
		return nil
	}
	return b.load(uid)
}

func (b *notebook) load(uid string) error {
	stored, err := b.store.Load(uid)
	if err != nil {
		return fmt.Errorf("read the steps' notes: %w", err)
	}
	slices.SortFunc(stored, func(a, b Note) int { return cmp.Compare(a.Serial, b.Serial) })
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, n := range b.byUID[uid] {
		if n.stored() {
			b.drop(n)
		}
	}
	for i := range stored {
		b.add(&stored[i])
	}
	return nil
}

func (b *notebook) of(uid string) []*Note {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.byUID[uid]
}

func (b *notebook) uids() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Collect(maps.Keys(b.byUID))
}

// adopt keeps what a step has listed, unless a note has it already.
func (b *notebook) adopt(listed *Note) {
	b.mu.Lock()
	defer b.mu.Unlock()
	known := slices.ContainsFunc(b.byUID[listed.UID], func(n *Note) bool {
		return n.Step == listed.Step && (listed.Cookie == 0 || n.Cookie == listed.Cookie) && holdsAll(n.IPs, listed.IPs)
	})
	if !known {
		b.add(listed)
	}
}

// put stores a new note in place of others about its sandbox.
func (b *notebook) put(n *Note, replaced []*Note) error {
	b.mu.Lock()
	b.lastSerial++
	n.Serial = b.lastSerial
	b.mu.Unlock()
	if err := b.store.Put(*n); err != nil {
		return fmt.Errorf("note the step: %w", err)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, old := range replaced {
		b.drop(old)
	}
	b.add(n)
	return nil
}

func (b *notebook) delete(n *Note) error {
	if n.stored() {
		if err := b.store.Delete(*n); err != nil {
			return fmt.Errorf("delete the step's note: %w", err)
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.drop(n)
	return nil
}

// heirs returns the notes that answer for one of n's IPs once n is gone: the newer ones, and
// those that stay.
func (b *notebook) heirs(n *Note, ip netip.Addr, staying []*Note) []*Note {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(b.byIP[stepAddress{n.Step, ip}]), func(other *Note) bool {
		return other.Serial <= n.Serial && !slices.Contains(staying, other)
	})
}

func (b *notebook) add(n *Note) {
	b.lastSerial = max(b.lastSerial, n.Serial)
	b.byUID[n.UID] = append(slices.Clip(b.byUID[n.UID]), n)
	for _, ip := range n.IPs {
		key := stepAddress{n.Step, ip}
		b.byIP[key] = append(b.byIP[key], n)
	}
}

func (b *notebook) drop(n *Note) {
	dropFrom(b.byUID, n.UID, n)
	for _, ip := range n.IPs {
		dropFrom(b.byIP, stepAddress{n.Step, ip}, n)
	}
}

func dropFrom[K comparable](index map[K][]*Note, key K, n *Note) {
	index[key] = slices.DeleteFunc(slices.Clone(index[key]), func(other *Note) bool { return other == n })
	if len(index[key]) == 0 {
		delete(index, key)
	}
}
