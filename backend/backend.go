// Package backend is the contract between the state machine and a dataplane.
//
// A [Dataplane] gives each pod a plan of named parts, among them any [Step] of your own.
// A [Backend] is the plainer form, with the same three parts for every pod: [Control] state,
// [XDP] and [TC]. Either finds the pod's sandbox, reports what is there, and attaches or
// detaches one part at a time. It decides nothing: order, retries, timeouts and
// the annotation belong to package fsm.
//
// Package kernel implements the contract on real BPF, and package fake on a
// simulated kernel. To test an implementation of your own, give it a [World]
// and run package backendtest, the scenarios and the properties on that.
package backend

import (
	"context"
	"errors"
	"net/netip"
	"time"
)

// Backend is a dataplane. Every call is idempotent, and should return soon
// after its context ends. Calls for different pods run concurrently; calls for
// one pod never do.
//
// The kernel is the only truth: a Backend must give the same answers after its
// process was killed at any point and started again. For that it leaves a
// marker, naming the pod's UID and sandbox, before a pod's first change, and
// removes the marker with the last part.
//
// What belongs to someone else, or to another pod, is never replaced or
// removed. The text of an error must not vary between two identical failures.
type Backend interface {
	// Resolve finds the pod's current sandbox from its IPs and path. The error
	// matches [ErrNoSandbox] if the search was complete and found none.
	Resolve(ctx context.Context, pod Pod) (Sandbox, error)

	// Inspect reports what is in place, and changes no attachment. A sandbox
	// that is gone, or another pod's, is no error: it is not Running. With the zero Sandbox,
	// Inspect looks at the sandboxes that the pod's markers name.
	Inspect(ctx context.Context, uid string, sandbox Sandbox) (Report, error)

	// Attach makes one part [Current] on every eligible interface. It replaces
	// an outdated program without a gap, and removes what that part left in those
	// of the pod's sandboxes that are gone. One that still exists keeps what it
	// has, and is listed in [Report.Others]. When some interfaces fail, the others
	// still take effect. The error matches [ErrNoSandbox] if the sandbox is gone.
	Attach(ctx context.Context, uid string, sandbox Sandbox, part Part) error

	// Detach removes one part from the given sandbox, which may be zero or
	// gone, and from every sandbox that the pod's markers name. Removing what is
	// already gone succeeds.
	Detach(ctx context.Context, uid string, sandbox Sandbox, part Part) error

	// List returns the UIDs of all pods that have a marker, sorted. It fails
	// sooner than return part of them.
	List(ctx context.Context) ([]string, error)
}

// Pod is what is known about where a pod runs.
type Pod struct {
	// UID identifies the pod, as the kubelet knows it.
	UID string
	// IPs are the pod's addresses. Its sandbox holds at least one of them, unless a
	// stack in user space has taken all of its addresses.
	IPs []netip.Addr
	// NetnsPath is a file that refers to the pod's network namespace, if known.
	NetnsPath string
	// Added tells that the runtime has just named a sandbox by NetnsPath. Another
	// one of the pod may hold the same IPs, so only the one at that path will do. A
	// Backend that cannot see the path's folder takes one that is not marked yet.
	Added bool
	// Queued is how long the call has waited for its turn. A search that began
	// within that time is as good as a new one, so a burst of pods needs only one.
	Queued time.Duration
}

// Sandbox is a pod's network namespace. It holds no descriptor, so it keeps
// nothing alive.
type Sandbox struct {
	// Cookie is the namespace's identity (SO_NETNS_COOKIE): never zero, and not
	// reused before a reboot.
	Cookie uint64
	// Path is where the namespace was found. By the next call it may lead to
	// another namespace, or nowhere.
	Path string
}

// Part is one of the three parts of a pod's dataplane.
type Part uint8

// The parts, in the order of set-up. Teardown goes the other way.
const (
	Control Part = iota
	XDP
	TC
)

// String returns "control", "xdp" or "tc".
func (p Part) String() string {
	if p > TC {
		return "invalid"
	}
	return [...]string{"control", "xdp", "tc"}[p]
}

// AttachOp returns the operation that sets the part up.
func (p Part) AttachOp() Op { return [...]Op{OpControlSet, OpXDPAttach, OpTCAttach}[p] }

// DetachOp returns the operation that removes the part.
func (p Part) DetachOp() Op { return [...]Op{OpControlClear, OpXDPDetach, OpTCDetach}[p] }

// Op names a call in statuses, metrics, faults and scenarios.
type Op string

// The calls of a [Backend]. Package fsm adds those that write the annotation.
const (
	OpResolve      Op = "netns"
	OpInspect      Op = "inspect"
	OpControlSet   Op = "control.set"
	OpControlClear Op = "control.clear"
	OpXDPAttach    Op = "xdp.attach"
	OpXDPDetach    Op = "xdp.detach"
	OpTCAttach     Op = "tc.attach"
	OpTCDetach     Op = "tc.detach"
	OpList         Op = "list"
)

var (
	// ErrNoSandbox means that the pod's network namespace does not exist.
	ErrNoSandbox = errors.New("the pod's network namespace was not found")
	// ErrConflict means that the namespace belongs to another pod.
	ErrConflict = errors.New("the network namespace belongs to another pod")
	// ErrNoInterface means that the sandbox has nothing to attach to.
	ErrNoInterface = errors.New("the pod has no eligible interface")
	// ErrOccupied means that someone else's program holds a hook that has room
	// for one.
	ErrOccupied = errors.New("another program holds the hook")
	// ErrBypassed means that a program is attached, and that packets get past it. The
	// error's text has the cause and a remedy.
	ErrBypassed = errors.New("packets bypass the program")
	// ErrMapFull means that the control map has no room for the pod.
	ErrMapFull = errors.New("the control map is full")
)
