package network

import (
	"strings"
	"testing"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/internal/testnet"
)

// mirror has a filter on a plain ingress qdisc send all that one interface receives out of another.
func (r *rig) mirror(in *netlink.Handle, from, to int) {
	r.Helper()
	handle := netlink.MakeHandle(0xffff, 0)
	r.must(in.QdiscAdd(&netlink.Ingress{QdiscAttrs: netlink.QdiscAttrs{LinkIndex: from, Parent: netlink.HANDLE_INGRESS, Handle: handle}}))
	r.must(in.FilterAdd(&netlink.U32{
		FilterAttrs: netlink.FilterAttrs{LinkIndex: from, Parent: handle, Protocol: unix.ETH_P_ALL},
		Actions:     []netlink.Action{netlink.NewMirredAction(to)},
	}))
}

// mirred delivers by filters on the peers, without any program.
func mirred(r *rig, pod, other *testnet.Pod, _ int) {
	r.must(pod.AddVeth())
	r.must(other.AddVeth())
	r.onLink(pod, other)
	r.mirror(r.node.Netlink, pod.Veths[0].Peer, other.Veths[0].Peer)
	r.mirror(r.node.Netlink, other.Veths[0].Peer, pod.Veths[0].Peer)
}

func TestGenericXDPBehindAMirredFilter(t *testing.T) {
	sendersShaper := func(r *rig, pod, other *testnet.Pod, mtu int) {
		routed(r, pod, other, mtu)
		r.must(r.shape(other))
	}
	for name, c := range map[string]struct {
		build builder
		mode  kernel.XDPMode
		want  backend.Verdict
	}{
		"to the peer":              {mirred, kernel.XDPGeneric, backend.Doubtful},
		"to the peer, driver mode": {mirred, kernel.XDPDriver, backend.Covered},
		"to the ifb of the sender": {sendersShaper, kernel.XDPGeneric, backend.Covered},
	} {
		t.Run(name, func(t *testing.T) {
			r, pod, other := on(t, c.build)
			if n := r.leaked(other, pod); n != burst {
				t.Fatalf("without a program %d of %d forbidden packets arrive", n, burst)
			}
			h := r.enforce(r.start(kernel.Config{XDP: r.programs.XDP, XDPMode: c.mode}), pod).Hooks[0]
			leaked := r.leaked(other, pod)
			t.Logf("%s, and %d of %d forbidden packets pass", h.Verdict, leaked, burst)
			if covered := c.want == backend.Covered; h.Verdict != c.want || covered && leaked > 0 || covered == strings.Contains(h.Cause, "mirred") {
				t.Errorf("want %s; the cause is %q", c.want, h.Cause)
			}
		})
	}
}

// Kata Containers joins the pod's eth0 to a VM's tap in this way. A veth into a nested
// namespace stands for the tap and the guest.
func TestAGuestBehindRedirectingFilters(t *testing.T) {
	for _, mode := range mechanisms() {
		t.Run(string(mode), func(t *testing.T) {
			r, pod, other := on(t, bridged)
			guest := r.namespace(0)
			guest.IPs = pod.IPs
			tap, guestsEnd := r.addPair(pod, guest, "tap0").Attrs().Index, r.bringUp(guest, "tap0").Attrs().Index
			r.must(guest.AddIPs(guestsEnd, guest.IPs...))
			r.must(guest.Netlink.RouteAdd(&netlink.Route{LinkIndex: guestsEnd, Scope: netlink.SCOPE_LINK, Dst: only(other.IPs[0])}))
			r.mirror(pod.Netlink, pod.Veths[0].Index, tap)
			r.mirror(pod.Netlink, tap, pod.Veths[0].Index)
			if in, out := r.leaked(other, guest), r.leaked(guest, other); in != burst || out != burst {
				t.Fatalf("without a program %d and %d of %d forbidden packets arrive", in, out, burst)
			}
			cfg := kernel.Config{Inbound: r.programs.TC, Outbound: r.programs.TC, TCMode: mode, Strict: true}
			cfg.Interfaces = func(i kernel.Interface) bool { return i.HostPeer }
			r.wantHook(r.enforce(r.start(cfg), pod), "peer-tc-ingress", string(mode))
			if in, out := r.leaked(other, guest), r.leaked(guest, other); in > 0 || out > 0 {
				t.Errorf("%d forbidden packets reach the guest, and %d leave it", in, out)
			}
		})
	}
}
