package kernel

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/discover"
	"github.com/podenroll/podenroll/backend/kernel/internal/netns"
	"github.com/podenroll/podenroll/backend/kernel/internal/pins"
)

// Resolve implements [backend.Backend]. It searches only if the sandbox is no
// longer where it was last found.
func (b *Backend) Resolve(ctx context.Context, pod backend.Pod) (backend.Sandbox, error) {
	if err := b.beginCall(ctx, pins.CheckUID(pod.UID)); err != nil {
		return backend.Sandbox{}, err
	}
	defer b.endCall()
	if len(pod.IPs) == 0 {
		return backend.Sandbox{}, fmt.Errorf("%w: the pod has no IP to recognise it by", backend.ErrNoSandbox)
	}
	givenPath, usesPath := b.resolvers.GivenPath(ctx, pod)
	if !usesPath {
		pod.Added = false // an ADD binds the pod to its path, and the daemon ignores that
	}
	search := discover.Search{
		Home: b.home,
		Accept: func(ns *netns.Netns, candidate discover.Candidate) (bool, error) {
			return b.tryCandidate(ctx, pod, ns, candidate)
		},
	}
	// The caller's path outranks what we remember: an old sandbox may linger.
	if usesPath {
		search.Try(givenPath)
	}
	markers := b.store.Markers(pod.UID)
	for _, marker := range slices.Backward(markers) {
		search.Try(discover.Candidate{Path: marker.Path(), Proof: discover.ByMemory})
	}
	ns, err := search.Finish(ctx, b.resolvers, discover.Query{Pod: pod})
	if err != nil {
		return backend.Sandbox{}, err
	}
	defer ns.Close()
	for _, marker := range markers {
		if marker.Cookie == ns.Cookie {
			marker.NoteFoundAt(ns.Path)
		}
	}
	return ns.Sandbox(), nil
}

// tryCandidate takes ns for the pod's sandbox, or turns it down. It may open or settle
// a dispute over it.
func (b *Backend) tryCandidate(ctx context.Context, pod backend.Pod, ns *netns.Netns, candidate discover.Candidate) (accepted bool, err error) {
	if ns.Cookie == b.host.Cookie {
		return false, nil
	}
	marker := b.store.MarkerOf(ns.Cookie)
	markedForPod := marker != nil && marker.UID == pod.UID
	markedForOther := marker != nil && marker.UID != pod.UID
	if candidate.Proof == discover.ByMemory && !markedForPod {
		return false, nil // the path has been reused
	}
	holdsIP, err := ns.Route.HoldsAny(pod.IPs)
	if !holdsIP {
		return false, err
	}
	if markedForOther {
		if candidate.Proof == discover.ByProcess {
			marker.Dispute()
		}
		return false, marker.Conflict()
	}
	if pod.Added && !sameNetnsFile(ns.Path, pod.NetnsPath) && (markedForPod || folderVisible(pod.NetnsPath)) {
		return false, nil // another sandbox with the same IPs
	}
	if markedForPod {
		ownedByOtherPod, err := b.settleDispute(ctx, marker, ns)
		return err == nil && !ownedByOtherPod, err
	}
	if candidate.Proof == discover.ByIP {
		return b.judgeByIPAlone(pod, ns, candidate.SameIP)
	}
	return true, nil
}

// sameNetnsFile reports whether two paths name one namespace file. The daemon may
// see the runtime's folder in another place, so the file's name decides, except in
// /proc, where all have the same.
func sameNetnsFile(found, told string) bool {
	if found == told {
		return true
	}
	return filepath.Base(found) == filepath.Base(told) && !strings.HasSuffix(told, "/ns/net")
}

// folderVisible reports whether the daemon sees the folder that a path is in. If
// so, a sandbox that is not at that path is another one.
func folderVisible(path string) bool {
	_, err := os.Stat(filepath.Dir(path))
	return err == nil
}
