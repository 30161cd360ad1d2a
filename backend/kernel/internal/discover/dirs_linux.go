package discover

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/fsread"
	"github.com/podenroll/podenroll/backend/kernel/internal/netns"
	"github.com/podenroll/podenroll/backend/kernel/internal/rtnl"
)

// Dirs is the source that searches the folders in which container runtimes mount
// namespaces. It is a [Diagnoser].
type Dirs struct {
	dirs []string
	scan *sharedScan[dirIndex]
}

type dirIndex struct {
	// files has all that the folders held.
	files    []string
	byIP     map[netip.Addr][]backend.Sandbox
	byCookie map[uint64][]string
}

// NewDirs returns the source for the given folders, which need not exist.
func NewDirs(dirs []string) *Dirs {
	d := &Dirs{dirs: slices.Clone(dirs)}
	d.scan = newSharedScan(d.search)
	return d
}

// Proof implements [Source].
func (*Dirs) Proof() Proof { return ByIP }

// Scans returns how often d has searched.
func (d *Dirs) Scans() uint64 { return d.scan.begun.Load() }

// Candidates implements [Resolver].
func (d *Dirs) Candidates(ctx context.Context, pod backend.Pod, fresh bool) ([]string, error) {
	index, err := d.scan.get(ctx, fresh, pod.Queued)
	if cookie := wantedCookie(ctx); cookie != 0 {
		return answer(ctx, d, withProof(ByCookie, index.byCookie[cookie])), err
	}
	candidates := index.holding(pod.IPs)
	if !fresh && len(candidates) > 0 {
		// A namespace that has come since the scan may hold the IP too.
		files, err := d.list()
		if err != nil || !slices.Equal(files, index.files) {
			return answer(ctx, d, nil), err
		}
	}
	return answer(ctx, d, candidates), err
}

// holding returns the namespaces that hold one of the IPs.
func (index dirIndex) holding(ips []netip.Addr) []Candidate {
	var holders []backend.Sandbox
	for _, ip := range ips {
		holders = append(holders, index.byIP[rtnl.PlainIP(ip)]...)
	}
	var candidates []Candidate
	for _, holder := range holders {
		candidates = append(candidates, Candidate{Path: holder.Path, Proof: ByIP, SameIP: holders})
	}
	return candidates
}

// list returns the files in the folders. An error may come with some.
func (d *Dirs) list() (files []string, incomplete error) {
	for _, dir := range d.dirs {
		entries, err := os.ReadDir(dir)
		for _, entry := range entries {
			files = append(files, filepath.Join(dir, entry.Name()))
		}
		if err != nil && !fsread.IsGone(err) && incomplete == nil {
			incomplete = fmt.Errorf("scan %q: %w", dir, err)
		}
	}
	return files, incomplete
}

// search enters every namespace. An error may come with what could be read.
func (d *Dirs) search(dirIndex) (dirIndex, error) {
	home, err := netns.OpenCurrent()
	if err != nil {
		return dirIndex{}, err
	}
	defer home.Close()
	files, incomplete := d.list()
	index := dirIndex{files: files, byIP: map[netip.Addr][]backend.Sandbox{}, byCookie: map[uint64][]string{}}
	for _, file := range files {
		if err := index.add(file, home); err != nil && incomplete == nil {
			incomplete = fmt.Errorf("scan %q: %w", filepath.Dir(file), err)
		}
	}
	return index, incomplete
}

func (index dirIndex) add(path string, home *netns.Netns) error {
	ns, err := netns.Open(path, home)
	if err != nil {
		return unlessNoSandbox(err)
	}
	defer ns.Close()
	index.byCookie[ns.Cookie] = append(index.byCookie[ns.Cookie], path)
	ips, err := ns.Route.Addresses()
	for _, ip := range ips {
		index.byIP[ip] = append(index.byIP[ip], ns.Sandbox())
	}
	return err
}
