package kernel

import (
	"context"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/discover"
)

// Resolver proposes files that may refer to a pod's network namespace. A wrong
// proposal does no harm: the Backend accepts a namespace only if it is not the
// host's, has a way out to the host, holds one of the pod's IPs, and is not marked for
// another pod. One that holds no address at all, as under gVisor, needs the word of the
// runtime's ADD, of a marker or of the pod's cgroup.
//
// A Resolver may wrap those of this package, for instance to log. The checks that
// go with them still apply, if it hands ctx on and returns their paths unchanged.
type Resolver interface {
	// Candidates returns paths, the likeliest first. Unless fresh is set, it may
	// answer from what it saw earlier, or with nothing; the Backend asks again
	// with fresh before it concludes that there is no sandbox. An error means
	// that the search was incomplete, and may come with paths.
	//
	// When the Backend looks for a sandbox that it has marked, only pod.UID is
	// set. Calls are concurrent.
	Candidates(ctx context.Context, pod backend.Pod, fresh bool) ([]string, error)
}

// FromPath returns the Resolver that proposes the pod's NetnsPath.
func FromPath() Resolver { return discover.Path{} }

const defaultProcRoot = "/proc"

// FromProc returns a Resolver that proposes the namespaces of the processes in
// the pod's cgroup. Root is where the host's proc file system is mounted; empty
// means /proc. One scan serves all pods, and concurrent misses share a rescan.
func FromProc(root string) Resolver {
	if root == "" {
		root = defaultProcRoot
	}
	return newProcResolver(root)
}

// FromNetnsDirs returns a Resolver that searches the folders in which container
// runtimes mount namespaces, and so finds a sandbox that holds no process. No
// folders means /var/run/netns and /var/run/docker/netns. A folder need not
// exist.
func FromNetnsDirs(dirs ...string) Resolver {
	if len(dirs) == 0 {
		dirs = []string{"/var/run/netns", "/var/run/docker/netns"}
	}
	return newDirResolver(dirs)
}
