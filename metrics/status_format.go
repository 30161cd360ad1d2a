package metrics

import (
	"net/netip"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
)

// StatusVersion is the [Status.Version] that this package writes.
const StatusVersion = 1

// Status is the JSON document of [StatusHandler]. Within one version, fields may
// be added, and none is removed or given a new meaning.
type Status struct {
	Version int `json:"version"`
	// Time is the daemon's clock. Compare the other times with it.
	Time time.Time `json:"time"`
	// Synced and Ready are those of [fsm.Stats].
	Synced bool `json:"synced"`
	Ready  bool `json:"ready"`
	// Wanted, Unenforced, Doubtful and AnnotatedUnenforced are the gauges of the same
	// names. They count the whole node, whichever pods were asked for.
	Wanted              int `json:"wanted"`
	Unenforced          int `json:"unenforced"`
	Doubtful            int `json:"doubtful"`
	AnnotatedUnenforced int `json:"annotatedUnenforced"`
	// Observing tells that the daemon changes nothing, and WouldChange counts the node's pods
	// that it otherwise would.
	Observing   bool `json:"observing,omitempty"`
	WouldChange int  `json:"wouldChange,omitempty"`
	// PruneError tells why leftovers cannot be listed.
	PruneError string `json:"pruneError,omitempty"`
	// Pods are sorted by namespace and name.
	Pods []Pod `json:"pods"`
}

// Pod is one pod of a [Status]. A field without a comment is that of
// [fsm.Status] or [fsm.Pod].
type Pod struct {
	UID       string       `json:"uid"`
	Namespace string       `json:"namespace,omitempty"`
	Name      string       `json:"name,omitempty"`
	IPs       []netip.Addr `json:"ips,omitempty"`
	Intent    fsm.Intent   `json:"intent"`
	Plan      string       `json:"plan,omitempty"`
	Finished  bool         `json:"finished,omitempty"`
	Deleted   bool         `json:"deleted,omitempty"`

	State     fsm.State `json:"state"`
	Since     time.Time `json:"since,omitzero"`
	Enforced  bool      `json:"enforced"`
	Doubtful  bool      `json:"doubtful,omitempty"`
	Protected bool      `json:"protected"`
	Inspected bool      `json:"inspected"`
	Annotated bool      `json:"annotated"`

	// NetnsCookie and NetnsPath tell where the pod was last found.
	NetnsCookie uint64 `json:"netnsCookie,omitempty"`
	NetnsPath   string `json:"netnsPath,omitempty"`
	// Parts tells whether "control", "xdp" and "tc" were "missing", "outdated" or
	// "current" at the last inspection of a running sandbox, and Hooks has its
	// detail.
	Parts map[string]string `json:"parts,omitempty"`
	Hooks []Hook            `json:"hooks,omitempty"`
	// NamedParts has the parts of the pod's plan, in order, and then its surplus ones. If it
	// is there, Parts is only a view of three of them.
	NamedParts []Part `json:"namedParts,omitempty"`
	// Would has the operations that a daemon which only observes would make, in order.
	Would []backend.Op `json:"would,omitempty"`

	// Op and Error are the last failure.
	Op    backend.Op `json:"op,omitempty"`
	Error string     `json:"error,omitempty"`
	// WithdrawError tells why a false annotation could not be removed.
	WithdrawError string `json:"withdrawError,omitempty"`
	// Attempts counts the failed attempts that the backoff goes by.
	Attempts     int       `json:"attempts"`
	FailingSince time.Time `json:"failingSince,omitzero"`
	NextRetry    time.Time `json:"nextRetry,omitzero"`

	// History has the last transitions, oldest first, if the request named the pod.
	History []Transition `json:"history,omitempty"`
}

// Part is a [backend.PartReport].
type Part struct {
	Name string `json:"name"`
	// Condition is "missing", "outdated" or "current", and empty for a surplus part.
	Condition string `json:"condition,omitempty"`
	Owned     bool   `json:"owned,omitempty"`
	Surplus   bool   `json:"surplus,omitempty"`
}

// Hook is a [backend.Hook]: what is wanted on one attachment point, beside what
// was found there.
type Hook struct {
	Part      string    `json:"part,omitempty"`
	Interface string    `json:"interface"`
	Point     string    `json:"point"`
	Mode      string    `json:"mode,omitempty"`
	Wanted    Program   `json:"wanted,omitzero"`
	Found     Program   `json:"found,omitzero"`
	Ahead     []Program `json:"ahead,omitempty"`
	Skipped   []Program `json:"skipped,omitempty"`

	Verdict backend.Verdict `json:"verdict,omitempty"`
	Cause   string          `json:"cause,omitempty"`
}

// Program is a [backend.Program].
type Program struct {
	ID   uint32 `json:"id"`
	Name string `json:"name"`
}

// Transition is an [fsm.Transition].
type Transition struct {
	Time   time.Time  `json:"time"`
	From   fsm.State  `json:"from"`
	To     fsm.State  `json:"to"`
	Reason string     `json:"reason"`
	Op     backend.Op `json:"op,omitempty"`
	Error  string     `json:"error,omitempty"`
}
