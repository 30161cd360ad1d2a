package main

import (
	"context"
	"net/netip"
	"os"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	dynamicfake "k8s.io/client-go/dynamic/fake"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/fake"
	"github.com/podenroll/podenroll/backend/kernel/kerneltest"
	"github.com/podenroll/podenroll/examples/internal/clustertest"
	"github.com/podenroll/podenroll/examples/internal/nodetest"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/kube"
)

func TestMain(m *testing.M) {
	_ = os.Setenv("KUBE_FEATURE_WatchListClient", "false") // the simulated server cannot stream a list
	kerneltest.Main(m)
}

// resources is the simulated server of port policies.
type resources struct {
	*dynamicfake.FakeDynamicClient
	t *testing.T
}

func newResources(t *testing.T) *resources {
	kinds := map[schema.GroupVersionResource]string{portPolicies: "PortPolicyList"}
	r := &resources{t: t, FakeDynamicClient: dynamicfake.NewSimpleDynamicClientWithCustomListKinds(runtime.NewScheme(), kinds)}
	clustertest.WatchFromList(&r.Fake, r.Tracker())
	return r
}

func (r *resources) create(name, app string, port int64) {
	policy := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "example.com/v1", "kind": "PortPolicy", "metadata": map[string]any{"name": name},
		"spec": map[string]any{"podLabels": map[string]any{"app": app}, "openPorts": []any{port}},
	}}
	_, err := r.Resource(portPolicies).Namespace(clustertest.Namespace).Create(r.t.Context(), policy, metav1.CreateOptions{})
	nodetest.Must(r.t, err)
}

func (r *resources) delete(name string) {
	nodetest.Must(r.t, r.Resource(portPolicies).Namespace(clustertest.Namespace).Delete(r.t.Context(), name, metav1.DeleteOptions{}))
}

func TestDecisions(t *testing.T) {
	cluster, server := clustertest.New(t), newResources(t)
	server.create("https", "web", 443)
	server.create("http", "web", 80)
	server.create("again", "web", 80)
	server.create("wrong", "broken", 65536)
	want := map[string]kube.Decision{
		"web":    {Intent: fsm.Wanted, Plan: "[80,443]"},
		"other":  {Intent: fsm.Unwanted},
		"broken": {Intent: fsm.Unknown},
	}
	rules := newPolicies(t.Context(), server)
	for app := range want {
		cluster.Create(app, map[string]string{"app": app})
		if got := decide(rules, cluster.Get(app)); got.Intent != fsm.Unknown {
			t.Errorf("%s, before the policies have synced: got %+v", app, got)
		}
	}
	nodetest.Must(t, rules.watch(t.Context(), func() {}))
	nodetest.Eventually(t, "the policies have synced", rules.synced)
	for app, want := range want {
		if got := decide(rules, cluster.Get(app)); got != want {
			t.Errorf("%s: got %+v, want %+v", app, got, want)
		}
	}
}

func TestPodsFollowThePolicies(t *testing.T) {
	ip := netip.MustParseAddr("10.0.0.1")
	cluster, server, simulated := clustertest.New(t), newResources(t), fake.NewKernel()
	unloaded := make(chan string, 8)
	start := func() (stop func()) {
		plans := map[string][]backend.PartSpec{"[80]": {{Name: "tc"}}, "[80,443]": {{Name: "tc"}}}
		node, err := simulated.StartPlans("v1", plans, nil)
		nodetest.Must(t, err)
		return nodetest.Start(t, func(ctx context.Context) error {
			return enroll(ctx, cluster.Client, options{node: clustertest.Node}, newPolicies(ctx, server), node, func(group string) error {
				unloaded <- group
				return nil
			})
		})
	}
	truth := func() backend.Truth {
		truth, err := simulated.Truth("web")
		nodetest.Must(t, err)
		return truth
	}
	_, err := simulated.CreateSandbox("web", []netip.Addr{ip}, 1)
	nodetest.Must(t, err)
	cluster.Create("web", map[string]string{"app": "web"}, ip)
	stop := start()

	server.create("http", "web", 80)
	nodetest.Eventually(t, "a new policy reaches the pod", func() bool { return truth().TC.Current == 1 })
	server.create("https", "web", 443)
	nodetest.Eventually(t, "a group is unloaded", func() bool { return len(unloaded) > 0 })
	if group := <-unloaded; group != "[80]" {
		t.Errorf("%s was unloaded, want the group that the pod has left", group)
	}

	// No event tells the next daemon that there is no policy.
	stop()
	server.delete("http")
	server.delete("https")
	start()
	nodetest.Eventually(t, "the pod is released", func() bool { return truth().Clean })
	for _, action := range cluster.Client.Actions() {
		if action.Matches("patch", "pods") {
			t.Errorf("a pod was written to: %v", action)
		}
	}
}
