package podstate

// Startup is a pod's part in the daemon's readiness. The zero Startup is that of a pod
// which came after the start, and has none.
type Startup struct {
	// blocksReadiness is set before anything else happens to the pod, and never again.
	blocksReadiness bool
}

// Inherited returns the Startup of a pod that the daemon finds when it starts.
func Inherited() Startup { return Startup{blocksReadiness: true} }

// BlocksReadiness reports whether the daemon is not ready until this pod has had its turn.
func (s *Startup) BlocksReadiness() bool { return s.blocksReadiness }

// HadItsTurn is for when an attempt has ended, well or not, or the pod turns out to
// need none.
func (s *Startup) HadItsTurn() { s.blocksReadiness = false }
