package testnet

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend"
)

// Pod is a sandbox: a network namespace, mounted in its Node's netns folder.
type Pod struct {
	// Pod has its UID, IPs and path. The path depends on the UID alone.
	backend.Pod
	// Cookie is the namespace's identity.
	Cookie uint64
	// Veths are its interfaces.
	Veths []Veth
	// Netlink is a handle inside it.
	Netlink *netlink.Handle

	node      *Node
	file      *os.File
	processes []*Process
}

// Veth is an interface of a pod, and its peer on the host.
type Veth struct {
	Name        string
	Index, Peer int
}

var vethCount atomic.Uint64

// NewPod makes a sandbox whose interfaces, eth0 and so on, are up. The first
// holds the IPs, or loopback does if there is none.
func (n *Node) NewPod(uid string, ips []netip.Addr, interfaces int) (*Pod, error) {
	return n.newPodAt(uid, uid, ips, interfaces)
}

// newPodAt is NewPod with a path that depends on key, and not on the UID.
func (n *Node) newPodAt(key, uid string, ips []netip.Addr, interfaces int) (*Pod, error) {
	sum := sha256.Sum256([]byte(key))
	path := filepath.Join(n.NetnsDir, fmt.Sprintf("cni-%x", sum[:12]))
	mountPoint, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, fmt.Errorf("pod %q: %w", uid, err)
	}
	_ = mountPoint.Close()
	p := &Pod{Pod: backend.Pod{UID: uid, IPs: ips, NetnsPath: path}, node: n}
	n.mu.Lock()
	n.pods[p] = true
	n.mu.Unlock()

	err = onSpareThread(p.unshare)
	for i := 0; i < interfaces && err == nil; i++ {
		err = p.AddVeth()
	}
	holder := 1
	if len(p.Veths) > 0 {
		holder = p.Veths[0].Index
	}
	if err == nil {
		err = p.AddIPs(holder, ips...)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("pod %q: %w", uid, err), p.Close())
	}
	return p, nil
}

func (p *Pod) unshare() (err error) {
	const own = "/proc/thread-self/ns/net"
	if err := onFirstCPU(func() error { return unix.Unshare(unix.CLONE_NEWNET) }); err != nil {
		return err
	}
	p.file, err = os.Open(own)
	if err != nil {
		return err
	}
	p.Cookie, err = currentCookie()
	if err != nil {
		return err
	}
	p.Netlink, err = netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	return errors.Join(prepareNetwork(), unix.Mount(own, p.NetnsPath, "", unix.MS_BIND, ""))
}

// onFirstCPU calls fn with the locked thread on the first CPU that it may use.
// Each CPU hands out cookies from a range of its own, and tests that compare
// with the fake need them to grow.
func onFirstCPU(fn func() error) error {
	var allowed, first unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return err
	}
	cpu := 0
	for !allowed.IsSet(cpu) {
		cpu++
	}
	first.Set(cpu)
	if err := unix.SchedSetaffinity(0, &first); err != nil {
		return err
	}
	return errors.Join(fn(), unix.SchedSetaffinity(0, &allowed))
}

// Sandbox returns the pod's sandbox, as a Backend would resolve it.
func (p *Pod) Sandbox() backend.Sandbox { return backend.Sandbox{Cookie: p.Cookie, Path: p.NetnsPath} }

// FD returns a descriptor of the namespace, which stays the Pod's.
func (p *Pod) FD() int { return int(p.file.Fd()) }

// AddVeth gives the pod its next interface.
func (p *Pod) AddVeth() error {
	name := fmt.Sprintf("eth%d", len(p.Veths))
	peer := netlink.NewVeth(netlink.NewLinkAttrs())
	peer.Name = fmt.Sprintf("veth%x", vethCount.Add(1))
	peer.Flags = net.FlagUp
	peer.PeerName = name
	peer.PeerNamespace = netlink.NsFd(p.FD())
	peer.NumRxQueues = 1
	peer.NumTxQueues = 1
	if err := p.node.Netlink.LinkAdd(peer); err != nil {
		return fmt.Errorf("add %s: %w", name, err)
	}
	inner, err := p.Netlink.LinkByName(name)
	if err != nil {
		return err
	}
	p.Veths = append(p.Veths, Veth{Name: name, Index: inner.Attrs().Index, Peer: peer.Index})
	return p.Netlink.LinkSetUp(inner)
}

// AddIPs gives addresses to an interface of the pod.
func (p *Pod) AddIPs(index int, ips ...netip.Addr) error {
	for _, ip := range ips {
		address := &net.IPNet{IP: ip.AsSlice(), Mask: net.CIDRMask(ip.BitLen(), ip.BitLen())}
		if err := p.Netlink.AddrAdd(Link(index), &netlink.Addr{IPNet: address, Flags: unix.IFA_F_NODAD}); err != nil {
			return fmt.Errorf("add the address %s: %w", ip, err)
		}
	}
	return nil
}

// Link returns what package netlink needs to name an interface by its index.
func Link(index int) netlink.Link { return &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: index}} }

// Do calls fn on a thread inside the pod.
func (p *Pod) Do(fn func() error) error {
	return onSpareThread(func() error {
		if err := unix.Setns(p.FD(), unix.CLONE_NEWNET); err != nil {
			return err
		}
		return fn()
	})
}

// Close ends the pod's processes and lets go of its namespace. The kernel
// destroys that a little later: see [Node.Settle].
func (p *Pod) Close() error {
	n := p.node
	n.mu.Lock()
	open := n.pods[p]
	delete(n.pods, p)
	for _, v := range p.Veths {
		n.leaving = append(n.leaving, v.Peer)
	}
	n.mu.Unlock()
	if !open {
		return nil
	}
	var errs []error
	for _, process := range p.processes {
		errs = append(errs, process.Stop())
	}
	if p.Netlink != nil {
		p.Netlink.Close()
	}
	_ = p.file.Close()
	_ = unix.Unmount(p.NetnsPath, unix.MNT_DETACH) // a test may have done so
	return errors.Join(append(errs, os.RemoveAll(p.NetnsPath))...)
}
