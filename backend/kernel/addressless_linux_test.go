package kernel_test

import (
	"testing"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/internal/testnet"
)

// These sandboxes are as gVisor leaves them. Package test/network runs gVisor itself.

// addressless returns a pod whose IPs are on no interface.
func (r *rig) addressless() *testnet.Pod {
	r.Helper()
	uid, ips := newIdentity()
	p, err := r.node.NewPod(uid, nil, 1)
	r.must(err)
	p.IPs = ips
	return p
}

func (r *rig) startWithAllResolvers() {
	r.Helper()
	r.startWith(kernel.FromPath(), kernel.FromProc(""), kernel.FromNetnsDirs(r.node.NetnsDir))
}

func added(p *testnet.Pod) backend.Pod {
	return backend.Pod{UID: p.UID, IPs: p.IPs, NetnsPath: p.NetnsPath, Added: true}
}

func TestWhoVouchesForASandboxWithoutAnAddress(t *testing.T) {
	eachWrapping(t, func(r *rig) {
		r.startWithAllResolvers()
		byADD, byCgroup := r.addressless(), r.addressless()
		r.wantUnresolved(byADD.Pod, backend.ErrNoSandbox) // a path may be stale
		r.must(enroll(r.Context(), r.daemon, added(byADD)))

		r.wantUnresolved(pathless(byCgroup), backend.ErrNoSandbox)
		r.process(byCgroup, r.pod(0)) // as gVisor's file server, in a namespace of its own
		process := r.process(byCgroup, byCgroup)
		r.must(enroll(r.Context(), r.daemon, pathless(byCgroup)))
		r.must(process.Stop())

		// Now only their markers vouch, and one has lost its path.
		r.startWithAllResolvers()
		r.wantResolved(pathless(byADD), byADD)
		r.wantResolved(pathless(byCgroup), byCgroup)

		r.must(byADD.Netlink.LinkDel(testnet.Link(byADD.Veths[0].Index))) // as the CNI's DEL does
		r.wantUnresolved(pathless(byADD), backend.ErrNoSandbox)
	})
}

func TestSandboxWithoutAnAddressNeedsOneSearch(t *testing.T) {
	r := newRig(t)
	proc := kernel.FromProc("")
	r.startWith(kernel.FromPath(), proc)
	p := r.addressless()
	r.must(enroll(r.Context(), r.daemon, added(p)))
	r.wantResolved(pathless(p), p)
	before := kernel.Scans(proc)
	r.wantResolved(pathless(p), p)
	if after := kernel.Scans(proc); before == 0 || after != before {
		t.Errorf("%d scans, and %d after the next check", before, after)
	}
}

func TestSandboxWithoutAnAddressIsNotAVisitors(t *testing.T) {
	r := newRig(t)
	r.startWithAllResolvers()
	p, visitor := r.addressless(), r.addressless()
	r.process(p, p)
	late := added(visitor)
	late.NetnsPath = p.NetnsPath
	r.wantUnresolved(late, backend.ErrNoSandbox)

	visit := r.process(visitor, p)
	r.wantUnresolved(pathless(visitor), backend.ErrNoSandbox)
	r.must(visit.Stop())
	r.must(enroll(r.Context(), r.daemon, pathless(p)))

	r.process(visitor, p)
	r.wantUnresolved(pathless(visitor), backend.ErrConflict, p.UID)
	r.wantResolved(pathless(p), p)
}

func TestMarkerWithoutAnAddressDoesNotHideTheNextSandbox(t *testing.T) {
	r := newRig(t)
	r.startWithAllResolvers()
	for name, c := range map[string]struct {
		next *testnet.Pod
		// process tells that the pod has one in the next sandbox.
		process, restart bool
	}{
		"with an address":                {next: r.pod(1)},
		"with an address, after a start": {next: r.pod(1), restart: true},
		"with a process":                 {next: r.addressless(), process: true},
		"with a process, after a start":  {next: r.addressless(), process: true, restart: true},
	} {
		t.Log(name)
		old := r.addressless()
		r.must(enroll(r.Context(), r.daemon, added(old)))
		r.wantResolved(pathless(old), old)
		_, unseen := newIdentity()
		r.wantUnresolved(backend.Pod{UID: old.UID, IPs: unseen}, backend.ErrNoSandbox)
		if c.process {
			r.process(old, c.next)
		}
		if c.restart {
			r.startWithAllResolvers()
		}
		r.wantResolved(backend.Pod{UID: old.UID, IPs: c.next.IPs}, c.next)
	}
}

func TestCgroupOutranksALeakedIP(t *testing.T) {
	r := newRig(t)
	r.startWithAllResolvers()
	p, leaked := r.addressless(), r.pod(1)
	p.IPs = leaked.IPs
	r.process(p, p)
	r.wantResolved(pathless(p), p)

	r.process(p, r.addressless())
	r.wantUnresolved(pathless(p), nil, "several network namespaces without an address")
}

func TestSandboxTakenByAStaleIPIsGivenBackWithoutItsAddress(t *testing.T) {
	r := newRig(t)
	r.startWithAllResolvers()
	p := r.pod(1)
	uid, _ := newIdentity()
	stale := backend.Pod{UID: uid, IPs: p.IPs}
	r.must(enroll(r.Context(), r.daemon, stale))

	addresses, err := p.Netlink.AddrList(testnet.Link(p.Veths[0].Index), 0)
	r.must(err)
	for _, address := range addresses {
		r.must(p.Netlink.AddrDel(testnet.Link(p.Veths[0].Index), &address))
	}
	r.process(p, p)
	r.process(p, r.pod(0))
	r.wantUnresolved(pathless(p), backend.ErrConflict, uid)
	r.wantUnresolved(stale, backend.ErrNoSandbox)
	r.must(remove(r.Context(), r.daemon, uid, backend.Sandbox{}))
	r.must(enroll(r.Context(), r.daemon, pathless(p)))
}
