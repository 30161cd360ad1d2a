package drift

import (
	"slices"
	"sync"

	"github.com/cilium/ebpf/link"

	"github.com/podenroll/podenroll/backend/kernel/internal/bpflink"
)

// graceLooks is for how many looks a link is held after its pin has gone. That is time enough
// for a repair, which pins it again. One that no repair wants must not stay attached for ever.
const graceLooks = 7

// heldLink is a link of a pod's that is polled.
type heldLink struct {
	bpflink.Held
	pin string
	// letGoAt is the look at which it is closed. It is zero while it has its pin.
	letGoAt uint64
}

// Holdings tells which link was pinned where, for as long as it is held. The zero value is
// ready, and its methods may be called concurrently.
type Holdings struct {
	mu    sync.Mutex
	byPin map[string]link.ID
}

// LastPinnedAt returns zero if no link is held that had this pin.
func (h *Holdings) LastPinnedAt(path string) link.ID {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.byPin[path]
}

// hold opens a pinned link.
func (h *Holdings) hold(pin string) (heldLink, error) {
	held, err := bpflink.Hold(pin)
	if err != nil {
		return heldLink{}, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.byPin == nil {
		h.byPin = map[string]link.ID{}
	}
	h.byPin[pin] = held.ID()
	return heldLink{Held: held, pin: pin}, nil
}

// letGo closes links. One that has no pin is detached by that.
func (h *Holdings) letGo(links ...heldLink) {
	for _, l := range links {
		h.mu.Lock()
		release(h.byPin, l.pin, l.ID())
		h.mu.Unlock()
		l.Close()
	}
}

// carryOver returns the links that a pod has pinned, and those of its earlier ones that have lost
// their pins and are still in their grace. It closes the other earlier ones.
func (h *Holdings) carryOver(earlier, pinned []heldLink, look uint64) []heldLink {
	links := pinned
	for _, l := range earlier {
		sameLink := func(other heldLink) bool { return other.ID() == l.ID() }
		if i := slices.IndexFunc(pinned, sameLink); i >= 0 && pinned[i].pin == l.pin {
			l.Close()
			continue
		}
		if l.letGoAt == 0 {
			l.letGoAt = look + graceLooks
		}
		var attached bool
		l.Held, attached = l.Renewed()
		if attached && look < l.letGoAt && !slices.ContainsFunc(pinned, sameLink) {
			links = append(links, l)
		} else {
			h.letGo(l)
		}
	}
	return links
}
