package kernel_test

import (
	"net"
	"testing"

	"github.com/vishvananda/netlink"

	"github.com/podenroll/podenroll/backend/kernel"
)

// A veth into a third namespace gives its peer's index just as one to the host
// does. On the host that index is another pod's. The pod has a veth to the host
// too, for without one it would know the host's namespace by no number at all.
func TestPeerInAThirdNamespaceIsNoHostPeer(t *testing.T) {
	eachTCMode(t, func(r *rig) {
		bystander, p, third := r.pod(1), r.pod(1), r.pod(0)
		far := netlink.NewLinkAttrs()
		far.Name = "far"
		far.Index = bystander.Veths[0].Peer
		far.Flags = net.FlagUp
		r.must(third.Netlink.LinkAdd(&netlink.Veth{LinkAttrs: far, PeerName: "near", PeerNamespace: netlink.NsFd(p.FD())}))
		near, err := p.Netlink.LinkByName("near")
		r.must(err)
		r.must(p.Netlink.LinkSetUp(near))

		r.start()
		err = enroll(r.Context(), r.daemon, p.Pod)
		r.wantBare(bystander)
		r.wantError(err, nil, "near: this veth interface has no peer in the host's namespace")
		r.remove(p)

		r.cfg.Interfaces = func(i kernel.Interface) bool { return i.HostPeer }
		r.start()
		r.wantCurrent(r.enroll(p))
		r.wantBare(bystander)
		if hooks := r.inspect(p).Hooks; len(hooks) != 2 {
			r.Errorf("the hooks are %+v, want XDP and TC of eth0", hooks)
		}
	})
}
