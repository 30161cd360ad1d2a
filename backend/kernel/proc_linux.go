package kernel

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend"
)

type procResolver struct {
	root string
	scan *sharedScan[procIndex]
}

type procIndex struct {
	// paths has the namespace files of each pod's processes.
	paths map[string][]string
	// pods has the processes that are in a pod. None ever leaves its pod, so a
	// rescan does not read their cgroups again.
	pods map[dirEntry][]string
}

func newProcResolver(root string) Resolver {
	r := &procResolver{root: filepath.Clean(root)}
	r.scan = newSharedScan(r.search)
	return r
}

func (r *procResolver) Candidates(ctx context.Context, pod backend.Pod, fresh bool) ([]string, error) {
	index, err := r.scan.get(ctx, fresh, pod.Queued)
	return index.paths[pod.UID], err
}

func (r *procResolver) search(previous procIndex) (procIndex, error) {
	root, err := unix.Open(r.root, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return procIndex{}, fmt.Errorf("scan %q: %w", r.root, err)
	}
	defer closeFD(root)
	entries, err := readEntries(root)
	if err != nil {
		return procIndex{}, fmt.Errorf("scan %q: %w", r.root, err)
	}
	// By PID, so that the same processes always give the same answer.
	slices.SortFunc(entries, func(a, b dirEntry) int {
		return cmp.Or(cmp.Compare(len(a.name), len(b.name)), cmp.Compare(a.name, b.name))
	})
	index := procIndex{paths: map[string][]string{}, pods: map[dirEntry][]string{}}
	nested := map[string][]string{}
	buf := make([]byte, 0, 4096)
	var incomplete error
	for _, process := range entries {
		if process.name[0] < '0' || process.name[0] > '9' {
			continue
		}
		// A reused PID has another inode, and so is not known.
		uids, known := previous.pods[process]
		if !known {
			if buf, err = readFileAt(root, process.name+"/cgroup", buf[:0]); err != nil {
				if !isGone(err) && incomplete == nil {
					incomplete = fmt.Errorf("scan %q: read a process's cgroups: %w", r.root, err)
				}
				continue
			}
			uids = podsInCgroups(buf)
		}
		if len(uids) == 0 {
			continue
		}
		index.pods[process] = uids
		path := r.root + "/" + process.name + "/ns/net"
		index.paths[uids[0]] = append(index.paths[uids[0]], path)
		for _, uid := range uids[1:] {
			nested[uid] = append(nested[uid], path)
		}
	}
	// A pod may name the cgroups below its own as it likes, so those come last.
	for uid, paths := range nested {
		index.paths[uid] = append(index.paths[uid], paths...)
	}
	return index, incomplete
}

// homeOfAnother reports whether, by the last scan, ns is where another pod than
// uid lives: one that has a process in it, and none elsewhere but on the host.
func (r *procResolver) homeOfAnother(uid string, ns, host *netns) bool {
	var here, onHost, st unix.Stat_t
	if unix.Fstat(ns.fd, &here) != nil || unix.Fstat(host.fd, &onHost) != nil {
		return false
	}
	found := false
	for pod, paths := range r.scan.last.Load().found.paths {
		inside, elsewhere := false, false
		for _, path := range paths {
			if unix.Stat(path, &st) == nil && st.Ino != onHost.Ino {
				inside, elsewhere = inside || st.Ino == here.Ino, elsewhere || st.Ino != here.Ino
			}
		}
		if inside && pod == uid {
			return false
		}
		found = found || inside && !elsewhere
	}
	return found
}

type dirEntry struct {
	name  string
	inode uint64
}

// readEntries lists an open folder. Unlike os.ReadDir it gives inode numbers
// without a stat for each entry.
func readEntries(dir int) ([]dirEntry, error) {
	const lengthAt, nameAt = 16, 19 // in struct linux_dirent64
	buf := buffers.Get().(*buffer)
	defer buffers.Put(buf)
	var entries []dirEntry
	for {
		n, err := unix.Getdents(dir, buf[:])
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil || n == 0 {
			return entries, err
		}
		for rest := buf[:n]; len(rest) > 0; {
			length := binary.NativeEndian.Uint16(rest[lengthAt:])
			name, _, _ := bytes.Cut(rest[nameAt:length], []byte{0})
			if string(name) != "." && string(name) != ".." {
				entries = append(entries, dirEntry{string(name), binary.NativeEndian.Uint64(rest)})
			}
			rest = rest[length:]
		}
	}
}

// readFileAt appends a file's content to buf.
func readFileAt(dir int, name string, buf []byte) ([]byte, error) {
	fd, err := unix.Openat(dir, name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return buf, err
	}
	defer closeFD(fd)
	for {
		buf = slices.Grow(buf, 1024)
		n, err := unix.Read(fd, buf[len(buf):cap(buf)])
		if err != nil || n == 0 {
			return buf, err
		}
		buf = buf[:len(buf)+n]
	}
}

// isGone reports whether err is from a file or process that no longer exists.
func isGone(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ESRCH) || errors.Is(err, unix.ENOTDIR)
}

func closeFD(fd int) { _ = unix.Close(fd) }
