// Package oracle holds a daemon to the guarantees of docs/concepts.md.
// Observations go in and violations come out. It works out from the guarantees'
// wording what may and must follow, and shares no decision with package fsm, not
// even the backoff formula. It changes nothing outside itself, and does not know
// who drives the daemon.
//
// # Observations
//
// The truth is in a [cluster.Cluster], which the oracle only reads. Tell it of all
// else as it happens:
//
//	observe_world.go   SetTime, DaemonStarted, DaemonStopped, Looked, MirrorReplaced
//	observe_events.go  ToldUpdate and the other Told methods, before each event is delivered
//	observe_calls.go   CallBegan, CallTookEffect, CallTimedOut, CallReturned
//	observe_output.go  Transition, Notice, Answer, and then OutputEnded
//	plan_followed.go   ToldLost and PlanUnused
//	no_first_packet.go Admitted and Disturbed, where there is a gate
//	deadlines.go       AtRest, once all that is due has run, and again by NextDeadline
//
// # Guarantees
//
// Those files keep the notes on each pod up to date, and call the checks. Each
// guarantee has a file of its name, such as no_gap.go, with its checks and the notes
// that are mostly its own. The same name in camel case, such as [NoGap], marks every
// place that reports it.
package oracle

import (
	"math"
	"time"

	"github.com/podenroll/podenroll/clock"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/replay/internal/cluster"
)

// Guarantee is the name of a promise.
type Guarantee string

// The guarantees.
const (
	HonestAnnotation Guarantee = "honest-annotation"
	HonestAnswer     Guarantee = "honest-answer"
	HonestReadiness  Guarantee = "honest-readiness"
	NoFirstPacket    Guarantee = "no-first-packet"
	NoStaleClaim     Guarantee = "no-stale-claim"
	LatestIntent     Guarantee = "latest-intent"
	NeverGiveUp      Guarantee = "never-give-up"
	BackoffHolds     Guarantee = "backoff-holds"
	NoGap            Guarantee = "no-gap"
	DriftRepaired    Guarantee = "drift-repaired"
	NoLeftovers      Guarantee = "no-leftovers"
	NotOursUntouched Guarantee = "not-ours-untouched"
	Isolation        Guarantee = "isolation"
	QuietFailure     Guarantee = "quiet-failure"
	Convergence      Guarantee = "convergence"
	PlanFollowed     Guarantee = "plan-followed"
	IndependentParts Guarantee = "independent-parts"
	OnlyObserves     Guarantee = "only-observes"
	// HonestStep is checked by package steptest, which sees inside a call.
	HonestStep Guarantee = "honest-step"
)

// Violation is a guarantee that did not hold.
type Violation struct {
	Guarantee Guarantee
	// Pod is nil if it is about none.
	Pod     *cluster.Pod
	Message string
	// Wanted and Found are facts by name, if there is such a pair.
	Wanted, Found map[string]string
}

// Config says what is judged.
type Config struct {
	Cluster *cluster.Cluster
	// Settings are the daemon's. No field may be left out.
	Settings fsm.Settings
	// Plans is nil for a daemon on a [backend.Backend].
	Plans Plans
	// NoAnnotation is the daemon's.
	NoAnnotation bool
	// Horizon is a time that the run does not pass by much. It keeps long waits from
	// overflowing.
	Horizon time.Duration
	// RuntimeWorld tells that the backend runs on a [backend.RuntimeWorld], and so
	// must list a pod's marked sandboxes and tell sandboxes apart by path.
	RuntimeWorld bool
	// Report gets each violation at once. Those after the first may follow from it.
	Report func(Violation)
}

// Daemon is what the oracle may ask the daemon under test.
type Daemon interface {
	// Status is zero for a pod that the daemon does not hold.
	Status(uid string) fsm.Status
	Stats() fsm.Stats
}

// Oracle judges one run, through any number of daemons. It is not safe for
// concurrent use.
type Oracle struct {
	config Config
	waits  waits

	now        time.Duration // since the run began
	pods       []*pod        // by their number in the cluster, less one
	lateChecks int

	daemonNotes
}

// daemonNotes is what the oracle knows about the running daemon as a whole.
type daemonNotes struct {
	daemon       Daemon // nil while there is none
	observing    bool
	uninstalling bool
	planUses     map[string]*planUse
	listing      listing
	// oldestReported has, by name, the number of the oldest pod that an update has shown. It
	// spares a walk through all that earlier daemons have known.
	oldestReported map[string]int
	// retryAfter is the end of the last wait that a server asked for.
	retryAfter time.Duration
	// steady tells that every pod that could converge has, and must stay as it is.
	steady bool

	callsBegun int
	inFlight   []*Call

	touched   []*pod // since the daemon was last at rest
	unsettled []*pod // whose last error has yet to show in a transition
	deadlines clock.Queue[*pod]
	backlog   backlog
}

// never is a time that does not come.
const never = time.Duration(math.MaxInt64)

// New returns an oracle at time zero, with no daemon.
func New(config Config) *Oracle {
	return &Oracle{config: config, waits: newWaits(config.Settings.Retry, config.Horizon), daemonNotes: noDaemon()}
}

func noDaemon() daemonNotes {
	return daemonNotes{listing: listing{dueBy: never}, oldestReported: map[string]int{}}
}

func (o *Oracle) violated(p *pod, guarantee Guarantee, message string) {
	o.config.Report(Violation{Guarantee: guarantee, Pod: p.Pod, Message: message})
}

// forbidden reports a call that should not have been made.
func (o *Oracle) forbidden(c *Call, guarantee Guarantee, circumstance string) {
	o.violated(c.pod, guarantee, string(c.Op)+" was called "+circumstance)
}

func (o *Oracle) status(p *pod) fsm.Status {
	if o.daemon == nil {
		return fsm.Status{}
	}
	return o.daemon.Status(p.UID)
}
