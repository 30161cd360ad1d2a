package testnet

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Node is a bpffs and a netns folder of its own, and the pods made on it. The
// host's network namespace is the process's, which all Nodes share. Its methods
// may be called concurrently.
type Node struct {
	// BPFFS is where its bpffs is mounted.
	BPFFS string
	// NetnsDir is where its pods' namespaces are mounted.
	NetnsDir string
	// Netlink is a handle on the host's namespace.
	Netlink *netlink.Handle

	dir string

	mu   sync.Mutex
	pods map[*Pod]bool
	// leaving has the host-side peers of closed pods.
	leaving []int
	cgroups string
}

// NewNode returns a Node without pods. The process must be isolated.
func NewNode() (*Node, error) {
	if !isolated.Load() {
		return nil, errors.Join(errors.New("testnet: the process is not isolated: call Isolate or Main first"), Available())
	}
	dir, err := os.MkdirTemp(scratch, "node")
	if err != nil {
		return nil, err
	}
	n := &Node{dir: dir, BPFFS: filepath.Join(dir, "bpf"), NetnsDir: filepath.Join(dir, "netns"), pods: map[*Pod]bool{}}
	n.Netlink, err = netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(os.Mkdir(n.BPFFS, 0o700), os.Mkdir(n.NetnsDir, 0o700), n.MountBPFFS()); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

// MountBPFFS mounts a new, empty bpffs over the Node's. The pins of the old one
// are hidden, and live on.
func (n *Node) MountBPFFS() error {
	if err := unix.Mount("bpf", n.BPFFS, "bpf", 0, ""); err != nil {
		return fmt.Errorf("mount a bpffs: %w", err)
	}
	return nil
}

// Reset destroys every pod and every pin, as a reboot does.
func (n *Node) Reset() error { return errors.Join(n.empty(), n.MountBPFFS()) }

func (n *Node) empty() error {
	n.mu.Lock()
	pods := slices.Collect(maps.Keys(n.pods))
	n.mu.Unlock()
	var errs []error
	for _, p := range pods {
		errs = append(errs, p.Close())
	}
	errs = append(errs, n.Settle())
	for mounted := true; mounted; {
		mounted = unix.Unmount(n.BPFFS, unix.MNT_DETACH) == nil
	}
	return errors.Join(errs...)
}

// Settle waits until the kernel has finished with every closed pod. It fails if
// something keeps one's namespace alive.
func (n *Node) Settle() error {
	n.mu.Lock()
	leaving := n.leaving
	n.leaving = nil
	n.mu.Unlock()
	for _, index := range leaving {
		err := Eventually(func() error {
			_, err := n.Netlink.LinkByIndex(index)
			if errors.As(err, &netlink.LinkNotFoundError{}) {
				return nil
			}
			return errors.Join(err, errors.New("something keeps a closed pod's namespace alive"))
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Close removes all that the Node made.
func (n *Node) Close() error {
	err := errors.Join(n.empty(), removeCgroups(n.cgroups), os.RemoveAll(n.dir))
	n.Netlink.Close()
	return err
}

// Eventually polls until check returns nil. After a minute, which only a fault
// takes, it returns check's error.
func Eventually(check func() error) error {
	deadline := time.Now().Add(time.Minute)
	for pause := 200 * time.Microsecond; ; pause = min(2*pause, 4*time.Millisecond) {
		if err := check(); err == nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(pause)
	}
}
