package kernel

import (
	"context"
	"errors"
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
func (b *Backend) Resolve(ctx context.Context, pod backend.Pod) (sandbox backend.Sandbox, err error) {
	err = b.call(ctx, pod.UID, nil, func(p *podSession) (err error) {
		sandbox, err = p.Resolve(ctx, pod)
		return err
	})
	return sandbox, err
}

// Resolve implements [backend.Session].
func (p *podSession) Resolve(ctx context.Context, pod backend.Pod) (sandbox backend.Sandbox, err error) {
	if err := p.b.store.Refresh(); err != nil {
		return backend.Sandbox{}, err
	}
	err = retryInterrupted(ctx, func() (err error) {
		sandbox, err = p.resolve(ctx, pod)
		return err
	})
	return sandbox, err
}

// resolve keeps the namespace, if it still has it open at the end.
func (p *podSession) resolve(ctx context.Context, pod backend.Pod) (backend.Sandbox, error) {
	b := p.b
	if len(pod.IPs) == 0 {
		return backend.Sandbox{}, fmt.Errorf("%w: the pod has no IP to recognise it by", backend.ErrNoSandbox)
	}
	givenPath, usesPath := b.resolvers.GivenPath(ctx, pod)
	if !usesPath {
		pod.Added = false // an ADD binds the pod to its path, and the daemon ignores that
	}
	choice := sandboxChoice{b: b, pod: pod}
	search := discover.Search{
		Home: b.home,
		Accept: func(ns *netns.Netns, candidate discover.Candidate) (bool, error) {
			return choice.try(ctx, ns, candidate)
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
	// A marked sandbox outranks all others, also once its path has gone with a process.
	for _, marker := range slices.Backward(markers) {
		if !search.Found() && !pod.Added && !slices.Contains(choice.seenMarkers, marker) {
			search.Try(discover.Candidate{Path: b.findAgain(ctx, marker), Proof: discover.ByMemory})
		}
	}
	ns, err := search.Finish(ctx, b.resolvers, discover.Query{Pod: pod})
	if err != nil {
		return choice.fallBack(err)
	}
	p.keep(ns)
	if !b.cfg.Observe && b.store.MarkerOf(ns.Cookie) == nil {
		p.listed = choice.interfaces
	}
	choice.remember(ns.Sandbox())
	return ns.Sandbox(), nil
}

// findAgain searches for a marked sandbox by its cookie, and returns its new path or "".
// An error is left for the search by IP to meet.
func (b *Backend) findAgain(ctx context.Context, marker *pins.Marker) string {
	if marker.Lost() || b.numbers.Ended(marker.Memo.Number) {
		return ""
	}
	ns, err := b.searchByCookie(marker).Finish(ctx, b.resolvers, queryByCookie(marker))
	if errors.Is(err, backend.ErrNoSandbox) {
		marker.NoteLost()
	}
	if err != nil {
		return ""
	}
	defer ns.Close()
	marker.NoteFoundAt(ns.Path)
	return ns.Path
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
