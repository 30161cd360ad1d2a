package backend

import (
	"context"
	"errors"
	"maps"
	"net/netip"
)

// Dataplane is a [Backend] whose pods have plans: any number of named parts, which may
// differ from pod to pod. What Backend's comment asks holds for it too.
type Dataplane interface {
	// Open begins one attempt or check of a pod. It does no I/O.
	Open(target Target) Session
	// List returns the UIDs of all pods that have anything of ours, sorted. It fails
	// sooner than return part of them.
	List(ctx context.Context) ([]string, error)
}

// Session is one attempt or check of one pod. Its calls come one at a time, and mean what
// those of [Backend] mean.
//
// It may keep a sandbox open from call to call. That keeps a dead namespace alive, so each
// call must first make sure that something else still does.
type Session interface {
	Resolve(ctx context.Context, pod Pod) (Sandbox, error)
	// Inspect lists the parts in [Report.Named]. It fails for a plan that it does not know,
	// unless the pod is Leaving or the sandbox is gone.
	Inspect(ctx context.Context, sandbox Sandbox) (Report, error)
	Attach(ctx context.Context, sandbox Sandbox, part string) error
	// Detach also removes a part that the pod's plan does not have.
	Detach(ctx context.Context, sandbox Sandbox, part string) error
	// Close releases what the session holds, and must not block. It may run beside a call
	// of the pod's next session.
	Close()
}

// Target is the pod that a [Session] is about. Nobody may change its slices or maps.
type Target struct {
	// UID identifies the pod. Namespace and Name are empty for one that only its marker
	// tells of.
	UID, Namespace, Name string
	// IPs has all that the host has told of, for any of the pod's sandboxes.
	IPs []netip.Addr
	// Details is nil if the host has given none.
	Details *Details
	// Plan names the pod's plan. Empty means the dataplane's default.
	Plan string
	// Leaving tells that the pod is not wanted, so its plan is not worth loading.
	Leaving bool
	// Trusted names parts that were seen in place less than their [PartSpec.Every] ago.
	// Inspect may call them Current without a look.
	Trusted []string
}

// Details is what a [Step] is told of a pod's API object. The machine decides nothing by it,
// and does not record it.
type Details struct {
	ServiceAccount      string
	Labels, Annotations map[string]string
}

// Equal reports whether both say the same. Either may be nil.
func (d *Details) Equal(other *Details) bool {
	if d == other || d == nil || other == nil {
		return d == other
	}
	return d.ServiceAccount == other.ServiceAccount && maps.Equal(d.Labels, other.Labels) && maps.Equal(d.Annotations, other.Annotations)
}

// ErrUnknownPlan means that the dataplane has no plan of the name that a pod was given. The
// pod keeps what it has.
var ErrUnknownPlan = errors.New("there is no such plan")
