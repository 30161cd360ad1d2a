package kernel_test

import (
	"errors"
	"net"
	"os"
	"slices"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/google/go-cmp/cmp"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/internal/testnet"
)

func TestEachPointAlone(t *testing.T) {
	eachTCMode(t, func(r *rig) {
		p := r.pod(1)
		inside := p.Hook(p.Veths[0].Index)
		tcHooks := map[string]testnet.TCHook{
			"peer-tc-ingress": r.peer(p), "peer-tc-egress": r.peer(p).Egress(), "tc-ingress": inside, "tc-egress": inside.Egress(),
		}
		// Each daemon also has to clear away what the one before it attached.
		for _, c := range []struct {
			point   string
			field   **ebpf.Program
			inbound bool
		}{
			{"peer-tc-ingress", &r.cfg.TC, false},
			{"peer-tc-egress", &r.cfg.TCPeerEgress, true},
			{"xdp", &r.cfg.XDP, true},
			{"tc-ingress", &r.cfg.TCPodIngress, true},
			{"tc-egress", &r.cfg.TCPodEgress, false},
		} {
			r.cfg.XDP = nil
			r.cfg.TC = nil
			r.cfg.TCPeerEgress = nil
			r.cfg.TCPodIngress = nil
			r.cfg.TCPodEgress = nil
			*c.field = r.programs.TC
			if c.point == "xdp" {
				*c.field = r.programs.XDP
			}
			r.start()
			if hooks := r.inspect(r.enroll(p)).Hooks; len(hooks) != 1 || hooks[0].Point != c.point {
				r.Fatalf("%s is reported as %+v", c.point, hooks)
			}
			for point, hook := range tcHooks {
				if point == c.point {
					r.wantTC(hook, r.programs.TCID)
				} else {
					r.wantTC(hook)
				}
			}
			if in, out := r.leaks(p, p.Veths[0]); in == c.inbound || out != c.inbound {
				r.Fatalf("with %s, forbidden packets pass to the pod: %t, from it: %t", c.point, in, out)
			}
		}
		r.remove(p)
		r.wantTC(inside.Egress())
	})
}

func TestAllPointsTogether(t *testing.T) {
	eachTCMode(t, func(r *rig) {
		r.cfg.TCPeerEgress = r.cfg.TC
		r.cfg.TCPodIngress = r.cfg.TC
		r.cfg.TCPodEgress = r.cfg.TC
		r.start()
		p := r.enroll(r.pod(1))
		r.leaks(p, p.Veths[0]) // the links are up after this
		_, before, err1 := r.programs.Seen()
		r.leaks(p, p.Veths[0])
		_, after, err2 := r.programs.Seen()
		if err := errors.Join(err1, err2); err != nil || after-before < 4 || len(r.inspect(p).Hooks) != 5 {
			r.Fatalf("a packet each way met TC %d times, want 4: %v, %+v", after-before, err, r.inspect(p).Hooks)
		}
		r.remove(p)
		r.wantBare(p)
	})
}

func TestInterfaceFilter(t *testing.T) {
	eachTCMode(t, func(r *rig) {
		p := r.pod(2)
		eth0, eth1 := p.Veths[0], p.Veths[1]
		r.must(p.Netlink.LinkSetDown(testnet.Link(eth1.Index)))
		r.start()
		r.enroll(p)
		r.wantXDP(p, eth1, 0)
		r.wantXDP(p, testnet.Veth{Name: "lo", Index: 1}, 0)

		r.must(p.Netlink.LinkSetUp(testnet.Link(eth1.Index)))
		r.wantConditions(p, backend.Current, backend.Missing, backend.Missing)
		r.enroll(p)

		// Going down, it keeps its programs, and they are upgraded.
		r.must(p.Netlink.LinkSetDown(testnet.Link(eth1.Index)))
		r.upgrade()
		r.enroll(p)
		r.must(p.Netlink.LinkSetUp(testnet.Link(eth1.Index)))
		r.wantCurrent(p)

		r.cfg.Interfaces = func(i kernel.Interface) bool {
			return i == kernel.Interface{Name: "eth1", Kind: "veth", Up: true, HostPeer: true}
		}
		r.start()
		r.enroll(p)
		r.wantXDP(p, eth0, 0)
		r.wantTC(r.node.HostHook(eth0.Peer))
		r.wantXDP(p, eth1, r.programs.XDPID)
	})
}

func TestNoEligibleInterfaceWithControlAlone(t *testing.T) {
	r := newRig(t)
	r.cfg.XDP = nil
	r.cfg.TC = nil
	r.start()
	p := r.pod(0)
	r.wantError(r.attach(p, backend.Control), backend.ErrNoInterface)
	r.wantConditions(p, backend.Missing, backend.Current, backend.Current)
	r.must(p.AddVeth())
	r.enroll(p)
	r.wantBare(p)
}

