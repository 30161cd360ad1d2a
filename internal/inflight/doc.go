// Package inflight waits for the packets that are on their way through a pod's hooks.
//
// That the hooks are right at every moment is not enough, since a packet does not meet them all
// at one moment:
//  1. A packet is held up in a hook, as on a virtual CPU that loses its turn.
//  2. A new program is added at a place that the packet has passed.
//  3. The old one is removed from a place that it has yet to reach. The packet meets neither.
//
// So [Wait] comes between steps 2 and 3.
package inflight

import "sync/atomic"

// PauseOnly has Wait leave out its question to the kernel. It is for this project's tests: they
// make a map of maps only in a VM, and need a control there.
var PauseOnly atomic.Bool
