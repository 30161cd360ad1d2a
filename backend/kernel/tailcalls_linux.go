package kernel

import (
	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/hook"
	"github.com/podenroll/podenroll/backend/kernel/internal/pins"
)

// keepingTailCalls has change put the wanted program on a hook. The program's arrays
// are pinned before, and those of the program that it replaces are released after.
func (b *Backend) keepingTailCalls(h hook.Hook, change func(hook.Hook) error) error {
	if err := b.tailCalls.Prepare(h.ID(), h.Want.ID); err != nil {
		return err
	}
	if err := change(h); err != nil {
		return err
	}
	return b.tailCalls.Confirm(h.ID(), h.Want.ID)
}

// confirmTailCalls is the routine check's share: a hook that needs no repair may still
// run a program that has come to reach more arrays, or whose pins were removed.
func (b *Backend) confirmTailCalls(h hook.Hook, seen hook.Observation) error {
	if h.Want == nil || seen.Condition != backend.Current || b.cfg.Observe {
		return nil
	}
	return b.tailCalls.Confirm(h.ID(), h.Want.ID)
}

// releaseTailCalls follows a change to part. It releases the arrays of its hooks that
// are not in the ledger, and with the marker those of all the sandbox's hooks.
func (s *sandboxSession) releaseTailCalls(part backend.Part) error {
	return s.b.tailCalls.Release(func(id pins.HookID) bool {
		if id.Cookie != s.marker.Cookie {
			return false
		}
		// Release asks again after a wait, by when the sandbox may be another pod's.
		owner := s.b.store.MarkerOf(id.Cookie)
		if owner == nil {
			return true
		}
		return owner.UID == s.marker.UID && id.Point.Part() == part && !s.ledger.HasHook(id.Part, id.Point, id.Index)
	})
}
