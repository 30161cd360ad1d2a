package oracle

import (
	"slices"

	"github.com/podenroll/podenroll/replay/internal/cluster"
)

// object is what the daemon has been told of a pod's API object.
type object struct {
	reported    bool // an update has shown it
	gone        bool // and then it was said to be gone
	terminating bool
	mirrorUID   string
	runtimeOnly bool // the last ADD knew of none
}

// exists reports whether the daemon believes that the pod has an API object.
func (b *object) exists() bool { return b.reported && !b.gone }

func (b *object) updated(terminating bool) {
	b.reported = true
	b.gone = false
	b.runtimeOnly = false
	b.terminating = terminating
}

// objectless reports whether the daemon holds the pod, and knows that it cannot write to it.
func (p *pod) objectless() bool { return p.object.runtimeOnly && !p.intent.deleted() }

// location is what the daemon has been told of where a pod's sandbox is.
type location struct {
	shown     *cluster.Sandbox   // by the API
	added     *cluster.Sandbox   // by the last ADD, until the API has moved past it
	everAdded []*cluster.Sandbox // by any ADD
	announced bool               // the API has moved to a sandbox since its first update
	moves     int                // how often the API has shown a new sandbox
}

func (l *location) known() bool { return l.shown != nil || l.everAdded != nil }

// single reports whether the daemon has heard of no other sandbox than the one that
// the API showed first.
func (l *location) single() bool { return l.shown != nil && l.everAdded == nil && l.moves <= 1 }

func (l *location) add(named *cluster.Sandbox) {
	l.added = named
	l.everAdded = append(l.everAdded, named)
}

// finish forgets the sandboxes of a pod whose IPs may be another's by now.
func (l *location) finish() {
	if l.shown != nil {
		l.announced = false
	}
	l.shown = nil
	l.added = nil
	l.everAdded = nil
}

// differsFrom reports whether an update shows another sandbox than the last did.
func (l *location) differsFrom(shown *cluster.Sandbox) bool {
	return shown != nil && !sameLocation(shown, l.shown)
}

// moveTo takes the other sandbox that an update shows.
func (l *location) moveTo(shown *cluster.Sandbox, firstUpdate bool) {
	// The API lags the runtime:
	//  1. An ADD names B while the API shows A.
	//  2. The API shows B, which is no news.
	//  3. The API shows C. From now on B would be news again.
	if sameLocation(l.shown, l.added) {
		l.added = nil
	}
	l.shown = shown
	l.announced = !firstUpdate
	l.moves++
}

func sameLocation(a, b *cluster.Sandbox) bool {
	return a != nil && b != nil && a.Path == b.Path && slices.Equal(a.IPs, b.IPs)
}
