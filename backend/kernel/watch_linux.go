package kernel

import (
	"context"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/drift"
	"github.com/podenroll/podenroll/backend/kernel/internal/netns"
)

var _ backend.Watcher = (*Backend)(nil)

// Watch implements [backend.Watcher]. Within 0.7 s it names each pod that has had a change to
// a link, a pin, a filter or an interface. It holds a descriptor for each link until ctx
// ends or the Backend is closed. One call may run at a time.
func (b *Backend) Watch(ctx context.Context, hint func(uid string)) error {
	if err := b.checkMayChange(); err != nil {
		return err
	}
	return b.watcher.Run(ctx, hint)
}

// keepInSight notes, of a running sandbox whose devices are listed, how to tell cheaply that
// it has drifted or ended.
func (s *sandboxSession) keepInSight() {
	if !s.ledger.Marked() {
		return
	}
	memo := &s.marker.Memo
	if memo.Number == (netns.Number{}) {
		memo.Number = s.b.numbers.Of(s.ns)
	}
	if s.b.cfg.Observe {
		return
	}
	sandbox := drift.Sandbox{Number: memo.Number, Folders: s.ledger.Folders()}
	for i := range s.devices {
		if d := &s.devices[i]; d.hostPeer {
			sandbox.Peers = append(sandbox.Peers, d.LinkIndex)
		}
	}
	s.b.watcher.Note(s.marker.UID, s.marker.Cookie, sandbox)
}
