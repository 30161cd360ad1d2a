package fsm

import (
	"context"
	"fmt"
	"net/netip"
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
	// Leaving, AllIPs and Trusted are the [backend.Target]'s Leaving, IPs and Trusted.
	Leaving bool
	AllIPs  []netip.Addr
	Trusted []string

	queued  time.Duration
	session backend.Session // of the attempt, if an earlier call has opened one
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

	session backend.Session
}

// Do makes the call. A panic in the backend or the annotator becomes its error.
func (c Call) Do(ctx context.Context, b backend.Backend, a Annotator) (r Result) {
	c.do(ctx, backend.FromBackend(b), a, &r)
	r.session = nil // it holds nothing
	return r
}

// DoOn is Do on a Dataplane. The Result carries the attempt's session back to the [Core], so
// hand in that very Result, and close the [Output.Sessions].
func (c Call) DoOn(ctx context.Context, d backend.Dataplane, a Annotator) (r Result) {
	c.do(ctx, d, a, &r)
	return r
}

func (c *Call) do(ctx context.Context, d backend.Dataplane, a Annotator, r *Result) {
	r.ID, r.session = c.ID, c.session
	defer func() {
		if value := recover(); value != nil {
			*r = Result{ID: c.ID, Err: callerr.NewPanic(fmt.Sprint(value)), session: r.session}
		}
	}()
	switch c.Op {
	case backend.OpList:
		r.UIDs, r.Err = d.List(ctx)
	case OpAnnotate:
		r.Version, r.Err = a.Annotate(ctx, c.Pod)
	case OpUnannotate:
		r.Version, r.Err = a.Unannotate(ctx, c.Pod)
	default:
		if r.session == nil {
			r.session = d.Open(c.target())
		}
		c.doInSession(ctx, r)
	}
}

func (c *Call) target() backend.Target {
	pod := &c.Pod
	return backend.Target{
		UID: pod.UID, Namespace: pod.Namespace, Name: pod.Name, IPs: c.AllIPs, Details: pod.Details,
		Plan: pod.Plan, Leaving: c.Leaving, Trusted: c.Trusted,
	}
}

func (c *Call) doInSession(ctx context.Context, r *Result) {
	switch pod := &c.Pod; {
	case c.Op == backend.OpResolve:
		r.Sandbox, r.Err = r.session.Resolve(ctx, backend.Pod{UID: pod.UID, IPs: pod.IPs, NetnsPath: pod.NetnsPath, Added: c.Added, Queued: c.queued})
	case c.Op == backend.OpInspect:
		r.Report, r.Err = r.session.Inspect(ctx, c.Sandbox)
	case c.Op.Attaches() != "":
		r.Err = r.session.Attach(ctx, c.Sandbox, c.Op.Attaches())
	case c.Op.Detaches() != "":
		r.Err = r.session.Detach(ctx, c.Sandbox, c.Op.Detaches())
	default:
		r.Err = fmt.Errorf("unknown operation %q", c.Op)
	}
}
