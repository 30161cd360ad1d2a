package backendtest

import (
	"errors"
	"slices"
	"strings"

	"github.com/podenroll/podenroll/backend"
)

func lifecycle(n *node) {
	p := n.create(2)
	if report := n.inspect(p); !report.Running || report.Protected() {
		n.Fatalf("a new sandbox should be running and unprotected: %+v", report)
	}
	n.detach(p, tearDown...)
	n.wantClean(p)

	for _, part := range slices.Concat([]backend.Part{backend.Control}, n.used(p)) {
		n.wantCondition(p, part, backend.Missing)
		n.attach(p, part, part)
		n.wantCondition(p, part, backend.Current)
		n.wantList(p)
	}
	n.wantEnforced(p)
	for _, hook := range n.inspect(p).Hooks {
		if hook.Interface == "" || hook.Point == "" || hook.Mode == "" || hook.Want.ID == 0 || hook.Found != hook.Want || len(hook.Ahead) > 0 {
			n.Errorf("an enforced hook is reported as %+v", hook)
		}
	}

	for _, part := range slices.Backward(n.used(p)) {
		n.detach(p, part, part)
		if finding := n.inspect(p).Parts[part]; finding != (backend.Finding{}) || n.hookTruth(p, part).Covered > 0 {
			n.Fatalf("after Detach, %s is %+v, and in truth %+v", part, finding, n.hookTruth(p, part))
		}
		n.wantList(p)
	}
	n.detach(p, backend.Control, backend.Control)
	n.wantClean(p)
	n.enroll(p)
}

func noInterface(n *node) {
	p := n.create(0)
	_ = n.daemon.Attach(n.Context(), p.UID, p.sandbox, backend.Control) // may refuse, if it is the only part
	for _, part := range n.used(p) {
		n.wantError("Attach "+part.String(), n.daemon.Attach(n.Context(), p.UID, p.sandbox, part), backend.ErrNoInterface)
	}
	if report := n.inspect(p); report.Protected() {
		n.Fatalf("a pod without an interface is reported as protected: %+v", report)
	}
	n.remove(p)
	n.must("add an interface", n.world.AddInterface(p.UID))
	n.enroll(p)
}

func lateInterface(n *node) {
	p := n.enroll(n.create(1))
	n.must("add an interface", n.world.AddInterface(p.UID))
	for _, part := range n.used(p) {
		n.wantCondition(p, part, backend.Missing)
	}
	n.remove(n.enroll(p))
}

func oneInterfaceFails(n *node) {
	p := n.create(3)
	injected := errors.New("injected")
	ctx := backend.WithInterceptor(n.Context(), func(name string, work func() error) error {
		if name == "eth1" {
			return work()
		}
		return injected
	})
	check := func(what string, err error, part backend.Part, covered int) {
		n.Helper()
		const want = "eth0: injected; eth2: injected"
		if !errors.Is(err, injected) || err.Error() != want {
			n.Fatalf("%s %s: got the error %v, want %s", what, part, err, want)
		}
		if got := n.hookTruth(p, part).Covered; got != covered {
			n.Fatalf("after %s %s, %d interfaces are covered, want %d", what, part, got, covered)
		}
		n.wantCondition(p, part, backend.Missing)
	}
	for _, part := range n.used(p) {
		check("Attach", n.daemon.Attach(ctx, p.UID, p.sandbox, part), part, 1)
	}
	n.enroll(p)
	for _, part := range n.used(p) {
		check("Detach", n.daemon.Detach(ctx, p.UID, backend.Sandbox{}, part), part, 2)
	}
	n.remove(p)
}

func tamper(n *node) {
	p := n.enroll(n.create(2))
	parts := n.used(p)
	if !n.truth(p).ControlOpaque {
		parts = append(parts, backend.Control)
	}
	for _, part := range parts {
		n.must("tamper", n.world.Tamper(p.UID, part))
		for other, finding := range n.inspect(p).Parts {
			want := backend.Current
			if backend.Part(other) == part {
				want = backend.Missing
			}
			if finding.Condition != want {
				n.Fatalf("without %s, %s is %s", part, backend.Part(other), finding.Condition)
			}
		}
		n.enroll(p)
	}
	for _, part := range setUp {
		n.must("tamper", n.world.Tamper(p.UID, part))
	}
	n.remove(p)
}

func foreignXDP(n *node) {
	p := n.enroll(n.create(2))
	n.need(p, backend.XDP)
	n.must("attach a foreign program", n.world.SetForeign(p.UID, backend.XDP, true))
	n.wantCondition(p, backend.XDP, backend.Missing)

	err := n.daemon.Attach(n.Context(), p.UID, p.sandbox, backend.XDP)
	n.wantError("Attach", err, backend.ErrOccupied)
	if again := n.daemon.Attach(n.Context(), p.UID, p.sandbox, backend.XDP); again == nil || again.Error() != err.Error() {
		n.Fatalf("the error changed from %v to %v", err, again)
	}
	for _, hook := range n.inspect(p).Hooks {
		if hook.Point == "xdp" && (hook.Found.ID == 0 || hook.Found == hook.Want || !strings.Contains(err.Error(), hook.Found.Name)) {
			n.Fatalf("the report and the error should name the foreign program: %+v, %v", hook, err)
		}
		if hook.Point == "xdp" && hook.Verdict != "" {
			n.Fatalf("the foreign program has a verdict: %+v", hook)
		}
	}
	n.remove(p)
	n.detach(p, tearDown...)
	if truth := n.truth(p); truth.XDP.Foreign != 2 {
		n.Fatalf("the foreign program was removed: %+v", truth)
	}
	n.must("detach the foreign program", n.world.SetForeign(p.UID, backend.XDP, false))
	n.enroll(p)
}

func foreignTC(n *node) {
	early, late := n.create(1), n.create(1)
	n.need(early, backend.TC)
	n.must("attach a foreign program", n.world.SetForeign(early.UID, backend.TC, true))
	n.enroll(early)
	n.enroll(late)
	n.must("attach a foreign program", n.world.SetForeign(late.UID, backend.TC, true))
	n.wantEnforced(late)

	for i, p := range []pod{early, late} {
		ahead := 0
		for _, hook := range n.inspect(p).Hooks {
			ahead += len(hook.Ahead)
		}
		if ahead != i {
			n.Errorf("%d programs are reported ahead of ours, want %d", ahead, i)
		}
	}
	n.start("v2")
	for _, p := range []pod{early, late} {
		n.remove(n.enroll(p))
		if truth := n.truth(p); truth.TC.Foreign != 1 {
			n.Fatalf("the foreign program was removed: %+v", truth)
		}
	}
}
