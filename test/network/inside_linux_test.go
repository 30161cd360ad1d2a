package network

import (
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/vishvananda/netlink"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/internal/testnet"
)

// namespaces counts those that namespace has made.
var namespaces int

// namespace returns a pod that a scan of /proc can find. It has an IP if it has a veth.
func (r *rig) namespace(veths int) *testnet.Pod {
	r.Helper()
	namespaces++
	var ips []netip.Addr
	if veths > 0 {
		ips = []netip.Addr{netip.AddrFrom4([4]byte{10, 8, byte(namespaces >> 8), byte(namespaces)})}
	}
	p, err := r.node.NewPod(fmt.Sprintf("00000000-0000-4000-8000-%012x", namespaces), ips, veths)
	r.must(err)
	return p
}

// startSearching is start for a daemon that also scans /proc, and the given folders.
func (r *rig) startSearching(cfg kernel.Config, folders ...string) *kernel.Backend {
	r.Helper()
	cfg.PinPath = filepath.Join(r.node.BPFFS, "daemon")
	cfg.Resolvers = []kernel.Resolver{kernel.FromPath(), kernel.FromProc("")}
	if len(folders) > 0 {
		cfg.Resolvers = append(cfg.Resolvers, kernel.FromNetnsDirs(folders...))
	}
	daemon, err := kernel.New(cfg)
	r.must(err)
	r.closeLater(daemon)
	return daemon
}

func (r *rig) processOf(p, in *testnet.Pod) *testnet.Process {
	r.Helper()
	process, err := p.StartProcessIn(in)
	r.must(err)
	return process
}

func named(name string) netlink.LinkAttrs {
	attrs := netlink.NewLinkAttrs()
	attrs.Name = name
	return attrs
}

// bringUp returns an interface of a pod, which is then up.
func (r *rig) bringUp(p *testnet.Pod, name string) netlink.Link {
	r.Helper()
	l, err := p.Netlink.LinkByName(name)
	r.must(err)
	r.must(p.Netlink.LinkSetUp(l))
	return l
}

// addBridge gives a pod br0, with the named ports.
func (r *rig) addBridge(p *testnet.Pod, ports ...string) {
	r.Helper()
	r.must(p.Netlink.LinkAdd(&netlink.Bridge{LinkAttrs: named("br0")}))
	bridge := r.bringUp(p, "br0")
	for _, port := range ports {
		r.must(p.Netlink.LinkSetMaster(r.bringUp(p, port), bridge))
	}
}

func (r *rig) addTun(p *testnet.Pod, name string, mode netlink.TuntapMode) netlink.Link {
	r.Helper()
	r.must(p.Do(func() error { return netlink.LinkAdd(&netlink.Tuntap{LinkAttrs: named(name), Mode: mode}) }))
	return r.bringUp(p, name)
}

// addPair joins two namespaces by a veth, whose ends have one name. It returns the near end.
func (r *rig) addPair(near, far *testnet.Pod, name string) netlink.Link {
	r.Helper()
	veth := netlink.NewVeth(named(name))
	veth.PeerName, veth.PeerNamespace = name, netlink.NsFd(far.FD())
	r.must(near.Netlink.LinkAdd(veth))
	r.bringUp(far, name)
	return r.bringUp(near, name)
}

// addFromHost gives a pod an interface whose parent is on the host.
func (r *rig) addFromHost(p *testnet.Pod, l netlink.Link) {
	r.Helper()
	l.Attrs().ParentIndex, l.Attrs().Namespace = r.namespace(1).Veths[0].Peer, netlink.NsFd(p.FD())
	r.must(r.node.Netlink.LinkAdd(l))
	r.bringUp(p, l.Attrs().Name)
}

