package drift

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cilium/ebpf/link"

	"github.com/podenroll/podenroll/backend/kernel/internal/bpflink"
)

// heldLink is a link of a pod's that is polled.
type heldLink struct {
	bpflink.Held
	pin string
	// loss is set once the pin has gone, so that closing the link detaches it.
	loss *lostPin
}

// lostPin is what the watcher and the inspections share about a link without a pin.
type lostPin struct {
	path   string
	seenAt time.Time
	// unwanted tells that the pod has been found in order without it.
	unwanted atomic.Bool
}

func (l heldLink) isUnwanted() bool { return l.loss != nil && l.loss.unwanted.Load() }

func (l heldLink) needsALook() bool { return l.Changed() || l.isUnwanted() }

// Holdings is what the rest of the backend needs of the held links. The zero value is ready,
// and its methods may be called concurrently.
//
// A link that has lost its pin is held until a repair has filled that pin, or the pod is found
// in order without it. No time limit would do: a repair may wait for any backoff, and its pod
// counts as protected meanwhile.
type Holdings struct {
	mu    sync.Mutex
	byPin map[string]link.ID
	// losses has them by UID. Its slices are never changed.
	losses map[string][]*lostPin
}

// LastPinnedAt returns zero if no link is held that had this pin.
func (h *Holdings) LastPinnedAt(path string) link.ID {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.byPin[path]
}

// FoundInOrder tells that an inspection, which began then, has found all that a pod wants
// attached and pinned. So it does not want a pin that had gone before that, and is still missing.
func (h *Holdings) FoundInOrder(uid string, began time.Time) {
	h.mu.Lock()
	losses := h.losses[uid]
	h.mu.Unlock()
	for _, loss := range losses {
		if began.After(loss.seenAt) && !exists(loss.path) {
			loss.unwanted.Store(true)
		}
	}
}

func (h *Holdings) setLosses(uid string, losses []*lostPin) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(losses) == 0 {
		delete(h.losses, uid)
		return
	}
	if h.losses == nil {
		h.losses = map[string][]*lostPin{}
	}
	h.losses[uid] = losses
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
	h.setLosses(uid, nil)
}

// carryOver returns the links that a pod has pinned, and those of its earlier ones that have lost
// their pins and wait for the repair. It closes the other earlier ones.
func (h *Holdings) carryOver(uid string, earlier, pinned []heldLink) []heldLink {
	links := pinned
	var losses []*lostPin
	for _, l := range earlier {
		if slices.ContainsFunc(pinned, func(now heldLink) bool { return now.ID() == l.ID() && now.pin == l.pin }) {
			l.Close()
			continue
		}
		movedOrReplaced := slices.ContainsFunc(pinned, func(now heldLink) bool { return now.ID() == l.ID() || now.pin == l.pin })
		var attached bool
		l.Held, attached = l.Renewed()
		if !attached || movedOrReplaced || l.isUnwanted() {
			h.letGo(l)
			continue
		}
		if l.loss == nil {
			l.loss = &lostPin{path: l.pin, seenAt: time.Now()}
		}
		links, losses = append(links, l), append(losses, l.loss)
	}
	h.setLosses(uid, losses)
	return links
}