func TestPeerMustBeOnTheHost(t *testing.T) {
	eachTCMode(t, func(r *rig) {
		r.start()
		// On a fresh host the first peer has index 2. In an empty pod the near end of
		// a pair takes that too, and the far end could not have it.
		bystander := r.pod(2)
		hostIndex := bystander.Veths[1].Peer
		up := func(p *testnet.Pod, name string) {
			l, err := p.Netlink.LinkByName(name)
			r.must(err)
			r.must(p.Netlink.LinkSetUp(l))
		}
		// addPair adds an interface whose peer has the index of the bystander's.
		addPair := func(p, other *testnet.Pod) {
			attrs := netlink.NewLinkAttrs()
			attrs.Name = "far"
			attrs.Index = hostIndex
			attrs.Flags = net.FlagUp
			r.must(other.Netlink.LinkAdd(&netlink.Veth{LinkAttrs: attrs, PeerName: "near", PeerNamespace: netlink.NsFd(p.FD())}))
			up(p, "near")
		}

		inner := r.pod(0)
		addPair(inner, inner)
		r.wantError(r.attach(inner, backend.TC), backend.ErrNoInterface, "peer in the host's namespace")
		r.must(inner.AddVeth())
		r.wantCurrent(r.enroll(inner))

		toThird := r.pod(0)
		addPair(toThird, r.pod(0))
		r.wantError(r.attach(toThird, backend.TC), nil, "near: this veth interface has no peer in the host's namespace")

		macvlan := r.pod(1)
		attrs := netlink.NewLinkAttrs()
		attrs.Name = "net1"
		attrs.ParentIndex = hostIndex
		attrs.Namespace = netlink.NsFd(macvlan.FD())
		r.must(r.node.Netlink.LinkAdd(&netlink.Macvlan{LinkAttrs: attrs}))
		up(macvlan, "net1")
		r.wantError(enroll(r.Context(), r.daemon, macvlan.Pod), nil, "net1: this macvlan interface has no peer")
		r.wantConditions(macvlan, backend.Current, backend.Current, backend.Missing)
		r.cfg.Interfaces = func(i kernel.Interface) bool { return i.Up && i.HostPeer }
		r.start()
		r.wantCurrent(r.enroll(macvlan))

		r.wantBare(bystander)
	})
}

func TestXDPModes(t *testing.T) {
	r := newRig(t)
	for _, c := range []struct {
		mode kernel.XDPMode
		mtu  int
		want string
	}{
		{"", 1500, "driver"},
		{"", 9000, "generic"},
		{kernel.XDPGeneric, 1500, "generic"},
		{kernel.XDPDriver, 1500, "driver"},
		{kernel.XDPDriver, 9000, ""},
	} {
		r.cfg.XDPMode = c.mode
		r.start()
		p := r.pod(1)
		r.must(p.Netlink.LinkSetMTU(testnet.Link(p.Veths[0].Index), c.mtu))
		r.must(r.node.Netlink.LinkSetMTU(testnet.Link(p.Veths[0].Peer), c.mtu))
		if c.want == "" {
			r.wantError(r.attach(p, backend.XDP), unix.ERANGE, "MTU")
			continue
		}
		r.wantCurrent(r.enroll(p))
		// An attachment keeps its mode when the setting changes.
		for _, next := range []kernel.XDPMode{kernel.XDPGeneric, kernel.XDPDriver} {
			r.cfg.XDPMode = next
			r.upgrade()
			if got := r.inspect(r.enroll(p)).Hooks[0].Mode; got != c.want {
				t.Errorf("mode %q with an MTU of %d gave %q, want %q", c.mode, c.mtu, got, c.want)
			}
		}
	}
}

func TestTCModeFollowsTheKernel(t *testing.T) {
	r := newRig(t)
	r.start()
	want := "tcx"
	if !testnet.HaveTCX() {
		want = "cls_bpf"
		cfg := r.cfg
		cfg.TCMode = kernel.TCX
		_, err := kernel.New(cfg)
		r.wantError(err, ebpf.ErrNotSupported, "Linux 6.6")
	}
	if got := r.inspect(r.enroll(r.pod(1))).Hooks[1].Mode; got != want {
		t.Errorf("the mode is %q, want %q", got, want)
	}
}

func TestChangeOfMechanismOrPriority(t *testing.T) {
	r := newRig(t)
	r.cfg.TCMode = kernel.TCClsBPF
	r.start()
	p := r.enroll(r.pod(1))
	for i, priority := range []uint16{50, 0, 7, 2, 0, 1} { // 0 stands for TCX
		r.cfg.TCMode = kernel.TCClsBPF
		r.cfg.TCPriority = priority
		if priority == 0 {
			r.cfg.TCMode = kernel.TCX
			if !testnet.HaveTCX() {
				continue
			}
		}
		if i >= 3 {
			r.load()
		}
		r.start()
		if got := r.inspect(p).Parts[backend.TC].Condition; got != backend.Outdated {
			t.Fatalf("before the change to %d, TC is %s", priority, got)
		}
		r.withoutGap(func() { r.enroll(p) }, p)
		got := r.wantTC(r.peer(p), r.programs.TCID)[0]
		if (got.Filter == nil) != (priority == 0) || got.Filter != nil && got.Filter.Priority != priority {
			t.Fatalf("want priority %d, got %+v", priority, got)
		}
		if files, _ := os.ReadDir(r.marker(p)); len(files) != 3 {
			t.Fatalf("the marker holds %v, want the path, XDP and TC", files)
		}
	}
}

