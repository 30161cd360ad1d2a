package oracle

import (
	"time"

	"github.com/podenroll/podenroll/replay/internal/cluster"
)

// SetTime moves the oracle's clock to so long after the run began.
func (o *Oracle) SetTime(now time.Duration) { o.now = now }

// DaemonStarted tells of a daemon with no memory, and whether it only observes.
func (o *Oracle) DaemonStarted(d Daemon, observing bool) {
	o.daemon = d
	o.observing = observing
}

// DaemonStopped ends the daemon's calls, and all that it was told.
func (o *Oracle) DaemonStopped() {
	for _, present := range o.config.Cluster.Present() {
		p := o.pod(present)
		p.forget()
		p.calls = podCalls{}
	}
	for _, p := range o.touched {
		p.touched = false
	}
	o.daemonNotes = noDaemon()
}

// Looked must follow each [cluster.Cluster.Observe] of a pod.
func (o *Oracle) Looked(of *cluster.Pod) {
	p := o.pod(of)
	p.followSandboxes()
	o.checkGuardedStayCovered(p)
	if !p.intact() {
		p.condition.unharmed = false
	}
}

// MirrorReplaced tells that a static pod has a new API object, with no condition.
func (o *Oracle) MirrorReplaced(of *cluster.Pod) { o.pod(of).condition.ready = false }
