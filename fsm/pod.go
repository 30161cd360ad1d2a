package fsm

import (
	"context"
	"errors"
	"fmt"
	"net/netip"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm/internal/callerr"
)

// Pod is what the daemon knows about a pod.
type Pod struct {
	// UID identifies the pod, as the kubelet knows it. It is required. For a
	// static pod it is the value of the kubernetes.io/config.mirror annotation.
	UID string
	// MirrorUID is the UID of a static pod's API object, which can be recreated
	// while the pod runs on. It is empty for every other pod.
	MirrorUID string
	// Namespace and Name address the API object. A pod that takes over another's
	// name counts as that one's deletion.
	Namespace, Name string

	// IPs identify the pod's sandbox, and NetnsPath, if known, saves the search
	// for it. A pod that has had no IP has no sandbox yet, and waits. An update
	// that leaves either empty keeps the earlier one; an update that changes
	// either announces a new sandbox.
	IPs       []netip.Addr
	NetnsPath string

	// Intent tells whether the pod should be enrolled.
	Intent Intent
	// Plan names the plan that a [backend.Dataplane] gives the pod. Empty means its default. It
	// is read by Enroll, and by an update that wants the pod. On a change, the new plan's parts
	// are set up and verified before the others go.
	Plan string
	// Details is handed on to steps, which see a change of it at the next check. Nil keeps the
	// earlier one. Nobody may change it once the machine has it.
	Details *backend.Details
	// Finished tells that the pod's phase is Succeeded or Failed. It is then
	// unwanted whatever its Intent, and its IPs, which may be another pod's by now,
	// are forgotten. It may still run, so it keeps its programs until its sandbox
	// goes.
	Finished bool
	// Terminating tells that the pod's deletion has begun. It stays enforced, and
	// the loss of its sandbox is no cause for a warning.
	Terminating bool
	// RuntimeOnly tells that only the runtime knows of the pod, as of a static pod
	// without a mirror. It is enforced like any other, and then stays [Attached]:
	// nothing is written for it until an update names it. Only Enroll reads this.
	RuntimeOnly bool

	// Annotated tells whether the API object carries the annotation.
	Annotated bool
	// Version is the API object's resourceVersion. It keeps a late event from
	// being taken for tampering. Zero means unknown: Annotated is then always
	// believed, so a late event can cost a needless write, and a change that lands
	// during a write can go unnoticed until the next event.
	Version uint64
}

// String returns "namespace/name", or the UID of a pod without a name.
func (p Pod) String() string {
	if p.Name == "" {
		return p.UID
	}
	return p.Namespace + "/" + p.Name
}

func (p *Pod) validate() error {
	if p.UID == "" {
		return fmt.Errorf("fsm: Pod.UID is empty (pod %q)", p.String())
	}
	if p.Intent > Unwanted {
		return fmt.Errorf("fsm: Pod.Intent is %v (pod %q)", p.Intent, p.String())
	}
	for i, ip := range p.IPs {
		if !ip.IsValid() {
			return fmt.Errorf("fsm: Pod.IPs[%d] is not an address (pod %q)", i, p.String())
		}
	}
	return nil
}

// Intent tells whether a pod should be enrolled.
type Intent uint8

const (
	// Unknown leaves the pod exactly as it is: no call is made for it. Use it
	// while the facts that decide, such as its namespace's labels, are missing.
	Unknown Intent = iota
	// Wanted pods are enforced, then annotated.
	Wanted
	// Unwanted pods lose every part, then the annotation.
	Unwanted
)

var intentNames = [...]string{"unknown", "wanted", "unwanted"}

// String returns "unknown", "wanted" or "unwanted".
func (i Intent) String() string { return nameOf(intentNames[:], i) }

// MarshalText returns the intent's name.
func (i Intent) MarshalText() ([]byte, error) { return []byte(i.String()), nil }

// UnmarshalText reads an intent's name.
func (i *Intent) UnmarshalText(text []byte) error {
	return parseName(intentNames[:], "intent", text, i)
}

// Annotator writes the mark that tells the cluster that a pod is managed.
//
// Both calls are idempotent, must touch only the object with the pod's UID (its
// MirrorUID, if set), and should return soon after their context ends. They
// return the object's version after the write, or zero if that is unknown. If
// the object no longer exists, the error matches [ErrPodGone]. After any other
// error the machine assumes that the write may have been applied.
type Annotator interface {
	// Annotate sets the mark.
	Annotate(ctx context.Context, pod Pod) (version uint64, err error)
	// Unannotate removes the mark.
	Unannotate(ctx context.Context, pod Pod) (version uint64, err error)
}

// The calls of an [Annotator].
const (
	OpAnnotate   backend.Op = "annotate"
	OpUnannotate backend.Op = "unannotate"
)

var (
	// ErrPodGone is an [Annotator]'s answer for a pod that was deleted or
	// replaced. The machine takes it as the pod's deletion, not as a failure.
	ErrPodGone = callerr.ErrPodGone
	// ErrNotWanted means that a pod was opted out, deleted or uninstalled before
	// [Machine.Enroll] saw it enforced.
	ErrNotWanted = errors.New("the pod is no longer wanted")
	// ErrStopped means that [Machine.Run] has returned.
	ErrStopped = errors.New("the machine has stopped")
)