// A gap of microseconds can slip between two packets. This shows the order: the
// old attachment is still there when the new one fails.
func TestFailedChangeKeepsTheOldAttachment(t *testing.T) {
	eachTCMode(t, func(r *rig) {
		r.start()
		p, old := r.enroll(r.pod(1)), r.programs.TCID
		cni, _ := r.passProgram(ebpf.SchedCLS, "cni")
		switch {
		case r.cfg.TCMode == kernel.TCX:
			r.must(r.peer(p).AddFilter(cni, 1, unix.ETH_P_IP))
			r.cfg.TCMode = kernel.TCClsBPF
		case testnet.HaveTCX():
			for full := false; !full; {
				filler, _ := r.passProgram(ebpf.SchedCLS, "filler")
				full = r.peer(p).AddTCX(filler) != nil
			}
			r.cfg.TCMode = kernel.TCX
		default:
			r.must(r.peer(p).AddFilter(cni, 2, unix.ETH_P_IP))
			r.cfg.TCPriority = 2
		}
		r.upgrade()
		r.wantError(r.attach(p, backend.TC), nil, "eth0: peer-tc-ingress")
		report := r.inspect(p)
		if _, leaked := r.leaks(p, p.Veths[0]); leaked || !report.Protected() || report.Hooks[1].Found.ID != uint32(old) {
			r.Fatalf("want the old program %d at work; leaked: %t, %+v", old, leaked, report)
		}
	})
}

func TestPlainIngressQdisc(t *testing.T) {
	r := newRig(t)
	p := r.pod(1)
	r.must(r.node.Netlink.QdiscAdd(&netlink.Ingress{QdiscAttrs: netlink.QdiscAttrs{LinkIndex: p.Veths[0].Peer, Parent: netlink.HANDLE_INGRESS}}))
	r.cfg.TCMode = kernel.TCClsBPF
	r.start()
	r.wantCurrent(r.enroll(p))

	r.cfg.TCPeerEgress = r.cfg.TC
	r.start()
	r.wantError(r.attach(p, backend.TC), nil, "eth0: peer-tc-egress: the interface has a plain ingress qdisc")
	r.wantConditions(p, backend.Current, backend.Current, backend.Missing)
	r.wantCurrent(p)
	r.remove(p)
	r.wantBare(p)
}

func TestPriorityTakenByAnotherKind(t *testing.T) {
	r := newRig(t)
	p := r.pod(1)
	cni, cniID := r.passProgram(ebpf.SchedCLS, "cni")
	r.must(r.peer(p).AddFilter(cni, 1, unix.ETH_P_IP))
	r.cfg.TCMode = kernel.TCClsBPF
	r.start()
	r.wantError(r.attach(p, backend.TC), nil, `priority 1 is taken by the bpf filter "cni"`, "TCPriority")
	r.wantTC(r.peer(p), cniID)
}

func TestOrderOnTheHook(t *testing.T) {
	eachTCMode(t, func(r *rig) {
		cni, cniID := r.passProgram(ebpf.SchedCLS, "cni")
		add := func(p *testnet.Pod) *testnet.Pod {
			if r.cfg.TCMode == kernel.TCX {
				r.must(r.peer(p).AddTCX(cni))
			} else {
				r.must(r.peer(p).AddFilter(cni, 1, unix.ETH_P_ALL))
			}
			return p
		}
		check := func(p *testnet.Pod, ahead ...backend.Program) {
			r.Helper()
			order := []ebpf.ProgramID{r.programs.TCID, cniID}
			if len(ahead) > 0 {
				slices.Reverse(order)
			}
			r.wantTC(r.peer(p), order...)
			if diff := cmp.Diff(ahead, r.inspect(p).Hooks[1].Ahead); diff != "" {
				r.Errorf("Ahead (-want +got):\n%s", diff)
			}
		}
		theirs := backend.Program{ID: uint32(cniID), Name: "cni"}
		r.start()
		first := r.enroll(add(r.pod(1)))
		check(first)
		check(add(r.enroll(r.pod(1))), theirs)
		r.upgrade()
		check(r.enroll(first))

		r.cfg.TCXLast = true
		r.cfg.TCPriority = 2
		r.start()
		check(r.enroll(add(r.pod(1))), theirs)
	})
}

func TestChangeFromXDPToTCLeavesNoGap(t *testing.T) {
	eachTCMode(t, func(r *rig) {
		r.start()
		p := r.enroll(r.pod(1))
		r.load()
		r.cfg.XDP = nil
		r.cfg.TCPodIngress = r.programs.TC
		r.start()
		for _, part := range setUp {
			r.must(r.attach(p, part))
			if in, _ := r.leaks(p, p.Veths[0]); in {
				r.Fatalf("forbidden packets reach the pod after the part %s", part)
			}
		}
		r.wantXDP(p, p.Veths[0], 0)
		r.wantConditions(p, backend.Current, backend.Current, backend.Current)
	})
}
