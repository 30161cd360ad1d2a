package drift

import (
	"slices"
	"sync"
	"time"

	"github.com/cilium/ebpf/link"

	"github.com/podenroll/podenroll/backend/kernel/internal/bpflink"
)

// heldLink is a link of a pod's that is polled.
type heldLink struct {
	bpflink.Held
	pin string
	// unpinned tells that the pin has gone, so that closing the link detaches it.
	unpinned bool
}

// Holdings is what the rest of the backend needs of the held links. The zero value is ready,
// and its methods may be called concurrently.
//
// A link that has lost its pin is held until its pod is found in order. No time limit would
// do: a repair may wait for any backoff, and its pod counts as protected meanwhile.
type Holdings struct {
	mu    sync.Mutex
	byPin map[string]link.ID
	// pinLostAt has, for each pod that awaits its repair, when the last loss was seen.
	pinLostAt map[string]time.Time
}

// LastPinnedAt returns zero if no link is held that had this pin.
func (h *Holdings) LastPinnedAt(path string) link.ID {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.byPin[path]
}

// FoundInOrder tells that an inspection, which began then, has found all that a pod wants
// attached and pinned. So it wants no link that had lost its pin before that, and still lacks it.
func (h *Holdings) FoundInOrder(uid string, began time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if began.After(h.pinLostAt[uid]) {
		delete(h.pinLostAt, uid)
	}
}

func (h *Holdings) notePinLost(uid string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.pinLostAt == nil {
		h.pinLostAt = map[string]time.Time{}
	}
	h.pinLostAt[uid] = time.Now()
}

// isUnwanted reports whether a link has no pin, and no repair to wait for.
func (h *Holdings) isUnwanted(uid string, l heldLink) bool {
	if !l.unpinned {
		return false
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	_, awaitsRepair := h.pinLostAt[uid]
	return !awaitsRepair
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

func (h *Holdings) letGo(l heldLink) {
	h.mu.Lock()
	release(h.byPin, l.pin, l.ID())
	h.mu.Unlock()
	l.Close()
}

// forget closes all of a pod's links.
func (h *Holdings) forget(uid string, links []heldLink) {
	for _, l := range links {
		h.letGo(l)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.pinLostAt, uid)
}

// carryOver returns the links that a pod has pinned, and those of its earlier ones that have lost
// their pins and wait for the repair. It closes the other earlier ones.
func (h *Holdings) carryOver(uid string, earlier, pinned []heldLink) []heldLink {
	links := pinned
	for _, l := range earlier {
		sameLink := func(other heldLink) bool { return other.ID() == l.ID() }
		samePin := func(other heldLink) bool { return sameLink(other) && other.pin == l.pin }
		if slices.ContainsFunc(pinned, samePin) {
			l.Close()
			continue
		}
		var attached bool
		l.Held, attached = l.Renewed()
		if !attached || slices.ContainsFunc(pinned, sameLink) || h.isUnwanted(uid, l) {
			h.letGo(l)
			continue
		}
		if !l.unpinned {
			l.unpinned = true
			h.notePinLost(uid)
		}
		links = append(links, l)
	}
	return links
}
