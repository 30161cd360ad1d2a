package fsm

import (
	"context"
	"fmt"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm/internal/callerr"
)

// Call is a piece of I/O that a [Core] wants done.
type Call struct {
	// ID ties the call to its [Result].
	ID uint64
	// Op is what to do.
	Op backend.Op
	// Pod is the pod to do it for. It is zero for a list.
	Pod Pod
	// Sandbox is where to do it.
	Sandbox backend.Sandbox
	// Added is [backend.Pod.Added], for a lookup.
	Added bool

	queued time.Duration
}

// Result is the answer to a [Call]. Of the values, only the one that the call's
// Op returns is read.
type Result struct {
	// ID is the call's.
	ID uint64
	// Err is the call's error.
	Err error
	// Aborted tells that the call was cut short because the daemon is stopping.
	// That is no failure: the attempt starts over if the Core goes on.
	Aborted bool

	Sandbox backend.Sandbox
	Report  backend.Report
	UIDs    []string
	Version uint64
}

// Do makes the call. A panic in the backend or the annotator becomes its error.
func (c Call) Do(ctx context.Context, b backend.Backend, a Annotator) (r Result) {
	r.ID = c.ID
	defer func() {
		if value := recover(); value != nil {
			r = Result{ID: c.ID, Err: callerr.NewPanic(fmt.Sprint(value))}
		}
	}()
	switch uid := c.Pod.UID; c.Op {
	case backend.OpResolve:
		r.Sandbox, r.Err = b.Resolve(ctx, backend.Pod{UID: uid, IPs: c.Pod.IPs, NetnsPath: c.Pod.NetnsPath, Added: c.Added, Queued: c.queued})
	case backend.OpInspect:
		r.Report, r.Err = b.Inspect(ctx, uid, c.Sandbox)
	case backend.OpControlSet, backend.OpXDPAttach, backend.OpTCAttach:
		r.Err = b.Attach(ctx, uid, c.Sandbox, partOf(c.Op))
	case backend.OpControlClear, backend.OpXDPDetach, backend.OpTCDetach:
		r.Err = b.Detach(ctx, uid, c.Sandbox, partOf(c.Op))
	case backend.OpList:
		r.UIDs, r.Err = b.List(ctx)
	case OpAnnotate:
		r.Version, r.Err = a.Annotate(ctx, c.Pod)
	case OpUnannotate:
		r.Version, r.Err = a.Unannotate(ctx, c.Pod)
	default:
		r.Err = fmt.Errorf("unknown operation %q", c.Op)
	}
	return r
}

// partOf returns the part that an attach or a detach is about.
func partOf(op backend.Op) backend.Part {
	switch op {
	case backend.OpXDPAttach, backend.OpXDPDetach:
		return backend.XDP
	case backend.OpTCAttach, backend.OpTCDetach:
		return backend.TC
	}
	return backend.Control
}
