package backendtest

import (
	"errors"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/internal/steptest"
)

// withPlans starts a daemon with plans and a sound step, in place of the case's own.
func (n *node) withPlans() *planNode {
	n.Helper()
	world, ok := n.world.(backend.PlanWorld)
	if !ok {
		n.Skip("the World is no backend.PlanWorld")
	}
	return newPlanNode(n.T, world, steptest.Table(false), map[string][]backend.PartSpec{
		"":     {{Name: "control"}, {Name: "xdp"}, {Name: stepName}},
		"tc":   {{Name: "tc"}},
		"step": {{Name: stepName}},
	})
}

func planLifecycle(plain *node) {
	n := plain.withPlans()
	p := n.create("web", n.newIPs())
	if report := n.inspect(p); report.Protected() || report.Owned() || len(report.Named) != 3 {
		n.Fatalf("a new pod should lack each of its three parts: %+v", report)
	}
	n.enroll(p)
	if n.truth(p).TC.Covered > 0 {
		n.Fatal("the pod has tc, which its plan does not")
	}
	n.restart()
	n.enroll(p)
	n.remove(p)
}

func planChange(plain *node) {
	n := plain.withPlans()
	p := n.create("web", n.newIPs())
	n.enroll(p)
	p.Plan = "tc"
	session := n.daemon.Open(p.Target)
	n.must("Attach", session.Attach(n.Context(), p.sandbox, "tc"))
	session.Close()
	if !n.has(p, "control") || !n.has(p, "xdp") || !n.has(p, stepName) {
		n.Fatal("an Attach has removed a part of the earlier plan")
	}
	n.restart()
	n.enroll(p)
	if truth := n.truth(p); truth.Control || truth.XDP.Covered > 0 || !n.rig.NothingLeft(p.UID) {
		n.Fatalf("a part of the earlier plan is left: %+v", truth)
	}
}

func unknownPlan(plain *node) {
	n := plain.withPlans()
	p := n.create("web", n.newIPs())
	n.enroll(p)
	p.Plan = "no such plan"
	if err := n.attempt(n.Context(), p, true); !errors.Is(err, backend.ErrUnknownPlan) {
		n.Fatalf("got the error %v, want %v", err, backend.ErrUnknownPlan)
	}
	if !n.has(p, "xdp") || !n.has(p, stepName) {
		n.Fatal("the pod has lost a part")
	}
	n.remove(p)
}

// planOfOnlyAStep shows that a step alone keeps a marker, by which its sandbox is found.
func planOfOnlyAStep(plain *node) {
	n := plain.withPlans()
	p := n.create("web", n.newIPs())
	p.Plan = "step"
	n.enroll(p)
	n.restart()
	if report := n.inspect(p.orphan()); !report.Running || len(report.Others) != 1 || !n.listed(p) {
		n.Fatalf("the marker does not lead to the sandbox: %+v", report)
	}
	n.remove(p.orphan())
}

func stepAfterTheSandbox(plain *node) { removedAfterTheSandbox(plain.withPlans()) }

func stepWithAReusedIP(plain *node) { reusedIPStays(plain.withPlans()) }
