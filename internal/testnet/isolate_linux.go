package testnet

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cilium/ebpf"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

const (
	// outerVariable tells the child which namespaces it was started from.
	outerVariable = "PODENROLL_OUTER_NAMESPACES"
	// scratch is where the child mounts a tmpfs for its nodes. It exists wherever
	// BPF does, so no folder is made that a kill would leave behind.
	scratch = "/sys/fs/bpf"
)

var (
	isolated  atomic.Bool
	available = sync.OnceValue(probeKernel)
)

// Available returns nil, or why the kernel cannot be used here.
func Available() error { return available() }

func probeKernel() error {
	const advice = "the kernel backend needs root, on Linux 5.14 or later"
	err := onSpareThread(func() error {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("make a network namespace: %w", err)
		}
		_, err := currentCookie()
		return err
	})
	if err != nil {
		return fmt.Errorf("%s: %w", advice, err)
	}
	for _, kind := range []ebpf.ProgramType{ebpf.XDP, ebpf.SchedCLS} {
		prog, err := PassProgram(kind, "probe")
		if errors.Is(err, unix.EPERM) {
			err = unix.EPERM // without the library's guess at a cause
		}
		if err != nil {
			return fmt.Errorf("%s: load a BPF program: %w", advice, err)
		}
		_ = prog.Close()
	}
	return nil
}

// Isolate runs this program again, with the same arguments and standard files,
// in new network and mount namespaces, and returns its exit code. The child is
// interrupted when ctx ends, and killed if this process dies; its namespaces,
// and all in them, go with it.
//
// In the child, Isolate makes the mounts private, brings loopback up, and
// returns with child set.
func Isolate(ctx context.Context) (exitCode int, child bool, err error) {
	if isolated.Load() {
		return 0, true, nil
	}
	if err := Available(); err != nil {
		return 0, false, err
	}
	// The parent-death signal goes by thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	network, err1 := os.Readlink("/proc/thread-self/ns/net")
	mounts, err2 := os.Readlink("/proc/thread-self/ns/mnt")
	self, err3 := os.Executable()
	if err := errors.Join(err1, err2, err3); err != nil {
		return 0, false, fmt.Errorf("isolate: %w", err)
	}
	outerNetwork, outerMounts, _ := strings.Cut(os.Getenv(outerVariable), " ")
	if strings.HasPrefix(outerNetwork, "net:[") && outerNetwork != network && outerMounts != mounts {
		if err := settleIn(); err != nil {
			return 0, true, fmt.Errorf("isolate: %w", err)
		}
		return 0, true, nil
	}

	cmd := exec.CommandContext(ctx, self)
	cmd.Args = os.Args
	cmd.Env = append(os.Environ(), outerVariable+"="+network+" "+mounts)
	cmd.Stdin = os.Stdin
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET | unix.CLONE_NEWNS, Pdeathsig: unix.SIGKILL}
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.WaitDelay = 5 * time.Second
	if err := cmd.Run(); cmd.ProcessState == nil {
		return 0, false, fmt.Errorf("isolate: %w", err)
	}
	if status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal()), false, nil
	}
	return cmd.ProcessState.ExitCode(), false, nil
}

func settleIn() error {
	// A program that the child starts isolates itself anew.
	if err := os.Unsetenv(outerVariable); err != nil {
		return err
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("make mounts private: %w", err)
	}
	if err := unix.Mount("tmpfs", scratch, "tmpfs", 0, "mode=0755"); err != nil {
		return fmt.Errorf("mount a tmpfs on %s: %w", scratch, err)
	}
	if err := prepareNetwork(); err != nil {
		return err
	}
	// The host's ends need no IPv6, and would fill the links with its chatter.
	if err := sysctl("ipv6/conf/default/disable_ipv6", "1"); err != nil {
		return err
	}
	isolated.Store(true)
	return nil
}

// prepareNetwork readies the thread's new network namespace.
func prepareNetwork() error {
	return errors.Join(
		netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: 1}}),
		// Test packets are broadcasts, from addresses that have no route.
		sysctl("ipv4/conf/all/rp_filter", "0"),
		sysctl("ipv4/conf/default/rp_filter", "0"),
	)
}

func sysctl(name, value string) error {
	if err := os.WriteFile("/proc/sys/net/"+name, []byte(value), 0o600); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}

// onSpareThread calls fn on a thread that may change its network namespace, and
// brings that thread back or ends it. It is never the main thread, whose
// namespace /proc shows as the process's.
func onSpareThread(fn func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == os.Getpid() {
			err := onSpareThread(fn)
			runtime.UnlockOSThread()
			result <- err
			return
		}
		home, err := os.Open("/proc/thread-self/ns/net")
		if err == nil {
			err = fn()
			if unix.Setns(int(home.Fd()), unix.CLONE_NEWNET) == nil {
				runtime.UnlockOSThread()
			}
			_ = home.Close()
		}
		result <- err
	}()
	return <-result
}

func currentCookie() (uint64, error) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	cookie, err := unix.GetsockoptUint64(fd, unix.SOL_SOCKET, unix.SO_NETNS_COOKIE)
	if err != nil {
		err = fmt.Errorf("read a namespace's cookie: %w", err)
	}
	return cookie, errors.Join(err, unix.Close(fd))
}
