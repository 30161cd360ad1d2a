package fake

import (
	"context"
	"slices"
	"sync"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/internal/fault"
)

// Fault makes calls fail.
type Fault struct {
	// Op is the call that fails.
	Op backend.Op
	// UID limits the fault to one pod. Empty means all.
	UID string
	// Err is the error to return. It must not be nil.
	Err error
	// Times is the number of calls that fail. Zero means all, until
	// [Kernel.Heal].
	Times int
	// Applied lets the call take effect, and still return the error.
	Applied bool
	// Interfaces limits an XDP or TC fault to these interfaces (0 is eth0); the
	// others take effect. Empty means the whole call.
	Interfaces []int
}

// Fail adds a fault. Where several match a call, the oldest applies. It panics
// if the fault has no Op or no Err.
func (k *Kernel) Fail(f Fault) {
	if f.Op == "" || f.Err == nil {
		panic("fake: a Fault needs an Op and an Err")
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	f.Interfaces = slices.Clone(f.Interfaces)
	k.faults = append(k.faults, &f)
}

// Heal ends every fault.
func (k *Kernel) Heal() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.faults = nil
}

type hold struct {
	op       backend.Op
	uid      string
	reach    func()
	released chan struct{}
}

// Hold makes matching calls hang before they take effect, until release is
// called or their context ends. An empty uid means all pods. The channel is
// closed when the first call hangs.
func (k *Kernel) Hold(op backend.Op, uid string) (reached <-chan struct{}, release func()) {
	first := make(chan struct{})
	h := &hold{op: op, uid: uid, reach: sync.OnceFunc(func() { close(first) }), released: make(chan struct{})}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.holds = append(k.holds, h)
	return first, sync.OnceFunc(func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.holds = slices.DeleteFunc(k.holds, func(other *hold) bool { return other == h })
		close(h.released)
	})
}

// waitWhileHeld blocks while a hold matches the call. It is called, and returns, with
// the lock held.
func (k *Kernel) waitWhileHeld(ctx context.Context, op backend.Op, uid string) error {
	for ctx.Err() == nil {
		i := slices.IndexFunc(k.holds, func(h *hold) bool { return h.op == op && (h.uid == "" || h.uid == uid) })
		if i < 0 {
			return nil
		}
		h := k.holds[i]
		k.mu.Unlock()
		h.reach()
		select {
		case <-h.released:
		case <-ctx.Done():
		}
		k.mu.Lock()
	}
	return ctx.Err()
}

// takeFault uses the oldest fault that matches the call once, and returns its effect.
func (k *Kernel) takeFault(op backend.Op, uid string) (fault.Effect, bool) {
	for i, f := range k.faults {
		if f.Op == op && (f.UID == "" || f.UID == uid) {
			f.Times--
			if f.Times == 0 {
				k.faults = slices.Delete(k.faults, i, i+1)
			}
			return fault.Effect{Err: f.Err, Applied: f.Applied, Interfaces: f.Interfaces}, true
		}
	}
	return fault.Effect{}, false
}
