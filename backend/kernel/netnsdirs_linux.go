package kernel

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend"
)

type dirResolver struct {
	dirs []string
	scan *sharedScan[dirIndex]
}

type dirIndex struct {
	// files has all that the folders held.
	files    []string
	byIP     map[netip.Addr][]backend.Sandbox
	byCookie map[uint64][]string
}

func newDirResolver(dirs []string) Resolver {
	r := &dirResolver{dirs: slices.Clone(dirs)}
	r.scan = newSharedScan(r.search)
	return r
}

func (r *dirResolver) Candidates(ctx context.Context, pod backend.Pod, fresh bool) ([]string, error) {
	index, err := r.scan.get(ctx, fresh, pod.Queued)
	var paths []string
	for _, sandbox := range index.holding(pod.IPs) {
		paths = append(paths, sandbox.Path)
	}
	if !fresh && len(paths) > 0 {
		// A namespace that has come since the scan may hold the IP too.
		if files, err := r.list(); err != nil || !slices.Equal(files, index.files) {
			return nil, err
		}
	}
	return paths, err
}

func (index dirIndex) holding(ips []netip.Addr) []backend.Sandbox {
	var sandboxes []backend.Sandbox
	for _, ip := range ips {
		sandboxes = append(sandboxes, index.byIP[plainIP(ip)]...)
	}
	return sandboxes
}

// list returns the files in the folders. An error may come with some.
func (r *dirResolver) list() (files []string, incomplete error) {
	for _, dir := range r.dirs {
		entries, err := os.ReadDir(dir)
		for _, entry := range entries {
			files = append(files, filepath.Join(dir, entry.Name()))
		}
		if err != nil && !isGone(err) && incomplete == nil {
			incomplete = fmt.Errorf("scan %q: %w", dir, err)
		}
	}
	return files, incomplete
}

func (r *dirResolver) withCookie(ctx context.Context, cookie uint64, fresh bool) ([]string, error) {
	index, err := r.scan.get(ctx, fresh, 0)
	return index.byCookie[cookie], err
}

func (r *dirResolver) search(dirIndex) (dirIndex, error) {
	home, err := openCurrentNetns()
	if err != nil {
		return dirIndex{}, err
	}
	defer home.close()
	files, incomplete := r.list()
	index := dirIndex{files: files, byIP: map[netip.Addr][]backend.Sandbox{}, byCookie: map[uint64][]string{}}
	for _, file := range files {
		if err := index.add(file, home); err != nil && incomplete == nil {
			incomplete = fmt.Errorf("scan %q: %w", filepath.Dir(file), err)
		}
	}
	return index, incomplete
}

func (index dirIndex) add(path string, home *netns) error {
	ns, err := openNetns(path, home)
	if errors.Is(err, backend.ErrNoSandbox) {
		return nil
	} else if err != nil {
		return err
	}
	defer ns.close()
	index.byCookie[ns.cookie] = append(index.byCookie[ns.cookie], path)
	ips, err := ns.addresses(unix.AF_UNSPEC)
	for _, ip := range ips {
		index.byIP[ip] = append(index.byIP[ip], ns.sandbox())
	}
	return err
}

// plainIP returns ip as the kernel reports it.
func plainIP(ip netip.Addr) netip.Addr { return ip.Unmap().WithZone("") }
