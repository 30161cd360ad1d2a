package backendtest

import "github.com/podenroll/podenroll/backend"

func restart(n *node) {
	p := n.enroll(n.create(2))
	before := n.truth(p)
	n.must("crash", n.world.Crash())
	if after := n.truth(p); after != before {
		n.Fatalf("a crash changed the kernel\nfrom %+v\n  to %+v", before, after)
	}
	n.start("v1")
	n.wantList(p)
	if before.ControlOpaque {
		n.wantCondition(p, backend.Control, backend.Missing)
		n.attach(p, backend.Control)
	}
	n.wantEnforced(p)
}

func upgrade(n *node) {
	p := n.enroll(n.create(2))
	n.start("v2")
	for _, part := range n.used(p) {
		n.wantCondition(p, part, backend.Outdated)
		n.attach(p, part)
		if got, want := n.hookTruth(p, part), (backend.HookTruth{Covered: 2, Current: 2, Program: "v2"}); got != want {
			n.Fatalf("%s is %+v, want %+v", part, got, want)
		}
	}
	n.enroll(p)
	n.start("v3")
	n.remove(p)
}

func crashBetweenParts(n *node) {
	for done := 1; done < len(setUp); done++ {
		resumed, removed := n.create(1), n.create(1)
		n.attach(resumed, setUp[:done]...)
		n.attach(removed, setUp[:done]...)
		n.start("v2")
		n.remove(removed.withoutSandbox())
		n.enroll(resumed)

		n.detach(resumed, tearDown[:done]...)
		n.start("v1")
		n.wantList(resumed)
		n.remove(resumed.withoutSandbox())
	}
}

func reboot(n *node) {
	old := n.enroll(n.create(1))
	n.must("reboot", n.world.Reboot())
	n.start("v1")
	n.wantList()
	n.enroll(n.createAs(old.UID, 1))
}

func newSandbox(n *node) {
	old := n.enroll(n.create(2))
	p := n.createAs(old.UID, 1)
	if p.sandbox.Cookie == old.sandbox.Cookie {
		n.Fatal("the new sandbox has the old one's cookie")
	}
	// The old sandbox's path now leads to the new one.
	if report := n.inspect(old); report.Running {
		n.Fatalf("the old sandbox is reported as running: %+v", report)
	}
	n.wantError("Attach to the old sandbox", n.daemon.Attach(n.Context(), old.UID, old.sandbox, backend.Control), backend.ErrNoSandbox)
	if report := n.inspect(p); report.Protected() {
		n.Fatalf("the new sandbox is reported as protected: %+v", report)
	}
	n.enroll(p)

	// A teardown also covers the sandboxes that the caller does not name.
	n.attach(n.createAs(old.UID, 1), backend.Control)
	n.remove(old)
}

func sandboxGone(n *node) {
	p := n.enroll(n.create(2))
	n.must("destroy the sandbox", n.world.DestroySandbox(p.UID))
	if report := n.inspect(p); report.Running || !report.Owned() {
		n.Fatalf("want leftovers of a sandbox that is gone: %+v", report)
	}
	for _, part := range setUp {
		n.wantError("Attach "+part.String(), n.daemon.Attach(n.Context(), p.UID, p.sandbox, part), backend.ErrNoSandbox)
	}
	n.remove(p)
	n.detach(p, tearDown...)
	n.detach(p.withoutSandbox(), tearDown...)
	n.wantClean(p)
}

func orphans(n *node) {
	runs, gone := n.enroll(n.create(1)).withoutSandbox(), n.enroll(n.create(1)).withoutSandbox()
	// Without its programs, nothing but the marker leads to this one.
	bare := n.enroll(n.create(1)).withoutSandbox()
	for _, part := range hooks {
		n.must("tamper", n.world.Tamper(bare.UID, part))
	}
	n.must("crash", n.world.Crash())
	n.must("destroy the sandbox", n.world.DestroySandbox(gone.UID))
	n.start("v2")
	n.wantList(runs, gone, bare)
	for _, p := range []pod{runs, gone, bare} {
		if got, want := n.inspect(p).Running, p.UID != gone.UID; got != want {
			n.Fatalf("Running is %t for %s, want %t", got, p.UID, want)
		}
		n.remove(p)
	}
}
