package kerneltest

import (
	"cmp"
	"errors"
	"net/netip"
	"path/filepath"
	"testing"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/internal/testnet"
)

// Node is a bpffs, and pods whose host is the test's own network namespace. All of it is
// removed when the test ends. Its methods fail the test.
type Node struct {
	t    testing.TB
	node *testnet.Node
}

// NewNode calls [Require], and returns a Node without pods.
func NewNode(t testing.TB) *Node {
	t.Helper()
	Require(t)
	node, err := testnet.NewNode()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := node.Close(); err != nil {
			t.Error(err)
		}
	})
	return &Node{t: t, node: node}
}

// BPFFS returns where the Node's bpffs is mounted.
func (n *Node) BPFFS() string { return n.node.BPFFS }

// Config returns cfg with the PinPath and Resolvers for this Node. The pods are found by their
// paths, or by their IPs alone. Close the Backend before the test ends.
func (n *Node) Config(cfg kernel.Config) kernel.Config {
	cfg.PinPath = filepath.Join(n.node.BPFFS, "daemon")
	cfg.Resolvers = []kernel.Resolver{kernel.FromPath(), kernel.FromNetnsDirs(n.node.NetnsDir)}
	return cfg
}

// NewPod makes a sandbox whose eth0, a veth to the host, is up and has the IPs. A UID can have
// one at a time.
func (n *Node) NewPod(uid string, ips ...netip.Addr) *Pod {
	n.t.Helper()
	pod, err := n.node.NewPod(uid, ips, 1)
	if err != nil {
		n.t.Fatal(err)
	}
	return newPod(pod)
}

// Destroy ends a pod's sandbox, and waits until the kernel has finished with it. It fails if
// something keeps the namespace alive for a minute, as a leaked descriptor does.
func (n *Node) Destroy(p *Pod) {
	n.t.Helper()
	if err := errors.Join(p.pod.Close(), n.node.Settle()); err != nil {
		n.t.Fatal(err)
	}
}

// Pod is a sandbox.
type Pod struct {
	// Pod has its UID, its IPs and the path of its namespace.
	backend.Pod
	// Sandbox is what a Backend resolves it to.
	Sandbox backend.Sandbox

	pod *testnet.Pod
}

func newPod(pod *testnet.Pod) *Pod { return &Pod{Pod: pod.Pod, Sandbox: pod.Sandbox(), pod: pod} }

// Do calls fn on a thread inside the pod. Sockets and commands that it starts are inside too.
func (p *Pod) Do(fn func() error) error { return p.pod.Do(fn) }

// Packet is a UDP datagram between a pod's first IPv4 address and a remote one.
type Packet struct {
	// Remote is an IPv4 address, for which the host stands in. Zero means 192.0.2.1.
	Remote netip.Addr
	// Port is the destination port. Zero means any.
	Port    uint16
	Payload []byte
}

// Receives sends the packet to the pod, and reports whether a socket in it gets the payload.
// It tries four times, so a packet that is dropped takes 200 ms.
func (p *Pod) Receives(packet Packet) (bool, error) { return p.deliver(testnet.ToPod, packet) }

// Sends is Receives for a packet from the pod to a socket on the host.
func (p *Pod) Sends(packet Packet) (bool, error) { return p.deliver(testnet.FromPod, packet) }

func (p *Pod) deliver(d testnet.Direction, packet Packet) (bool, error) {
	remote := cmp.Or(packet.Remote, netip.AddrFrom4([4]byte{192, 0, 2, 1}))
	return p.pod.Deliver(d, testnet.Datagram{Remote: remote, Port: packet.Port, Payload: packet.Payload})
}
