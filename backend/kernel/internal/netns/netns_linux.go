package netns

import (
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/fsread"
	"github.com/podenroll/podenroll/backend/kernel/internal/rtnl"
)

// Netns is an open network namespace, with a netlink socket inside it. Both keep
// it alive, so a pod's is closed before the attempt that opened it ends.
type Netns struct {
	// Route lists and changes what is in the namespace, from any thread.
	Route *rtnl.Conn
	// Cookie is its identity. Unlike its inode number, it is never reused.
	Cookie uint64
	// Path is the file that it was opened by. It is empty for [OpenCurrent].
	Path string

	fd int
	// home is the daemon's own namespace, to which threads return.
	home *Netns

	// These save system calls, since neither answer can change.
	file    atomic.Pointer[fileID]
	lastFar atomic.Pointer[farID]
}

type fileID struct{ device, inode uint64 }

// farID is the number that a namespace has for the one with the cookie.
type farID struct {
	cookie uint64
	id     rtnl.NetnsID
}

// OpenCurrent opens the namespace that the caller runs in. That is the home of
// all that are opened through it, and must be closed after them.
func OpenCurrent() (*Netns, error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	// Not /proc/self: the main thread may be visiting a pod.
	fd, err := unix.Open("/proc/thread-self/ns/net", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("open the daemon's network namespace: %w", err)
	}
	ns := &Netns{fd: fd}
	ns.home = ns
	if err := ns.connect(); err != nil {
		ns.Close()
		return nil, err
	}
	return ns, nil
}

// Open returns backend.ErrNoSandbox if path leads to no network namespace. Its
// errors leave the path out, since that may hold a PID.
func Open(path string, home *Netns) (*Netns, error) {
	const flags = unix.O_RDONLY | unix.O_CLOEXEC | unix.O_NONBLOCK | unix.O_NOCTTY
	fd, err := unix.Open(path, flags, 0)
	if errors.Is(err, unix.EACCES) {
		// Also what /proc says when the process exits during the lookup.
		fd, err = unix.Open(path, flags, 0)
	}
	if fsread.IsGone(err) || errors.Is(err, unix.ENXIO) {
		return nil, backend.ErrNoSandbox
	}
	if err != nil {
		return nil, fmt.Errorf("open a network namespace: %w", err)
	}
	ns := &Netns{Path: path, fd: fd, home: home}
	if err := ns.Run(ns.connect); err != nil {
		ns.Close()
		return nil, err
	}
	return ns, nil
}

// connect opens the netlink socket. The thread must be inside ns.
func (ns *Netns) connect() error {
	route, err := rtnl.Dial()
	if err != nil {
		return err
	}
	ns.Route = route
	ns.Cookie, err = route.NetnsCookie()
	return err
}

// Close lets go of the namespace.
func (ns *Netns) Close() {
	if ns.Route != nil {
		ns.Route.Close()
	}
	unix.Close(ns.fd)
}

// Sandbox describes the namespace as a pod's sandbox.
func (ns *Netns) Sandbox() backend.Sandbox { return backend.Sandbox{Cookie: ns.Cookie, Path: ns.Path} }

// Inode returns the number that a stat of any of the namespace's files gives.
func (ns *Netns) Inode() (uint64, error) {
	file, err := ns.fileID()
	return file.inode, err
}

func (ns *Netns) fileID() (fileID, error) {
	if known := ns.file.Load(); known != nil {
		return *known, nil
	}
	var stat unix.Stat_t
	if err := unix.Fstat(ns.fd, &stat); err != nil {
		return fileID{}, err
	}
	file := fileID{stat.Dev, stat.Ino}
	ns.file.Store(&file)
	return file, nil
}

// StillAtPath reports whether Path leads to the namespace, and so whether something else
// keeps it alive. No other namespace can get its inode while it is open.
func (ns *Netns) StillAtPath() bool {
	var atPath unix.Stat_t
	own, err := ns.fileID()
	return err == nil && unix.Stat(ns.Path, &atPath) == nil && own == fileID{atPath.Dev, atPath.Ino}
}

// FD returns the namespace's descriptor, which Close closes.
func (ns *Netns) FD() int { return ns.fd }

// IDOf returns the number by which ns knows another namespace.
func (ns *Netns) IDOf(other *Netns) (rtnl.NetnsID, error) {
	if last := ns.lastFar.Load(); last != nil && last.cookie == other.Cookie {
		return last.id, nil
	}
	id, err := ns.Route.NetnsID(other.fd)
	if err == nil && id != rtnl.NoNetnsID {
		ns.lastFar.Store(&farID{other.Cookie, id})
	}
	return id, err
}
