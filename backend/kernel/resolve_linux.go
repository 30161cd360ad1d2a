package kernel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/podenroll/podenroll/backend"
)

// Resolve implements [backend.Backend]. It searches only if the sandbox is no
// longer where it was last found.
func (b *Backend) Resolve(ctx context.Context, pod backend.Pod) (backend.Sandbox, error) {
	if err := b.begin(ctx, checkUID(pod.UID)); err != nil {
		return backend.Sandbox{}, err
	}
	defer b.end()
	if len(pod.IPs) == 0 {
		return backend.Sandbox{}, fmt.Errorf("%w: the pod has no IP to recognise it by", backend.ErrNoSandbox)
	}
	usesPath := pod.NetnsPath != "" && slices.Contains(b.cfg.Resolvers, FromPath())
	pod.Added = pod.Added && usesPath
	markers := b.store.markers(pod.UID)
	s := search{
		b:      b,
		ask:    func(r Resolver, fresh bool) ([]string, error) { return r.Candidates(ctx, pod, fresh) },
		accept: func(ns *netns, from Resolver) (bool, error) { return b.isSandboxOf(ctx, pod, ns, from) },
	}
	// The caller's path outranks what we remember: an old sandbox may linger.
	if usesPath {
		s.try(pod.NetnsPath, FromPath())
	}
	for _, m := range slices.Backward(markers) {
		s.try(m.path, nil)
	}
	ns, err := s.finish(ctx)
	if err != nil {
		return backend.Sandbox{}, err
	}
	defer ns.close()
	for _, m := range markers {
		if m.cookie == ns.cookie {
			m.foundAt(ns.path)
		}
	}
	return ns.sandbox(), nil
}

// isSandboxOf judges a candidate. From is nil for a remembered path.
func (b *Backend) isSandboxOf(ctx context.Context, pod backend.Pod, ns *netns, from Resolver) (bool, error) {
	if ns.cookie == b.host.cookie {
		return false, nil
	}
	owner := b.store.owner(ns.cookie)
	if from == nil && (owner == nil || owner.uid != pod.UID) {
		return false, nil // the path has been reused
	}
	if held, err := ns.holdsAny(pod.IPs); !held {
		return false, err
	}
	if owner != nil && owner.uid != pod.UID {
		if _, hasProcessInIt := from.(*procResolver); hasProcessInIt {
			owner.disputed.Store(true)
		}
		return false, conflict(owner)
	}
	if pod.Added && !sameFile(ns.path, pod.NetnsPath) && (owner != nil || folderVisible(pod.NetnsPath)) {
		return false, nil // another sandbox with the same IPs
	}
	if owner != nil {
		mistaken, err := b.mistaken(ctx, owner, ns)
		return !mistaken && err == nil, err
	}
	// A netns folder ties a namespace to the pod by nothing but an IP. The API
	// server can show one that has already gone to the next pod, and a namespace
	// that the runtime has leaked can still hold one.
	if dirs, byIPAlone := from.(*dirResolver); byIPAlone {
		if b.homeOfAnother(pod.UID, ns) {
			return false, nil
		}
		err := b.checkNoRival(pod, ns, dirs)
		return err == nil, err
	}
	return true, nil
}

// sameFile reports whether two paths name one namespace file. The daemon may see
// the runtime's folder in another place, so the file's name decides, except in
// /proc, where all have the same.
func sameFile(found, told string) bool {
	return found == told || filepath.Base(found) == filepath.Base(told) && !strings.HasSuffix(told, "/ns/net")
}

// folderVisible reports whether the daemon sees the folder that a path is in. If so,
// a sandbox that is not at that path is another one.
func folderVisible(path string) bool {
	_, err := os.Stat(filepath.Dir(path))
	return err == nil
}

func (b *Backend) homeOfAnother(uid string, ns *netns) bool {
	return slices.ContainsFunc(b.cfg.Resolvers, func(r Resolver) bool {
		proc, ok := r.(*procResolver)
		return ok && proc.homeOfAnother(uid, ns, b.host)
	})
}

var errAmbiguous = errors.New("several network namespaces hold the pod's IP, and no process shows which is the pod's")