// wantXDPOn checks in the kernel which of a pod's interfaces run an XDP program.
func (r *rig) wantXDPOn(p *testnet.Pod, want ...string) {
	r.Helper()
	links, err := p.Netlink.LinkList()
	r.must(err)
	var got []string
	for _, l := range links {
		if xdp := l.Attrs().Xdp; xdp != nil && xdp.ProgId != 0 {
			got = append(got, l.Attrs().Name)
		}
	}
	slices.Sort(got)
	if !slices.Equal(got, want) {
		r.Fatalf("XDP runs on %q, want %q", got, want)
	}
}

func TestOnlyInterfacesThatLeadOutGetPrograms(t *testing.T) {
	for _, c := range []struct {
		name string
		// build adds to a pod that has eth0.
		build func(r *rig, p *testnet.Pod)
		want  []string
	}{
		{"an engine with a container in a container", func(r *rig, p *testnet.Pod) {
			job := r.namespace(0)
			r.addPair(p, job, "job")
			r.addPair(job, r.namespace(0), "subjob")
			r.addBridge(p, "job")
		}, []string{"eth0"}},
		{"a VM on a bridge with the uplink, and a VPN", func(r *rig, p *testnet.Pod) {
			r.addTun(p, "tap0", netlink.TUNTAP_MODE_TAP)
			r.addTun(p, "vpn0", netlink.TUNTAP_MODE_TUN)
			r.addBridge(p, "eth0", "tap0")
		}, []string{"eth0"}},
		{"a routed child, and a namespace that may be another's", func(r *rig, p *testnet.Pod) {
			child := r.namespace(0)
			r.addPair(p, child, "child")
			r.processOf(p, child)
			r.addPair(p, r.namespace(0), "unknown")
		}, []string{"eth0", "unknown"}},
		{"a bridge into another pod, and a child that leads to one", func(r *rig, p *testnet.Pod) {
			child, neighbour := r.namespace(0), r.namespace(1)
			r.addPair(p, neighbour, "direct")
			r.addPair(p, child, "indirect")
			r.addPair(child, neighbour, "onward")
			r.processOf(p, child)
			r.addBridge(p, "direct", "indirect")
		}, []string{"direct", "eth0", "indirect"}},
		{"a macvlan and an ipvlan", func(r *rig, p *testnet.Pod) {
			r.addFromHost(p, &netlink.Macvlan{LinkAttrs: named("net1")})
			r.addFromHost(p, &netlink.IPVlan{LinkAttrs: named("net2")})
		}, []string{"eth0", "net1", "net2"}},
		{"a tap and no other way out", func(r *rig, p *testnet.Pod) {
			r.must(p.Netlink.LinkDel(testnet.Link(p.Veths[0].Index)))
			r.addTun(p, "tap0", netlink.TUNTAP_MODE_TAP)
		}, []string{"tap0"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := newRig(t)
			p := r.namespace(1)
			c.build(r, p)
			// TC needs a peer on the host, and so fails unless eth0 is the only way out.
			daemon := r.startSearching(kernel.Config{XDP: r.programs.XDP, TC: r.programs.TC})
			_, err := r.enroll(daemon, p)
			r.wantXDPOn(p, c.want...)
			if slices.Equal(c.want, []string{"eth0"}) {
				r.must(err)
			} else if !errors.Is(err, backend.ErrBypassed) && !errors.Is(err, backend.ErrNoInterface) {
				t.Fatalf("got the error %v, want one about a missing peer", err)
			}
		})
	}
}

func TestChildrenComeAndGo(t *testing.T) {
	r := newRig(t)
	p, routedChild, bridgedChild := r.namespace(1), r.namespace(0), r.namespace(0)
	r.addPair(p, routedChild, "routed")
	r.addPair(p, bridgedChild, "bridged")
	r.addBridge(p, "bridged")
	daemon := r.startSearching(kernel.Config{XDP: r.programs.XDP, TC: r.programs.TC})
	if _, err := r.enroll(daemon, p); !errors.Is(err, backend.ErrBypassed) {
		t.Fatalf("got %v while nothing shows that the namespace is the pod's", err)
	}
	process := r.processOf(p, routedChild)
	r.enforce(daemon, p)

	// The kernel takes a while to destroy a namespace, and no check may fail meanwhile.
	r.must(errors.Join(process.Stop(), routedChild.Close(), bridgedChild.Close()))
	r.must(testnet.Eventually(func() error {
		if report := r.inspect(daemon, p); !report.Enforced() {
			t.Fatalf("not enforced: %+v", report)
		}
		if links, err := p.Netlink.LinkList(); err != nil || len(links) > 3 {
			return errors.Join(err, errors.New("a child's veth is left"))
		}
		return nil
	}))
}

