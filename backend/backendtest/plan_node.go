package backendtest

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/internal/steptest"
)

// stepName is the name of the one step in a case's plans.
const stepName = "step"

// planNode is one case's test, World, step and daemon. Its helpers fail the test.
type planNode struct {
	*testing.T
	world   backend.PlanWorld
	rig     *steptest.Rig
	plans   map[string][]backend.PartSpec
	daemon  backend.Dataplane
	created byte
}

// planPod is a pod with the sandbox that it had last.
type planPod struct {
	backend.Target
	sandbox backend.Sandbox
}

func newPlanNode(t *testing.T, world backend.PlanWorld, kit backend.StepKit, plans map[string][]backend.PartSpec) *planNode {
	t.Helper()
	n := &planNode{T: t, world: world, plans: plans}
	var err error
	n.rig, err = steptest.New(kit, func(_, fault string) { t.Fatal(fault) })
	n.must("the kit", err)
	n.restart()
	return n
}

func (n *planNode) must(what string, err error) {
	n.Helper()
	if err != nil {
		n.Fatalf("%s: %v", what, err)
	}
}

// restart kills the daemon, and starts one whose step remembers nothing.
func (n *planNode) restart() {
	n.Helper()
	var err error
	n.daemon, err = n.world.StartPlans("v1", n.plans, map[string]backend.Step{stepName: n.rig.Start()})
	n.must("start a daemon", err)
}

func (n *planNode) newIPs() []netip.Addr {
	n.created++
	return []netip.Addr{netip.AddrFrom4([4]byte{10, 0, 0, n.created}), netip.AddrFrom16([16]byte{0: 0xfd, 15: n.created})}
}

func (n *planNode) create(name string, ips []netip.Addr) *planPod {
	n.Helper()
	app, _, _ := strings.Cut(name, "-") // web-1 and web-2 share their service account
	p := &planPod{Target: backend.Target{
		UID: "uid-of-" + name, Namespace: "shop", Name: name,
		Details: &backend.Details{ServiceAccount: app, Labels: map[string]string{"app": app}},
	}}
	n.giveSandbox(p, ips)
	return p
}

// giveSandbox gives a pod that has none a new one.
func (n *planNode) giveSandbox(p *planPod, ips []netip.Addr) {
	n.Helper()
	path, err := n.world.CreateSandbox(p.UID, ips, 1)
	n.must("create a sandbox", err)
	p.IPs = ips
	session := n.daemon.Open(p.Target)
	defer session.Close()
	p.sandbox, err = session.Resolve(n.Context(), backend.Pod{UID: p.UID, IPs: ips, NetnsPath: path})
	n.must("Resolve", err)
}

func (n *planNode) destroy(p *planPod) {
	n.Helper()
	n.must("destroy a sandbox", n.world.DestroySandbox(p.UID))
	n.rig.SandboxGone(p.UID, p.sandbox.Cookie)
}

// orphan returns the pod as a daemon knows it that has only found its leftovers.
func (p *planPod) orphan() *planPod { return &planPod{Target: backend.Target{UID: p.UID}} }

func (n *planNode) inspect(p *planPod) backend.Report {
	n.Helper()
	session := n.daemon.Open(p.Target)
	defer session.Close()
	report, err := session.Inspect(n.Context(), p.sandbox)
	n.must("Inspect", err)
	return report
}

// attempt does as the state machine: it inspects, and makes the changes that are needed, in one
// session. It stops at the first error.
func (n *planNode) attempt(ctx context.Context, p *planPod, wanted bool) error {
	target := p.Target
	target.Leaving = !wanted
	session := n.daemon.Open(target)
	defer session.Close()
	report, err := session.Inspect(ctx, p.sandbox)
	for _, part := range report.Named {
		if err == nil && wanted && !part.Surplus && part.Condition != backend.Current {
			err = session.Attach(ctx, p.sandbox, part.Name)
		}
	}
	for _, part := range slices.Backward(report.Named) {
		if err == nil && part.Owned && (part.Surplus || !wanted) {
			err = session.Detach(ctx, p.sandbox, part.Name)
		}
	}
	return err
}

func (n *planNode) enroll(p *planPod) {
	n.Helper()
	n.must("set the pod up", n.attempt(n.Context(), p, true))
	n.wantEnforced(p)
}

func (n *planNode) wantEnforced(p *planPod) {
	n.Helper()
	report := n.inspect(p)
	if !report.Enforced() || slices.ContainsFunc(report.Named, func(part backend.PartReport) bool { return part.Surplus }) {
		n.Fatalf("Inspect does not find just the plan's parts, each current: %+v", report.Named)
	}
	for _, spec := range n.plans[p.Plan] {
		if !n.has(p, spec.Name) {
			n.Fatalf("%s is not in place", spec.Name)
		}
	}
}

// has asks the World and the kit whether a part does its job.
func (n *planNode) has(p *planPod, name string) bool {
	n.Helper()
	part, builtIn := backend.BuiltIn(name)
	if !builtIn {
		told, _ := n.rig.Told(p.UID, p.sandbox.Cookie)
		return slices.Equal(told.IPs, p.IPs) && n.rig.AllSet(p.UID, p.sandbox.Cookie)
	}
	if part == backend.Control {
		return n.truth(p).Control
	}
	seen, err := n.world.ProbePart(p.UID, part)
	n.must("ProbePart", err)
	return seen
}

func (n *planNode) truth(p *planPod) backend.Truth {
	n.Helper()
	truth, err := n.world.Truth(p.UID)
	n.must("Truth", err)
	return truth
}

func (n *planNode) listed(p *planPod) bool {
	n.Helper()
	uids, err := n.daemon.List(n.Context())
	n.must("List", err)
	return slices.Contains(uids, p.UID)
}

func (n *planNode) remove(p *planPod) {
	n.Helper()
	n.must("tear the pod down", n.attempt(n.Context(), p, false))
	switch {
	case !n.rig.NothingLeft(p.UID):
		n.Fatal("the teardown has ended, and something of the step is left; one whose state outlives a reboot must be a StepLister")
	case !n.truth(p).Clean || n.listed(p):
		n.Fatalf("the teardown has ended, and the pod is still marked or listed: %+v", n.truth(p))
	}
}

var errInjected = errors.New("injected failure")
