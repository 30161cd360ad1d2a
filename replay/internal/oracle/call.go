package oracle

import (
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/replay/internal/cluster"
)

// Call is a call that the daemon has begun. Its user fills in the exported fields,
// and passes the same pointer from [Oracle.CallBegan] to [Oracle.CallReturned].
type Call struct {
	fsm.Call
	// For is the pod, or nil for a list.
	For *cluster.Pod
	// Stubborn tells that it will hang, and ignore its timeout.
	Stubborn bool

	pod    *pod
	kind   callKind
	part   string // of an attach or a detach
	number int    // among the daemon's calls, from 1
	began  time.Duration
	slot   int // in Oracle.inFlight

	timedOut  bool
	overtaken bool // its attempt was overtaken by events
	// withdrawal tells that it removes an annotation that has become false.
	withdrawal bool
	// prunes tells that it detaches a part of a wanted pod.
	prunes bool
	// sweeps tells that this is a step of one that has no marked sandbox left.
	sweeps bool
	// check tells that it is part of a periodic check or of a last look.
	check bool
	// beforeWrite tells that it may be a last look, which holds a writer.
	beforeWrite bool
}

type callKind uint8

const (
	callRead callKind = iota // a lookup, an inspection or a list
	callAttach
	callDetach
	callWrite // to the API server
)

// classify returns the kind of an op, and the part that it changes if there is one.
func classify(op backend.Op) (callKind, string) {
	switch op {
	case backend.OpResolve, backend.OpInspect, backend.OpList:
		return callRead, ""
	case fsm.OpAnnotate, fsm.OpUnannotate:
		return callWrite, ""
	}
	if part := op.Attaches(); part != "" {
		return callAttach, part
	}
	return callDetach, op.Detaches()
}

// podCalls has a pod's calls in flight.
type podCalls struct{ backend, api *Call }

func (c *podCalls) idle() bool { return c.backend == nil && c.api == nil }

func (c *podCalls) overtake() {
	if c.backend != nil {
		c.backend.overtaken = true
	}
	if c.api != nil {
		c.api.overtaken = true
	}
}

// set puts a call, or nil, in the place for that kind.
func (c *podCalls) set(kind callKind, call *Call) {
	if kind == callWrite {
		c.api = call
	} else {
		c.backend = call
	}
}

func (o *Oracle) addInFlight(c *Call) {
	c.slot = len(o.inFlight)
	o.inFlight = append(o.inFlight, c)
	if c.pod != nil {
		c.pod.calls.set(c.kind, c)
	}
}

func (o *Oracle) removeInFlight(c *Call) {
	last := o.inFlight[len(o.inFlight)-1]
	last.slot = c.slot
	o.inFlight[c.slot] = last
	o.inFlight = o.inFlight[:len(o.inFlight)-1]
	if c.pod != nil {
		c.pod.calls.set(c.kind, nil)
	}
}
