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
	byIP     map[netip.Addr][]string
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
	for _, ip := range pod.IPs {
		paths = append(paths, index.byIP[plainIP(ip)]...)
	}
	return paths, err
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
	index := dirIndex{byIP: map[netip.Addr][]string{}, byCookie: map[uint64][]string{}}
	var incomplete error
	for _, dir := range r.dirs {
		entries, err := os.ReadDir(dir)
		if isGone(err) {
			continue
		}
		for _, entry := range entries {
			if failed := index.add(filepath.Join(dir, entry.Name()), home); err == nil {
				err = failed
			}
		}
		if err != nil && incomplete == nil {
			incomplete = fmt.Errorf("scan %q: %w", dir, err)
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
		index.byIP[ip] = append(index.byIP[ip], path)
	}
	return err
}

// plainIP returns ip as the kernel reports it.
func plainIP(ip netip.Addr) netip.Addr { return ip.Unmap().WithZone("") }
