package kernel

import (
	"errors"
	"fmt"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend"
)

// netns is an open network namespace, with a netlink socket inside it. Both
// keep it alive, so a pod's is closed before the call that opened it returns.
type netns struct {
	route
	fd     int
	cookie uint64
	path   string
	// home is the daemon's own namespace, to which threads return.
	home *netns
}

func openCurrentNetns() (*netns, error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	// Not /proc/self: the main thread may be visiting a pod.
	fd, err := unix.Open("/proc/thread-self/ns/net", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("open the daemon's network namespace: %w", err)
	}
	ns := &netns{fd: fd, route: route{socket: -1}}
	ns.home = ns
	if err := ns.connect(); err != nil {
		ns.close()
		return nil, err
	}
	return ns, nil
}

// openNetns returns backend.ErrNoSandbox if path leads to no network namespace.
// Its errors leave the path out, since that may hold a PID.
func openNetns(path string, home *netns) (*netns, error) {
	const flags = unix.O_RDONLY | unix.O_CLOEXEC | unix.O_NONBLOCK | unix.O_NOCTTY
	fd, err := unix.Open(path, flags, 0)
	if errors.Is(err, unix.EACCES) {
		// Also what /proc says when the process exits during the lookup.
		fd, err = unix.Open(path, flags, 0)
	}
	if isGone(err) || errors.Is(err, unix.ENXIO) {
		return nil, backend.ErrNoSandbox
	} else if err != nil {
		return nil, fmt.Errorf("open a network namespace: %w", err)
	}
	ns := &netns{fd: fd, path: path, home: home, route: route{socket: -1}}
	if err := ns.run(ns.connect); err != nil {
		ns.close()
		return nil, err
	}
	return ns, nil
}

// connect opens the netlink socket. The thread must be inside ns.
func (ns *netns) connect() (err error) {
	if ns.socket, err = unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_ROUTE); err != nil {
		return fmt.Errorf("open a netlink socket: %w", err)
	}
	if ns.cookie, err = unix.GetsockoptUint64(ns.socket, unix.SOL_SOCKET, unix.SO_NETNS_COOKIE); err != nil {
		return fmt.Errorf("read the namespace's cookie, which needs Linux 5.14: %w", err)
	}
	return nil
}

func (ns *netns) close() {
	if ns.socket >= 0 {
		closeFD(ns.socket)
	}
	closeFD(ns.fd)
}

func (ns *netns) sandbox() backend.Sandbox { return backend.Sandbox{Cookie: ns.cookie, Path: ns.path} }

// run calls fn with the thread inside the namespace. Only new sockets and BPF
// calls that take an interface index need that. It stays on the caller's
// goroutine, since waking another costs more than most of fn.
func (ns *netns) run(fn func() error) error {
	if ns == ns.home {
		return fn()
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := unix.Setns(ns.fd, unix.CLONE_NEWNET); errors.Is(err, unix.EINVAL) {
		return backend.ErrNoSandbox // such as the empty file that an unmount leaves
	} else if err != nil {
		return fmt.Errorf("enter a network namespace: %w", err)
	}
	defer func() {
		// The way back fails only for want of memory. Nothing else may run on this
		// thread before it is home, so the call waits, and times out for its caller.
		for unix.Setns(ns.home.fd, unix.CLONE_NEWNET) != nil {
			time.Sleep(100 * time.Millisecond)
		}
	}()
	return fn()
}