// exchangeUntilStopped sends forbidden packets both ways through eth0, and counts those that pass.
func (r *rig) exchangeUntilStopped(p *testnet.Pod) (stop func() (leaked int)) {
	r.Helper()
	wire, err := p.Wire(p.Veths[0])
	r.must(err)
	r.closeLater(wire)
	var stopping atomic.Bool
	r.Cleanup(func() { stopping.Store(true) })
	leaks, result := 0, make(chan error, 1)
	go func() {
		var err error
		for last := false; !last && err == nil; {
			last = stopping.Load()
			for _, direction := range []testnet.Direction{testnet.ToPod, testnet.FromPod} {
				leaked, failed := wire.Exchange(direction)
				if leaked {
					leaks++
				}
				err = errors.Join(err, failed)
			}
		}
		result <- err
	}()
	return func() int {
		stopping.Store(true)
		r.must(<-result)
		return leaks
	}
}

func TestProgramsOnInnerInterfacesAreRemovedWithoutAGap(t *testing.T) {
	r := newRig(t)
	p := r.namespace(1)
	tap := r.addTun(p, "tap0", netlink.TUNTAP_MODE_TAP)
	r.addBridge(p, "eth0")
	if r.exchangeUntilStopped(p)() == 0 {
		t.Fatal("no forbidden packet passes a pod without programs")
	}
	cfg := kernel.Config{XDP: r.programs.XDP, TC: r.programs.TC, TCPodEgress: r.programs.TC}
	cfg.Interfaces = func(i kernel.Interface) bool { return i.Up && !i.Loopback } // the default of v0.1.0
	released := r.start(cfg)
	r.enforce(released, p)
	r.wantXDPOn(p, "br0", "eth0", "tap0")
	r.must(released.Close())

	stop := r.exchangeUntilStopped(p)
	next, err := testnet.LoadPrograms()
	r.must(err)
	r.closeLater(next)
	r.enforce(r.start(kernel.Config{XDP: next.XDP, TC: next.TC, TCPodEgress: next.TC}), p)
	if leaked := stop(); leaked > 0 {
		t.Errorf("%d forbidden packets passed", leaked)
	}
	r.wantXDPOn(p, "eth0")
	if left, err := p.Hook(tap.Attrs().Index).Egress().Programs(); err != nil || len(left) > 0 {
		t.Errorf("the tap has the TC programs %v: %v", left, err)
	}
}

func TestBridgesProgramMakesWayForItsPorts(t *testing.T) {
	r := newRig(t)
	p := r.namespace(1)
	r.addBridge(p, "eth0")
	earlier := r.start(kernel.Config{XDP: r.programs.XDP, Interfaces: func(i kernel.Interface) bool { return i.Kind == "bridge" }})
	r.enforce(earlier, p)
	r.wantXDPOn(p, "br0")
	r.must(earlier.Close())
	r.enforce(r.start(kernel.Config{XDP: r.programs.XDP}), p)
	r.wantXDPOn(p, "eth0")
}

// wantSandbox checks what a pod's IP resolves to. Nil means none.
func (r *rig) wantSandbox(daemon *kernel.Backend, p, want *testnet.Pod) backend.Sandbox {
	r.Helper()
	got, err := daemon.Resolve(r.Context(), backend.Pod{UID: p.UID, IPs: p.IPs})
	if want == nil && !errors.Is(err, backend.ErrNoSandbox) || want != nil && got.Cookie != want.Cookie {
		r.Fatalf("resolved to %+v and %v, want %+v", got, err, want)
	}
	return got
}

