package backend

import "context"

// Watcher is a [Backend] or a [Dataplane] that notices drift by itself. A machine that has one
// runs it, and checks each pod that it names ahead of time. The periodic checks stay.
type Watcher interface {
	// Watch calls hint with the UID of each pod whose parts may have changed, until ctx ends.
	// A hint may be false or repeated, and never blocks on I/O. After an error, Watch is
	// called again.
	Watch(ctx context.Context, hint func(uid string)) error
}
