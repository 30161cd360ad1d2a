package discover

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"unique"

	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/fsread"
)

// Proc is the source that proposes the namespaces of the processes in a pod's
// cgroup. It is a [ProcessView] and a [Diagnoser].
type Proc struct {
	root string
	scan *sharedScan[procIndex]
}

type procIndex struct {
	// paths has the namespace files of each pod's processes, by UID.
	paths map[string][]string
	// members has each process that is in a pod. None ever leaves its pod, so a rescan
	// does not read their cgroups again. A reused PID has another inode.
	members map[fsread.Entry]membership
}

// NewProc returns the source for the proc file system at root.
func NewProc(root string) *Proc {
	p := &Proc{root: filepath.Clean(root)}
	p.scan = newSharedScan(p.search)
	return p
}

// Proof implements [Source].
func (*Proc) Proof() Proof { return ByProcess }

// Scans returns how often p has searched.
func (p *Proc) Scans() uint64 { return p.scan.begun.Load() }

// Candidates implements [Resolver].
func (p *Proc) Candidates(ctx context.Context, pod backend.Pod, fresh bool) ([]string, error) {
	index, err := p.scan.get(ctx, fresh, pod.Queued)
	return answer(ctx, p, withProof(ByProcess, index.paths[pod.UID])), err
}

// Root implements [ProcessView].
func (p *Proc) Root() string { return p.root }

// Rescan implements [ProcessView].
func (p *Proc) Rescan(ctx context.Context) error {
	_, err := p.scan.get(ctx, true, 0)
	return err
}

// HomeOfAnother implements [ProcessView]. A pod lives in a namespace if one of its containers
// has a process there, and none elsewhere but on the host. So a pod can live in two, as while an
// old sandbox lingers, and does not live where a container only visits. Any process of uid's own
// there makes the answer no.
func (p *Proc) HomeOfAnother(uid string, inode, hostInode uint64) bool {
	index := p.scan.remembered()
	if own, _ := whereabouts(index.paths[uid], inode, hostInode); own {
		return false
	}
	containers := map[unique.Handle[string]][]string{}
	for process, belongs := range index.members {
		containers[belongs.container] = append(containers[belongs.container], p.namespaceFile(process))
	}
	for _, paths := range containers {
		if inside, elsewhere := whereabouts(paths, inode, hostInode); inside && !elsewhere {
			return true
		}
	}
	return false
}

// Residents implements [ProcessView]. A process that is in the pod's cgroup is its own,
// also if that lies within another pod's.
func (p *Proc) Residents(uid string, inode uint64) (own, foreign bool) {
	for process, belongs := range p.scan.remembered().members {
		if found, exists := inodeOf(p.namespaceFile(process)); !exists || found != inode {
			continue
		}
		if slices.Contains(belongs.uids, uid) {
			own = true
		} else {
			foreign = true
		}
	}
	return own, foreign
}

// NamespacesOf implements [ProcessView].
func (p *Proc) NamespacesOf(uid string) []string {
	var files []string
	seen := map[uint64]bool{}
	for _, path := range p.scan.remembered().paths[uid] {
		if inode, exists := inodeOf(path); exists && !seen[inode] {
			seen[inode] = true
			files = append(files, path)
		}
	}
	return files
}

func (p *Proc) namespaceFile(process fsread.Entry) string {
	return p.root + "/" + process.Name + "/ns/net"
}

func inodeOf(path string) (inode uint64, exists bool) {
	var stat unix.Stat_t
	err := unix.Stat(path, &stat)
	return stat.Ino, err == nil
}

// whereabouts tells whether any of the namespace files leads to the given inode,
// and whether any leads to a third one that is not the host's.
func whereabouts(paths []string, inode, hostInode uint64) (inside, elsewhere bool) {
	for _, path := range paths {
		found, exists := inodeOf(path)
		if !exists || found == hostInode {
			continue
		}
		if found == inode {
			inside = true
		} else {
			elsewhere = true
		}
	}
	return inside, elsewhere
}

// search reads all processes. An error may come with what could be read.
func (p *Proc) search(previous procIndex) (procIndex, error) {
	root, err := fsread.OpenDir(p.root)
	if err != nil {
		return procIndex{}, fmt.Errorf("scan %q: %w", p.root, err)
	}
	defer unix.Close(root)
	processes, err := listProcesses(root)
	if err != nil {
		return procIndex{}, fmt.Errorf("scan %q: %w", p.root, err)
	}

	members := make(map[fsread.Entry]membership, len(previous.members))
	var unread []fsread.Entry
	for _, process := range processes {
		if belongs, known := previous.members[process]; known {
			members[process] = belongs
		} else {
			unread = append(unread, process)
		}
	}
	found, err := readMemberships(root, unread)
	for i, belongs := range found {
		if len(belongs.uids) > 0 {
			members[unread[i]] = belongs
		}
	}
	if err != nil {
		err = fmt.Errorf("scan %q: read a process's cgroups: %w", p.root, err)
	}
	return procIndex{members: members, paths: p.pathsByPod(processes, members)}, err
}

// listProcesses sorts by PID, so that the same processes always give the same answer.
func listProcesses(root int) ([]fsread.Entry, error) {
	entries, err := fsread.Entries(root)
	if err != nil {
		return nil, err
	}
	processes := slices.DeleteFunc(entries, func(e fsread.Entry) bool { return e.Name[0] < '0' || e.Name[0] > '9' })
	slices.SortFunc(processes, func(a, b fsread.Entry) int {
		return cmp.Or(cmp.Compare(len(a.Name), len(b.Name)), cmp.Compare(a.Name, b.Name))
	})
	return processes, nil
}

func (p *Proc) pathsByPod(processes []fsread.Entry, members map[fsread.Entry]membership) map[string][]string {
	paths := map[string][]string{}
	nested := map[string][]string{}
	for _, process := range processes {
		uids := members[process].uids
		if len(uids) == 0 {
			continue
		}
		path := p.namespaceFile(process)
		outermost := uids[0]
		paths[outermost] = append(paths[outermost], path)
		for _, uid := range uids[1:] {
			nested[uid] = append(nested[uid], path)
		}
	}
	// A pod may name the cgroups below its own as it likes, so those come last.
	for uid, more := range nested {
		paths[uid] = append(paths[uid], more...)
	}
	return paths
}