func TestNestedCopyOfThePodsIPIsNoSandbox(t *testing.T) {
	for name, connect := range map[string]func(r *rig, p, nested *testnet.Pod) netlink.Link{
		"on a tap": func(r *rig, _, nested *testnet.Pod) netlink.Link {
			return r.addTun(nested, "eth0", netlink.TUNTAP_MODE_TAP)
		},
		"on a veth":   func(r *rig, p, nested *testnet.Pod) netlink.Link { return r.addPair(nested, p, "job") },
		"on loopback": func(r *rig, _, nested *testnet.Pod) netlink.Link { return r.bringUp(nested, "lo") },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			p, nested := r.namespace(1), r.namespace(0)
			r.must(nested.AddIPs(connect(r, p, nested).Attrs().Index, p.IPs...))
			r.processOf(p, nested) // a scan comes to this one first
			daemon := r.startSearching(kernel.Config{XDP: r.programs.XDP})
			r.wantSandbox(daemon, p, nil)
			r.must(daemon.Close())

			daemon = r.startSearching(kernel.Config{XDP: r.programs.XDP}, r.node.NetnsDir)
			r.wantSandbox(daemon, p, p)
			r.processOf(p, p)
			r.wantSandbox(daemon, p, p)
		})
	}
}

func TestASandboxOnATapNeedsTheRuntimesWord(t *testing.T) {
	r := newRig(t)
	p := r.namespace(0)
	p.IPs = []netip.Addr{netip.MustParseAddr("10.9.0.2")}
	r.must(p.AddIPs(r.addTun(p, "tap0", netlink.TUNTAP_MODE_TAP).Attrs().Index, p.IPs...))
	r.processOf(p, p)
	daemon := r.startSearching(kernel.Config{XDP: r.programs.XDP})
	_, err := daemon.Resolve(t.Context(), backend.Pod{UID: p.UID, IPs: p.IPs})
	if !errors.Is(err, backend.ErrNoSandbox) || !strings.Contains(err.Error(), "netns folder") {
		t.Errorf("by its process alone: %v", err)
	}
	r.must(daemon.Close())

	daemon = r.startSearching(kernel.Config{XDP: r.programs.XDP}, r.node.NetnsDir)
	r.wantSandbox(daemon, p, p)
	r.enforce(daemon, p)
	r.wantXDPOn(p, "tap0")
}

func TestMarkedSandboxComesFirst(t *testing.T) {
	r := newRig(t)
	p, twin := r.namespace(1), r.namespace(1) // only the marker tells them apart
	r.must(twin.AddIPs(twin.Veths[0].Index, p.IPs...))
	first := r.processOf(p, p)
	r.processOf(p, twin)
	r.processOf(p, p)
	daemon := r.startSearching(kernel.Config{XDP: r.programs.XDP})
	r.must(daemon.Attach(r.Context(), p.UID, r.wantSandbox(daemon, p, p), backend.XDP))
	r.must(first.Stop())
	r.wantSandbox(daemon, p, p)

	r.must(daemon.Detach(r.Context(), p.UID, p.Sandbox(), backend.XDP))
	r.wantSandbox(daemon, p, twin)
}

func TestSandboxBehindAThirdNamespace(t *testing.T) {
	r := newRig(t)
	p, gateway := r.namespace(0), r.namespace(1)
	p.IPs = []netip.Addr{netip.MustParseAddr("10.9.0.1")}
	r.must(p.AddIPs(r.addPair(p, gateway, "uplink").Attrs().Index, p.IPs...))
	r.processOf(p, p)
	daemon := r.startSearching(kernel.Config{XDP: r.programs.XDP})
	r.wantSandbox(daemon, p, p)
	r.enforce(daemon, p)
	r.wantXDPOn(p, "uplink")
}
