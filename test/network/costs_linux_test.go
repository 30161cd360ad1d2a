package network

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/internal/testnet"
)

// streamPackets sends 8 MiB by TCP, and returns in how many packets they reach the pod.
func (r *rig) streamPackets(from, to *testnet.Pod) uint64 {
	r.Helper()
	sent := func() uint64 {
		peer, err := r.node.Netlink.LinkByIndex(to.Veths[0].Peer)
		r.must(err)
		return peer.Attrs().Statistics.TxPackets
	}
	before := sent()
	var listener net.Listener
	r.must(to.Do(func() (err error) {
		listener, err = net.Listen("tcp4", netip.AddrPortFrom(to.IPs[0], 0).String())
		return err
	}))
	defer listener.Close()
	var client net.Conn
	r.must(from.Do(func() (err error) {
		client, err = net.DialTimeout("tcp4", listener.Addr().String(), time.Minute)
		return err
	}))
	written := make(chan error, 1)
	go func() {
		_, err := client.Write(make([]byte, 8<<20))
		written <- errors.Join(err, client.Close())
	}()
	server, err := listener.Accept()
	r.must(err)
	defer server.Close()
	r.must(server.SetDeadline(time.Now().Add(time.Minute)))
	_, err = io.Copy(io.Discard, server)
	r.must(errors.Join(err, <-written))
	return sent() - before
}

// canRaiseMTU tries a jumbo MTU on both ends of the pod's veth, and sets it back.
func (r *rig) canRaiseMTU(p *testnet.Pod) bool {
	r.Helper()
	set := func(mtu int) error {
		return errors.Join(p.Netlink.LinkSetMTU(testnet.Link(p.Veths[0].Index), mtu), r.node.Netlink.LinkSetMTU(testnet.Link(p.Veths[0].Peer), mtu))
	}
	err := set(9000)
	r.must(set(1500))
	return err == nil
}

// That generic XDP is bypassed where Inbound holds is in the matrix.
func TestInboundHasNeitherCostOfDriverModeXDP(t *testing.T) {
	r, pod, other := on(t, bridged)
	bare := r.streamPackets(other, pod)
	for _, c := range []struct {
		name  string
		cfg   kernel.Config
		costs bool
	}{
		{"Inbound", kernel.Config{Inbound: r.programs.TC}, false},
		{"generic XDP", kernel.Config{XDP: r.programs.XDP, XDPMode: kernel.XDPGeneric}, false},
		{"driver-mode XDP", kernel.Config{XDP: r.programs.XDP}, true},
	} {
		daemon := r.start(c.cfg)
		r.enforce(daemon, pod)
		packets, raised := r.streamPackets(other, pod), r.canRaiseMTU(pod)
		t.Logf("%s: %d packets, against %d without a program", c.name, packets, bare)
		if multiplied := packets > 5*bare; multiplied != c.costs || raised == c.costs {
			t.Errorf("%s: the packets are multiplied: %v; the MTU can be raised: %v", c.name, multiplied, raised)
		}
		r.optOut(daemon, pod)
	}
}
