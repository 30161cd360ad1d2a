package drift

import (
	"slices"
	"sync"
	"sync/atomic"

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
	path string
	link link.ID
	// unwanted tells that the pod has been found in order without it.
	unwanted atomic.Bool
}

func (l heldLink) isUnwanted() bool { return l.loss != nil && l.loss.unwanted.Load() }

func (l heldLink) needsALook() bool { return l.Changed() || l.isUnwanted() }

// Holdings is what the rest of the backend needs of the held links. The zero value is ready,
// and its methods may be called concurrently.
//
// A link that has lost its pin is held until a repair has pinned it again, or the pod is found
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

// Unpinned is some of a pod's held links, which have no pin.
type Unpinned []*lostPin

// StillUnpinned returns those of a pod's links that no repair has pinned again. It must come
// before an inspection: one that then finds the pod in order has shown that it wants none of them.
func (h *Holdings) StillUnpinned(uid string) Unpinned {
	h.mu.Lock()
	losses := slices.Clone(h.losses[uid])
	h.mu.Unlock()
	return slices.DeleteFunc(losses, func(loss *lostPin) bool {
		pinned, err := bpflink.OpenPinned(loss.path)
		pinned.Close()
		// An inspection takes any link under an interface's pin for the one on the hook, so it
		// shows nothing about this one. In doubt, the link stays.
		return err != nil || pinned.ID == loss.link || pinned.ID != 0 && pinned.Cgroup == 0
	})
}

// Dismiss has the watcher let go of the links at its next look.
func (u Unpinned) Dismiss() {
	for _, loss := range u {
		loss.unwanted.Store(true)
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
		moved := slices.ContainsFunc(pinned, func(now heldLink) bool { return now.ID() == l.ID() })
		var attached bool
		l.Held, attached = l.Renewed()
		if !attached || moved || l.isUnwanted() {
			h.letGo(l)
			continue
		}
		if l.loss == nil {
			l.loss = &lostPin{path: l.pin, link: l.ID()}
		}
		links, losses = append(links, l), append(losses, l.loss)
	}
	h.setLosses(uid, losses)
	return links
}
