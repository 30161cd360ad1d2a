package podstate

// Presence is what events have said of a pod's API object. The zero Presence is that
// of a pod which only the runtime has named.
type Presence struct {
	kind presenceKind
	// terminating tells that the last event showed its deletion under way.
	terminating bool
	// objectless tells that the last ADD knew of no API object. It counts only while the
	// kind is runtimeOnly.
	objectless bool
}

type presenceKind uint8

const (
	runtimeOnly presenceKind = iota // no event has named it
	listed                          // the last event was an update
	deleted                         // it was listed, and is not now
	abandoned                       // it was runtimeOnly, and is gone
	orphan                          // only its marker tells of it
)

// Listed reports whether the API has the pod, as far as events tell.
func (p *Presence) Listed() bool { return p.kind == listed }

// EverListed reports whether the pod is, or was, known from the API.
func (p *Presence) EverListed() bool { return p.kind == listed || p.kind == deleted }

// Deleted reports whether the pod is known not to exist.
func (p *Presence) Deleted() bool { return p.kind != runtimeOnly && p.kind != listed }

// Orphan reports whether the pod went while no daemon knew of it.
func (p *Presence) Orphan() bool { return p.kind == orphan }

// Terminating reports whether the pod's deletion has begun.
func (p *Presence) Terminating() bool { return p.terminating }

// Objectless reports whether the pod runs without an API object to write to.
func (p *Presence) Objectless() bool { return p.objectless && p.kind == runtimeOnly }

// SeenInAPI takes an update.
func (p *Presence) SeenInAPI(terminating bool) {
	p.kind = listed
	p.terminating = terminating
	p.objectless = false
}

// SeenByRuntime takes an ADD, which shows that the pod exists whatever the API said.
// Objectless tells that the host knows of no API object.
func (p *Presence) SeenByRuntime(objectless bool) {
	if !p.Listed() {
		p.kind = runtimeOnly
		p.objectless = objectless
	}
}

// SeenOnlyByMarker is for a pod that nothing else has named.
func (p *Presence) SeenOnlyByMarker() { p.kind = orphan }

// Delete takes the end of the pod.
func (p *Presence) Delete() {
	switch p.kind {
	case listed:
		p.kind = deleted
	case runtimeOnly:
		p.kind = abandoned
	default:
	}
}
