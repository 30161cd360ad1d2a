// Package tape is the stored form of a recording, version 1, and the ring in which
// the flight recorder keeps it.
//
// Users keep such files. So a field or a word may be added here, and none removed or
// given a new meaning; what the machine calls things may change without them. Package
// replay/internal/recorded reads the fields that a timeline shows.
package tape

import (
	"net/netip"
	"time"

	"github.com/podenroll/podenroll/backend"
)

// Input names the kind of an entry.
type Input string

// The kinds. Most are the Core's method of that name.
const (
	Start     Input = "start" // a new Core, or the snapshot of one
	OnePod    Input = "pod"   // one pod of that snapshot
	Update    Input = "update"
	Enroll    Input = "enroll"
	Delete    Input = "delete"
	Synced    Input = "synced"
	Retry     Input = "retry"
	Lost      Input = "lost"
	Hint      Input = "hint"
	Uninstall Input = "uninstall"
	Tick      Input = "tick"
	Next      Input = "next"
	Result    Input = "result"
	Why       Input = "why"  // why the host does not want a pod
	Gate      Input = "gate" // what the gate has answered
)

// Entry is one line of a recording.
type Entry struct {
	// At counts from the time in the last start entry.
	At Offset `json:"at"`
	Do Input  `json:"do"`

	Core  *Core     `json:"core,omitempty"`
	Pod   *Pod      `json:"pod,omitempty"`
	State *PodState `json:"state,omitempty"`
	// Explained, on a start, tells that the machine's entries have Facts, and
	// their transitions a Reason and what goes with it. Those of v0.1.0 do not.
	Explained bool `json:"explained,omitempty"`

	Call uint64     `json:"call,omitempty"`
	Op   backend.Op `json:"op,omitempty"`
	UID  string     `json:"uid,omitempty"`
	// Part is the one that was declared lost.
	Part string `json:"part,omitempty"`

	Error   *Error   `json:"error,omitempty"`
	Aborted bool     `json:"aborted,omitempty"`
	Cookie  uint64   `json:"cookie,omitempty"`
	Report  *Report  `json:"report,omitempty"`
	UIDs    []string `json:"uids,omitempty"`
	Version uint64   `json:"version,omitempty"`

	// These three are for the timeline alone.

	// Why tells why the pod is not wanted, in a why entry or a snapshot.
	Why string `json:"why,omitempty"`
	// Took is how long the gate took to answer.
	Took Offset `json:"took,omitempty"`
	// Found is set for an inspection that has found drift.
	Found []Found `json:"found,omitempty"`

	// Seen is the pod's version before this input. Updates that change nothing
	// else are not recorded.
	Seen  uint64    `json:"seen,omitempty"`
	Draws []float64 `json:"draws,omitempty"`
	// Then has the transitions that the input caused.
	Then []Transition `json:"then,omitempty"`
	// Facts has those that are new, of the entry's own pod and the pods in Then.
	Facts []Facts `json:"facts,omitempty"`
}

// Transition is a change of a pod's state.
type Transition struct {
	UID  string `json:"uid"`
	From State  `json:"from"`
	To   State  `json:"to"`

	// The rest is for the timeline alone. A replay does not compare it.

	// Reason is not anonymized, so it must name nobody.
	Reason string `json:"reason,omitempty"`
	// Wait is the time from the entry to the next attempt, if the pod waits for one.
	Wait *Offset `json:"wait,omitempty"`
	// Op and Error are left out if they are the entry's own.
	Op    backend.Op `json:"op,omitempty"`
	Error *Error     `json:"error,omitempty"`
}

// Facts is what the machine believed of a pod after an entry. Both are false for a
// pod that it no longer holds. A replay does not compare them.
type Facts struct {
	UID       string `json:"uid"`
	Enforced  bool   `json:"enforced,omitempty"`
	Annotated bool   `json:"annotated,omitempty"`
}

// Pod is what the host has told of a pod.
type Pod struct {
	UID         string       `json:"uid"`
	MirrorUID   string       `json:"mirrorUID,omitempty"`
	Namespace   string       `json:"namespace,omitempty"`
	Name        string       `json:"name,omitempty"`
	IPs         []netip.Addr `json:"ips,omitempty"`
	NetnsPath   string       `json:"path,omitempty"`
	Intent      Intent       `json:"intent,omitempty"`
	Plan        string       `json:"plan,omitempty"`
	Finished    bool         `json:"finished,omitempty"`
	Terminating bool         `json:"terminating,omitempty"`
	RuntimeOnly bool         `json:"runtimeOnly,omitempty"`
	Annotated   bool         `json:"annotated,omitempty"`
	Version     uint64       `json:"version,omitempty"`
}

// Core is the snapshot of a machine, without its pods.
type Core struct {
	Time    time.Time `json:"time"`
	Initial Offset    `json:"initial"`
	Factor  float64   `json:"factor"`
	Fast    int       `json:"fast"`
	Period  Offset    `json:"period"`
	Jitter  float64   `json:"jitter"`
	Verify  Offset    `json:"verify"`
	Timeout Offset    `json:"timeout"`
	Workers int       `json:"workers"`
	Writers int       `json:"writers"`

	NoAnnotation bool `json:"noAnnotation,omitempty"`
	Observe      bool `json:"observe,omitempty"`

	Synced       bool    `json:"synced,omitempty"`
	Uninstalling bool    `json:"uninstalling,omitempty"`
	Listed       bool    `json:"listed,omitempty"`
	ListAt       *Offset `json:"listAt,omitempty"`
	ListFailures int     `json:"listFailures,omitempty"`
	ListCall     *Call   `json:"listCall,omitempty"`
	LastCall     uint64  `json:"lastCall,omitempty"`

	// What the scheduler remembers.
	Lookups           Average `json:"lookups,omitzero"`
	Inspections       Average `json:"inspections,omitzero"`
	AllCalls          Average `json:"allCalls,omitzero"`
	BacklogPassedOver int     `json:"backlogPassedOver,omitempty"`
	RetryPassedOver   int     `json:"retryPassedOver,omitempty"`
}

// Average is how long some calls have taken.
type Average struct {
	Mean    Offset `json:"mean"`
	Samples int    `json:"samples"`
}

// Call is a call that was in flight at a snapshot.
type Call struct {
	ID      uint64     `json:"call"`
	Op      backend.Op `json:"op"`
	Started Offset     `json:"started"`
	Version uint64     `json:"version,omitempty"`
	Expired bool       `json:"expired,omitempty"`
	Undone  bool       `json:"undone,omitempty"`
	// OldMirror tells that a write is for an API object that has been replaced.
	OldMirror bool `json:"oldMirror,omitempty"`
	// Check tells that the call is part of a drift check, and Background that it is a
	// retry or from the backlog.
	Check      bool `json:"check,omitempty"`
	Background bool `json:"background,omitempty"`
}