// checkNoRival fails if the netns folders have another namespace that could be
// the pod's just as well as ns.
func (b *Backend) checkNoRival(pod backend.Pod, ns *netns, dirs *dirResolver) error {
	for _, other := range dirs.scan.last.Load().found.holding(pod.IPs) {
		owner := b.store.owner(other.Cookie)
		ruledOut := owner != nil && (owner.uid != pod.UID || pod.Added)
		if other.Cookie == ns.cookie || other.Cookie == b.host.cookie || ruledOut {
			continue
		}
		rival, err := openNetns(other.Path, b.home)
		if errors.Is(err, backend.ErrNoSandbox) {
			continue
		} else if err != nil {
			return err
		}
		held, err := rival.holdsAny(pod.IPs)
		if held && !b.homeOfAnother(pod.UID, rival) {
			err = errAmbiguous
		}
		rival.close()
		if err != nil {
			return err
		}
	}
	return nil
}

// mistaken reports whether ns, the sandbox of m, is really another pod's. A
// sandbox gets its IP before its first process, and a pod whose stale IP that is
// can take it meanwhile. Without this the other pod would wait for ever.
func (b *Backend) mistaken(ctx context.Context, m *marker, ns *netns) (bool, error) {
	if !m.disputed.Load() {
		return false, nil
	}
	for _, r := range b.cfg.Resolvers {
		if proc, ok := r.(*procResolver); ok {
			if _, err := proc.scan.get(ctx, true, 0); err != nil {
				return false, err
			}
		}
	}
	mistaken := b.homeOfAnother(m.uid, ns)
	m.disputed.Store(mistaken)
	return mistaken, nil
}

// locate opens the sandbox of m, or returns nil if it is gone. Hint is where the
// caller saw it. Only a sandbox that is marked is worth a search.
func (b *Backend) locate(ctx context.Context, m *marker, hint string, marked bool) (*netns, error) {
	s := search{
		b: b,
		ask: func(r Resolver, fresh bool) ([]string, error) {
			if dirs, ok := r.(*dirResolver); ok {
				return dirs.withCookie(ctx, m.cookie, fresh)
			}
			return r.Candidates(ctx, backend.Pod{UID: m.uid}, fresh)
		},
		accept: func(ns *netns, _ Resolver) (bool, error) {
			return ns.cookie == m.cookie && ns.cookie != b.host.cookie, nil
		},
	}
	if !marked || m.lost {
		s.ask = func(Resolver, bool) ([]string, error) { return nil, nil }
	}
	s.try(hint, nil)
	if m.path != hint {
		s.try(m.path, nil)
	}
	ns, err := s.finish(ctx)
	if errors.Is(err, backend.ErrNoSandbox) {
		m.lost = true
		return nil, nil
	}
	if err == nil && marked {
		m.foundAt(ns.path)
	}
	return ns, err
}

// search looks for the first namespace that accept takes.
type search struct {
	b      *Backend
	ask    func(r Resolver, fresh bool) ([]string, error)
	accept func(ns *netns, from Resolver) (bool, error)

	found *netns
	// err is the first reason why finding nothing would prove nothing.
	err error
}

func (s *search) try(path string, from Resolver) {
	if s.found != nil || path == "" {
		return
	}
	ns, err := openNetns(path, s.b.home)
	if err == nil {
		var ok bool
		if ok, err = s.accept(ns, from); ok {
			s.found = ns
			return
		}
		ns.close()
	}
	if !errors.Is(err, backend.ErrNoSandbox) {
		s.err = cmp.Or(s.err, err)
	}
}

// finish asks each resolver in turn, first for what it remembers.
func (s *search) finish(ctx context.Context) (*netns, error) {
	for _, r := range s.b.cfg.Resolvers {
		for _, fresh := range [...]bool{false, true} {
			if s.found != nil {
				return s.found, nil
			}
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			before := s.err
			paths, err := s.ask(r, fresh)
			for _, path := range paths {
				s.try(path, r)
			}
			s.err = cmp.Or(s.err, err)
			if !fresh {
				s.err = before
			}
		}
	}
	if s.found != nil {
		return s.found, nil
	}
	return nil, cmp.Or(s.err, backend.ErrNoSandbox)
}
