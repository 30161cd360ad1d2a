package backendtest

import (
	"slices"

	"github.com/podenroll/podenroll/backend"
)

func (n *node) runtime() backend.RuntimeWorld {
	n.Helper()
	world, ok := n.world.(backend.RuntimeWorld)
	if !ok {
		n.Skip("the World is no RuntimeWorld")
	}
	return world
}

func (n *node) setAside(p pod) {
	n.Helper()
	cookie, err := n.runtime().SetAside(p.UID)
	n.must("set the sandbox aside", err)
	if cookie != p.sandbox.Cookie {
		n.Fatalf("the World calls the sandbox %d, and the Backend %d", cookie, p.sandbox.Cookie)
	}
}

// wantEnforcedAside checks a sandbox that was set aside.
func (n *node) wantEnforcedAside(p pod) {
	n.Helper()
	truth, err := n.runtime().TruthAside(p.UID, p.sandbox.Cookie)
	n.must("TruthAside", err)
	for _, hook := range []backend.HookTruth{truth.XDP, truth.TC} {
		if !truth.Control || !hook.Unused && hook.Current != truth.Interfaces {
			n.Fatalf("the sandbox that lingers lacks a part: %+v", truth)
		}
	}
}

func (n *node) wantOthers(p pod, want ...pod) {
	n.Helper()
	report, err := n.daemon.Inspect(n.Context(), p.UID, p.sandbox)
	n.must("Inspect", err)
	var got, wanted []uint64
	for _, other := range report.Others {
		got = append(got, other.Cookie)
	}
	for _, other := range want {
		wanted = append(wanted, other.sandbox.Cookie)
	}
	slices.Sort(wanted)
	if !slices.Equal(got, wanted) {
		n.Fatalf("the other sandboxes are %v, want %v", got, wanted)
	}
}

func lingeringSandbox(n *node) {
	old := n.enroll(n.create(2))
	n.setAside(old)
	live := n.enroll(n.createAs(old.UID, 1))
	n.wantEnforcedAside(old)

	// As after an ADD for the old one that comes late.
	n.attach(old, setUp...)
	n.wantEnforced(live)

	n.start("v2")
	n.wantOthers(live, old)
	n.wantOthers(old, live)
	n.wantOthers(live.withoutSandbox(), old, live)
	n.attach(old, setUp...)
	n.wantEnforcedAside(old)
	n.enroll(live)

	n.must("destroy the old sandbox", n.runtime().DestroyAside(old.UID, old.sandbox.Cookie))
	n.wantOthers(live)
	if report := n.inspect(live); report.Enforced() || !report.Protected() {
		n.Fatalf("want leftovers to clear away, and nothing missing: %+v", report)
	}
	n.enroll(live)

	// A teardown covers those that linger.
	n.setAside(live)
	n.remove(n.enroll(n.createAs(old.UID, 1)))
}

func lingeringWithTheSameIPs(n *node) {
	old := n.enroll(n.create(1))
	if old.NetnsPath == "" {
		n.Skip("the World has no paths")
	}
	n.setAside(old)
	added := backend.Pod{UID: old.UID, IPs: old.IPs, NetnsPath: old.NetnsPath + "-not-there", Added: true}
	_, err := n.daemon.Resolve(n.Context(), added)
	n.wantError("Resolve an ADD whose path leads nowhere", err, backend.ErrNoSandbox)

	path, err := n.world.CreateSandbox(old.UID, old.IPs, 1)
	n.must("create a sandbox", err)
	_, err = n.daemon.Resolve(n.Context(), added)
	n.wantError("Resolve it again, beside a sandbox that is not marked", err, backend.ErrNoSandbox)

	added.NetnsPath = path
	sandbox, err := n.daemon.Resolve(n.Context(), added)
	n.must("Resolve", err)
	if sandbox.Cookie == old.sandbox.Cookie {
		n.Fatal("an ADD for the new sandbox found the old one")
	}

	added.NetnsPath = old.NetnsPath
	sandbox, err = n.daemon.Resolve(n.Context(), added)
	n.must("Resolve", err)
	if sandbox.Cookie != old.sandbox.Cookie {
		n.Fatal("an ADD for the old sandbox found the new one")
	}
}

func reusedIP(n *node) {
	world := n.runtime()
	stale := n.enroll(n.create(1))
	n.must("destroy the sandbox", world.DestroySandbox(stale.UID))
	heir := pod{Pod: backend.Pod{UID: "ffffffff-0000-4000-8000-000000000000", IPs: stale.IPs}}
	var err error
	heir.NetnsPath, err = world.CreateSandbox(heir.UID, heir.IPs, 1)
	n.must("create a sandbox", err)
	n.must("start a process", world.StartProcess(heir.UID))

	_, err = n.daemon.Resolve(n.Context(), stale.Pod)
	n.wantError("Resolve by an IP that another pod has now", err, backend.ErrNoSandbox)
	heir.sandbox, err = n.daemon.Resolve(n.Context(), heir.Pod)
	n.must("Resolve", err)
	n.enroll(heir)
	n.remove(stale)
	n.wantEnforced(heir)
}
