package backendtest

import (
	"context"
	"net/netip"
	"sync"

	"github.com/podenroll/podenroll/backend"
)

func resolve(n *node) {
	a, b := n.create(1), n.create(1)
	if a.sandbox.Cookie == 0 || a.sandbox.Cookie == b.sandbox.Cookie {
		n.Fatalf("the cookies are %d and %d", a.sandbox.Cookie, b.sandbox.Cookie)
	}
	for _, ip := range a.IPs {
		one := a.Pod
		one.IPs = []netip.Addr{netip.MustParseAddr("10.255.0.1"), ip}
		sandbox, err := n.daemon.Resolve(n.Context(), one)
		n.must("Resolve by "+ip.String(), err)
		if sandbox.Cookie != a.sandbox.Cookie {
			n.Fatalf("by %s the cookie is %d, want %d", ip, sandbox.Cookie, a.sandbox.Cookie)
		}
	}
	n.wantList()

	n.must("destroy the sandbox", n.world.DestroySandbox(a.UID))
	_, err := n.daemon.Resolve(n.Context(), a.Pod)
	n.wantError("Resolve a sandbox that is gone", err, backend.ErrNoSandbox)
}

func resolveNeedsAnIP(n *node) {
	p := n.create(1)
	for _, ips := range [][]netip.Addr{{netip.MustParseAddr("10.255.0.1")}, nil} {
		p.IPs = ips
		_, err := n.daemon.Resolve(n.Context(), p.Pod)
		n.wantError("Resolve a namespace that holds none of the pod's IPs", err, backend.ErrNoSandbox)
	}
}

func conflict(n *node) {
	owner := n.enroll(n.create(1))
	intruder := owner
	intruder.UID = "ffffffff-0000-4000-8000-000000000000"

	if _, err := n.daemon.Resolve(n.Context(), intruder.Pod); owner.NetnsPath != "" {
		n.wantError("Resolve another pod's sandbox", err, backend.ErrConflict)
	} else if err == nil { // a search by cgroup never comes across it
		n.Fatal("Resolve returned another pod's sandbox")
	}
	for _, part := range setUp {
		n.wantError("Attach "+part.String(), n.daemon.Attach(n.Context(), intruder.UID, owner.sandbox, part), backend.ErrConflict)
	}
	if report := n.inspect(intruder); report.Running {
		n.Fatalf("another pod's sandbox counts as this one's: %+v", report)
	}
	n.detach(intruder, tearDown...)
	n.wantEnforced(owner)
	n.wantList(owner)
}

func podsAreIndependent(n *node) {
	a, b, c := n.create(1), n.create(1), n.create(1)
	n.enroll(b)
	n.enroll(a)
	n.wantList(a, b)
	n.wantClean(c)
	n.detach(c, tearDown...)
	n.remove(a)
	n.wantEnforced(b)
}

func concurrentPods(n *node) {
	pods := make([]pod, 6)
	for i := range pods {
		pods[i] = n.create(1)
	}
	all := func(call func(context.Context, string, backend.Sandbox, backend.Part) error, parts []backend.Part) {
		var wg sync.WaitGroup
		for _, p := range pods {
			wg.Add(1)
			go func() {
				defer wg.Done()
				for _, part := range parts {
					if err := call(n.Context(), p.UID, p.sandbox, part); err != nil {
						n.Errorf("%s of %s: %v", part, p.UID, err)
					}
				}
			}()
		}
		wg.Wait()
	}
	all(n.daemon.Attach, setUp)
	for _, p := range pods {
		n.wantEnforced(p)
	}
	all(n.daemon.Detach, tearDown)
	for _, p := range pods {
		n.wantClean(p)
	}
}

func awkwardUIDs(n *node) {
	var pods []pod
	for _, uid := range []string{"..", "../../x", "a.b", "a%2Eb", "A@1 é\n"} {
		pods = append(pods, n.enroll(n.createAs(uid, 1)))
	}
	n.start("v1")
	n.wantList(pods...)
	for _, p := range pods {
		n.remove(p.withoutSandbox())
	}
}

func endedContext(n *node) {
	p := n.create(1)
	ctx, cancel := context.WithCancel(n.Context())
	cancel()
	for _, part := range setUp {
		n.wantError("Attach "+part.String(), n.daemon.Attach(ctx, p.UID, p.sandbox, part), context.Canceled)
	}
	n.wantClean(p)
}
