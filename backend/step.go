package backend

import (
	"context"
	"net/netip"

	"github.com/podenroll/podenroll/internal/checkpoint"
)

// Step is a part of your own: a map entry, a member of an ipset, rules in the pod, a
// hand-over to a proxy. It is called once for each sandbox of a pod, so keep its state by
// sandbox or by IP.
//
// Each call may be repeated, and may be the first of a new process, which remembers nothing.
// Calls for different pods run concurrently, but no two changes that share an IP do. Every
// call should return soon after its context ends. [StepKit] has a test for all of that.
type Step interface {
	// Inspect changes nothing, and answers two questions. Is all of it set? Then the Condition
	// is Current, and otherwise Missing, or Outdated if an older form still does the job. Is
	// anything of it left? Then it is Owned.
	Inspect(ctx context.Context, pod StepPod) (Finding, error)
	// Ensure sets all of it, whatever is there.
	Ensure(ctx context.Context, pod StepPod) error
	// Remove takes all of it away, whatever is there. It is also called when the sandbox is
	// gone, and until Inspect finds nothing left.
	Remove(ctx context.Context, pod StepPod) error
}

// StepLister is a [Step] whose state outlives a reboot, as a file does. The dataplane's notes
// do not, so it asks the step after each start, and before a Remove for an IP that has gone to
// another sandbox. Key such state by the pod's UID too: cookies are used again after a reboot.
type StepLister interface {
	Step
	// List returns each pod and sandbox that it holds anything for, with the UID, the
	// Sandbox's Cookie, the IPs, and whatever else Remove needs. It may run beside other calls, also
	// of List, and must then leave out no pod that those are not about. Once Ensure has
	// succeeded for an IP's next holder, that one must be listed, or the IP is taken from it.
	List(ctx context.Context) ([]StepPod, error)
}

// StepPod is what a [Step] is told. Nobody may change its slices or maps.
//
// Remove, and the Inspect that follows it, get what was noted before Ensure. That is the same
// after a restart, and has no Labels or Annotations.
type StepPod struct {
	UID, Namespace, Name string
	// Plan names the pod's plan. Empty means the default.
	Plan string
	Details
	// IPs has those of the pod's addresses that this sandbox holds. For Remove it leaves out
	// any that a newer sandbox, of any pod, has taken over; see also [StepLister].
	IPs     []netip.Addr
	Sandbox Sandbox
	// Netns is nil if the sandbox is gone. It is valid until the call returns.
	Netns Netns
}

// Netns is a sandbox's network namespace.
type Netns interface {
	// Do runs fn on a thread inside it. Sockets and commands that fn starts are inside too,
	// and goroutines are not. On a simulated kernel it only calls fn.
	Do(fn func() error) error
	// FD returns a descriptor to pass to another process, or -1 on a simulated kernel. Do
	// not close it.
	FD() int
}

// Checkpoint marks a point in a step's Ensure or Remove at which tests make it fail, or kill
// the daemon. Put one before each change, and treat its error as that change's. In a daemon it
// returns the context's error.
//
// A test kills by a panic, which unlike SIGKILL runs deferred functions.
func Checkpoint(ctx context.Context, name string) error {
	if err := checkpoint.Reach(ctx, name); err != nil {
		return err
	}
	return ctx.Err()
}
