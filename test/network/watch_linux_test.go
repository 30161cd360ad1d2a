package network

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"github.com/vishvananda/netlink"

	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/internal/testnet"
)

// watch runs the daemon's watcher until stop closes the daemon. It returns once the pod is watched.
func (r *planRig) watch() (awaitHint, stop func()) {
	hints, ended := make(chan string, 100), make(chan error, 1)
	go func() { ended <- r.daemon.Watch(context.Background(), func(uid string) { hints <- uid }) }()
	stop = sync.OnceFunc(func() { r.must(errors.Join(r.daemon.Close(), <-ended)) })
	r.Cleanup(stop)
	awaitHint = func() {
		select {
		case <-hints:
		case <-time.After(time.Minute):
			r.Fatal("no hint has come")
		}
	}
	awaitHint() // the first tells only that the pod is watched from now on
	return awaitHint, stop
}

// wantNoticed gives the pod a part, and checks that the watcher tells of a drift which lets
// packets pass, and that an attempt then stops them.
func (r *planRig) wantNoticed(part kernel.Part, drift func() error, leaked func() int) {
	r.Helper()
	r.give(part)
	awaitHint, _ := r.watch()
	before := leaked()
	r.must(drift())
	awaitHint()
	drifted := leaked()
	r.give(part)
	if after := leaked(); before != 0 || drifted != burst || after != 0 {
		r.Fatalf("of %d forbidden packets %d pass before the drift, %d after it, and %d after the repair", burst, before, drifted, after)
	}
}

func TestTheWatcherSeesANetkitLinkDetached(t *testing.T) {
	needTCX(t)
	r := newPlanRig(t, netkit(netlink.NETKIT_MODE_L2), kernel.Config{})
	r.wantNoticed(kernel.Part{Name: "guard", Outbound: r.programs.TC}, func() error {
		pins, _ := filepath.Glob(r.node.BPFFS + "/daemon/programs/parts/*/guard@*")
		pinned, err := link.LoadPinnedLink(pins[0], nil)
		r.must(err)
		defer pinned.Close()
		if info, err := pinned.Info(); err != nil || info.Netkit() == nil {
			return errors.Join(err, errors.New("the link is not on a netkit's hook"))
		}
		return testnet.DetachLink(pinned)
	}, func() int { return r.leaked(r.pod, r.other) })
}

// No interface of the host leads to such a pod, so the host has no number for its namespace.
func TestTheWatcherSeesAFilterRemovedFromAMacvlan(t *testing.T) {
	r := newPlanRig(t, onUplink(`"type": "macvlan", "mode": "bridge"`), kernel.Config{TCMode: kernel.TCClsBPF})
	r.wantNoticed(kernel.Part{Name: "guard", Inbound: r.programs.TC}, func() error {
		inner, err := r.pod.Netlink.LinkByName("eth0")
		r.must(err)
		hook := r.pod.Hook(inner.Attrs().Index)
		programs, err := hook.Programs()
		r.must(err)
		return hook.Remove(programs[0])
	}, func() int { return r.leaked(r.other, r.pod) })
}

// The watcher ignores a new qdisc, so it must hear of the end of the one that had the filter.
func TestTheWatcherSeesAQdiscReplaced(t *testing.T) {
	r := newPlanRig(t, onUplink(`"type": "macvlan", "mode": "bridge"`), kernel.Config{TCMode: kernel.TCClsBPF})
	r.wantNoticed(kernel.Part{Name: "guard", Inbound: r.programs.TC}, func() error {
		inner, err := r.pod.Netlink.LinkByName("eth0")
		r.must(err)
		// With another handle than the present one, the request makes a new qdisc.
		return r.pod.Netlink.QdiscReplace(&netlink.Clsact{QdiscAttrs: netlink.QdiscAttrs{
			LinkIndex: inner.Attrs().Index, Parent: netlink.HANDLE_CLSACT, Handle: netlink.MakeHandle(0xfffe, 0),
		}})
	}, func() int { return r.leaked(r.other, r.pod) })
}

func TestTheWatcherSeesACgroupLinkDetached(t *testing.T) {
	r := newCgroupRig(t, "kubepods/burstable/pod%s")
	r.wantNoticed(r.guard("guard", ebpf.AttachCGroupInetEgress), func() error {
		pinned, _ := r.link("guard")
		return testnet.DetachLink(pinned)
	}, r.leakedFromAContainer)
}

func TestACgroupLinkWithoutAPinWaitsForItsRepair(t *testing.T) {
	r := newCgroupRig(t, "kubepods/burstable/pod%s")
	guard := r.guard("guard", ebpf.AttachCGroupInetEgress)
	r.give(guard)
	awaitHint, stop := r.watch()
	pin := filepath.Join(r.node.BPFFS, "daemon/programs/cgroups", r.pod.UID, "guard")
	r.must(os.Remove(pin))
	awaitHint()
	waiting := r.leakedFromAContainer()
	r.give(guard)
	r.wantLinks(1)
	stop()
	if repaired := r.leakedFromAContainer(); waiting != 0 || repaired != 0 {
		t.Fatalf("of %d forbidden packets %d pass without the pin, and %d after the repair", burst, waiting, repaired)
	}

	// The control: without a watcher, the link ends with its pin.
	r.must(os.Remove(pin))
	r.must(testnet.Eventually(func() error {
		if r.leakedFromAContainer() != burst {
			return errors.New("the link is still attached")
		}
		return nil
	}))
}
