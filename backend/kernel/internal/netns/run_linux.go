package netns

import (
	"errors"
	"fmt"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/failure"
)

// Run calls fn with the thread inside the namespace. Only new sockets and BPF
// calls that take an interface index need that. It stays on the caller's
// goroutine, since waking another costs more than most of fn.
func (ns *Netns) Run(fn func() error) error {
	if ns == ns.home {
		return fn()
	}
	return visit(ns, ns.home, fn)
}

// RunInScratch calls fn inside a new, empty namespace, which ends with the call.
func RunInScratch(home *Netns, fn func(scratch *Netns)) error {
	// Entering home first shows that the thread is allowed to come back.
	return visit(home, home, func() error {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return failure.During("make a network namespace", err)
		}
		scratch, err := OpenCurrent()
		if err != nil {
			return err
		}
		defer scratch.Close()
		fn(scratch)
		return nil
	})
}

func visit(ns, home *Netns, fn func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	err := unix.Setns(ns.fd, unix.CLONE_NEWNET)
	if errors.Is(err, unix.EINVAL) {
		return backend.ErrNoSandbox // such as the empty file that an unmount leaves
	}
	if err != nil {
		return fmt.Errorf("enter a network namespace: %w", err)
	}
	defer returnTo(home)
	return fn()
}

// returnTo brings the locked thread home. That fails only for want of memory.
// Nothing else may run on the thread before it is home, so the call waits, and
// times out for its caller.
func returnTo(home *Netns) {
	for {
		if err := unix.Setns(home.fd, unix.CLONE_NEWNET); err == nil {
			return
		}
		time.Sleep(100 * time.Millisecond)
	}
}
