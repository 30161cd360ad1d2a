package main

import (
	"context"
	"net/netip"
	"testing"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/fake"
	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/examples/internal/clustertest"
	"github.com/podenroll/podenroll/examples/internal/nodetest"
	"github.com/podenroll/podenroll/examples/redirector/internal/proxy"
	"github.com/podenroll/podenroll/fsm"
)

func TestEachNewProxyIsHandedThePods(t *testing.T) {
	ip := netip.MustParseAddr("10.0.0.1")
	cluster, simulated := clustertest.New(t), fake.NewKernel()
	rules, host, to := &tables{}, &set{}, &served{}
	cfg := describe(kernel.Config{}, rules, host, to)
	node, err := simulated.StartPlans("v1", map[string][]backend.PartSpec{"": nodetest.Specs(cfg.Plan)}, cfg.Steps)
	nodetest.Must(t, err)
	onStart := make(chan func(), 1)
	o := options{node: clustertest.Node, settings: fsm.Settings{Verify: time.Hour}} // no check comes to help
	nodetest.Start(t, func(ctx context.Context) error {
		return enroll(ctx, cluster.Client, o, node, func(_ context.Context, started func()) { onStart <- started })
	})
	_, err = simulated.CreateSandbox("web", []netip.Addr{ip}, 1)
	nodetest.Must(t, err)
	sandbox, err := simulated.Sandbox("web")
	nodetest.Must(t, err)
	parts := func() [3]bool {
		_, hasRules := rules.get(sandbox.Cookie)
		_, isMember := host.members.get(ip)
		told, _ := to.get(sandbox.Cookie)
		return [3]bool{hasRules, isMember, told == proxy.Sandbox{Cookie: sandbox.Cookie, Namespace: "shop", Name: "web", ServiceAccount: "web"}}
	}
	all := [3]bool{true, true, true}

	cluster.Create("web", map[string]string{"example.com/redirect": "on"}, ip)
	cluster.AwaitAnnotation("web", "example.com/redirect", "enforced")
	if got := parts(); got != all {
		t.Fatalf("the pod is annotated, and has rules, membership and hand-over: %v", got)
	}
	to.Clear()
	(<-onStart)()
	nodetest.Eventually(t, "the new proxy has the pod", func() bool { return parts() == all })

	cluster.Label("web", "example.com/redirect", "off")
	cluster.AwaitAnnotation("web", "example.com/redirect", "")
	nodetest.Eventually(t, "nothing is left", func() bool { return parts() == [3]bool{} })
}
