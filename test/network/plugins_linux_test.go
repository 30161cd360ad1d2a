package network

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/containernetworking/cni/libcni"
	"github.com/vishvananda/netlink"

	"github.com/podenroll/podenroll/internal/testnet"
)

// runPlugin has a real CNI plugin do its ADD for a pod. Settings are its JSON fields.
func (r *rig) runPlugin(p *testnet.Pod, settings string) error {
	r.Helper()
	list, err := libcni.ConfListFromBytes(fmt.Appendf(nil, `{"cniVersion": "1.0.0", "name": "pods", "plugins": [{%s}]}`, settings))
	r.must(err)
	runtime := libcni.NewCNIConfigWithCacheDir(filepath.SplitList(os.Getenv("CNI_PATH")), r.TempDir(), nil)
	_, err = runtime.AddNetworkList(r.Context(), list, &libcni.RuntimeConf{ContainerID: p.UID, NetNS: p.NetnsPath, IfName: "eth0"})
	return err
}

// connect has a primary plugin give the pods their interfaces and addresses.
func (r *rig) connect(settings string, mtu int, pods ...*testnet.Pod) {
	r.Helper()
	for _, p := range pods {
		ip := p.IPs[0].As4()
		ipam := fmt.Sprintf(`{"type": "static", "addresses": [{"address": "%v/24", "gateway": "10.7.%d.1"}]}`, p.IPs[0], ip[2])
		r.must(r.runPlugin(p, fmt.Sprintf(`%s, "mtu": %d, "ipam": %s`, settings, mtu, ipam)))
		r.noteInterface(p)
	}
}

// noteInterface tells the pod of its eth0. For a pair, the peer is the other end.
func (r *rig) noteInterface(p *testnet.Pod) {
	r.Helper()
	inner, err := p.Netlink.LinkByName("eth0")
	r.must(err)
	p.Veths = nil
	if kind := inner.Type(); kind == "veth" || kind == "netkit" {
		p.Veths = []testnet.Veth{{Name: "eth0", Index: inner.Attrs().Index, Peer: inner.Attrs().ParentIndex}}
	}
}

// shape has the bandwidth plugin limit what a pod sends and receives.
func (r *rig) shape(p *testnet.Pod) error {
	r.Helper()
	peer, err := r.node.Netlink.LinkByIndex(p.Veths[0].Peer)
	r.must(err)
	before, err := r.node.Netlink.LinkList()
	r.must(err)
	r.Cleanup(func() { r.deleteShapersAfter(before) })
	const limits = `"ingressRate": 1000000000, "ingressBurst": 10000000, "egressRate": 1000000000, "egressBurst": 10000000`
	previous := fmt.Sprintf(`{"cniVersion": "1.0.0", "interfaces": [{"name": %q}, {"name": "eth0", "sandbox": %q}]}`, peer.Attrs().Name, p.NetnsPath)
	return r.runPlugin(p, fmt.Sprintf(`"type": "bandwidth", %s, "prevResult": %s`, limits, previous))
}

func (r *rig) deleteShapersAfter(before []netlink.Link) {
	now, err := r.node.Netlink.LinkList()
	r.must(err)
	for _, l := range now {
		if l.Type() == "ifb" && l.Attrs().Index > before[len(before)-1].Attrs().Index {
			r.must(r.node.Netlink.LinkDel(l))
		}
	}
}
