package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend/kernel/internal/fsread"
)

// errNotFound is for a pod that the kubelet has given no cgroup yet, or has taken it from.
// It fails the part's attach, and no inspection.
var errNotFound = errors.New("the pod's cgroup was not found")

// Finder finds cgroups by name, and so needs no process in them. Its methods may be called
// concurrently.
type Finder struct {
	// Root is a folder of the cgroup2 file system.
	Root string

	mu sync.Mutex
	// parents has the cgroups that hold all of a kubelet's pods, as last seen.
	parents []string
}

// Cgroup is a pod's cgroup.
type Cgroup struct {
	Path string
	// ID is the kernel's number for it, which is not reused.
	ID uint64
}

// Find returns the cgroup of a pod.
func (f *Finder) Find(uid string) (Cgroup, error) {
	if strings.ContainsAny(uid, "/\x00") {
		return Cgroup{}, fmt.Errorf("%w: its UID cannot name one", errNotFound)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if found, err := f.findIn(f.parents, uid); !errors.Is(err, errNotFound) {
		return found, err
	}
	parents, err := findParents(f.Root, maxDepth)
	if err != nil {
		return Cgroup{}, fmt.Errorf("search CgroupRoot: %w", err)
	}
	f.parents = parents
	return f.findIn(parents, uid)
}

func (f *Finder) findIn(parents []string, uid string) (Cgroup, error) {
	var found Cgroup
	for _, parent := range parents {
		for _, path := range pathsOf(parent, uid) {
			var stat unix.Stat_t
			err := unix.Stat(path, &stat)
			switch {
			case fsread.IsGone(err) || errors.Is(err, unix.ENAMETOOLONG):
			case err != nil:
				return Cgroup{}, fmt.Errorf("look for the pod's cgroup: %w", err)
			case found.Path != "":
				return Cgroup{}, fmt.Errorf("%w: both %q and %q are named so: set CgroupRoot to the kubelet's, in cgroup v2", errNotFound, found.Path, path)
			default:
				found = Cgroup{Path: path, ID: stat.Ino}
			}
		}
	}
	if found.Path == "" {
		return Cgroup{}, fmt.Errorf("%w under %q, which must show the host's cgroups", errNotFound, f.Root)
	}
	return found, nil
}

// pathsOf returns where a kubelet puts a pod of each class of service: guaranteed, burstable
// and best effort. The systemd driver repeats the parent's name in each child's.
func pathsOf(parent, uid string) [3]string {
	unit, systemd := strings.CutSuffix(filepath.Base(parent), ".slice")
	if !systemd {
		return [...]string{parent + "/pod" + uid, parent + "/burstable/pod" + uid, parent + "/besteffort/pod" + uid}
	}
	pod := "-pod" + strings.ReplaceAll(uid, "-", "_") + ".slice"
	inClass := func(class string) string { return parent + "/" + class + ".slice/" + class + pod }
	return [...]string{parent + "/" + unit + pod, inClass(unit + "-burstable"), inClass(unit + "-besteffort")}
}

// maxDepth allows for a kubelet with a --cgroup-root, or inside a container.
const maxDepth = 4

// findParents returns the nearest cgroups that are named as a kubelet's. It never looks into
// one, since a pod can give any name to the cgroups that it makes.
func findParents(root string, depth int) (parents []string, err error) {
	for level := []string{root}; depth >= 0 && len(level) > 0; depth-- {
		for _, path := range level {
			if isParent(filepath.Base(path)) {
				parents = append(parents, path)
			}
		}
		if len(parents) > 0 {
			break
		}
		level, err = childrenOf(level)
		if err != nil {
			return nil, err
		}
	}
	return parents, nil
}

func isParent(name string) bool {
	return name == "kubepods" || name == "kubepods.slice" || strings.HasSuffix(name, "-kubepods.slice")
}

func childrenOf(paths []string) (children []string, err error) {
	for _, path := range paths {
		files, err := os.ReadDir(path)
		if err != nil && !fsread.IsGone(err) {
			return nil, err
		}
		for _, file := range files {
			if file.IsDir() {
				children = append(children, filepath.Join(path, file.Name()))
			}
		}
	}
	return children, nil
}
