package metrics_test

import (
	"context"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/fake"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/metrics"
)

// switchStep is a step for one pod.
type switchStep struct{ on bool }

func (s *switchStep) Inspect(context.Context, backend.StepPod) (backend.Finding, error) {
	if s.on {
		return backend.Finding{Condition: backend.Current, Owned: true}, nil
	}
	return backend.Finding{}, nil
}

func (s *switchStep) Ensure(context.Context, backend.StepPod) error {
	s.on = true
	return nil
}

func (s *switchStep) Remove(context.Context, backend.StepPod) error {
	s.on = false
	return nil
}

func withPlans(n *node, config *fsm.Config) {
	dataplane, err := n.kernel.StartPlans("v1",
		map[string][]backend.PartSpec{"gold": {{Name: "xdp"}, {Name: "ipset"}}, "silver": {{Name: "xdp"}, {Name: "rules"}}},
		map[string]backend.Step{"ipset": &switchStep{}, "rules": &switchStep{}})
	n.must(err)
	config.Backend, config.Dataplane = nil, dataplane
}

func TestNamedPartsShowInMetricsAndStatus(t *testing.T) {
	onNodeWith(t, withPlans, func(t *testing.T, n *node) {
		pod := n.pod("shop/web")
		pod.Plan = "gold"
		n.update(pod)
		n.kernel.Fail(fake.Fault{Op: "rules.attach", Err: syscall.ETIMEDOUT})
		pod.Plan = "silver"
		n.update(pod)
		n.advance(time.Second)
		n.expect("while the new plan fails", map[string]float64{
			`call_duration_seconds_count{op="ipset.attach"}`: 1, `retries_total{class="transient",op="ipset.attach"}`: 0,
			`call_duration_seconds_count{op="rules.attach"}`: 4, `retries_total{class="transient",op="rules.attach"}`: 4,
			"would_change_pods": 0, "observing": 0,
		})
		got := n.status("web").Pods[0]
		want := []metrics.Part{
			{Name: "xdp", Condition: "current", Owned: true},
			{Name: "rules", Condition: "missing"},
			{Name: "ipset", Owned: true, Surplus: true},
		}
		if diff := cmp.Diff(want, got.NamedParts); diff != "" || got.Plan != "silver" {
			t.Errorf("the plan is %q; its parts (-want +got):\n%s", got.Plan, diff)
		}
	})
}

// oddNames is a dataplane, and its one session, whose only part has a name that is not UTF-8.
type oddNames struct {
	backend.Dataplane
	backend.Session
}

func (d oddNames) Open(target backend.Target) backend.Session {
	return oddNames{Session: d.Dataplane.Open(target)}
}

func (oddNames) Inspect(context.Context, backend.Sandbox) (backend.Report, error) {
	return backend.Report{Running: true, Named: []backend.PartReport{{PartSpec: backend.PartSpec{Name: "a\xff"}}}}, nil
}

func (oddNames) Attach(context.Context, backend.Sandbox, string) error { return syscall.ETIMEDOUT }

func TestAPartsNameStaysTextInALabel(t *testing.T) {
	edit := func(n *node, config *fsm.Config) {
		config.Backend, config.Dataplane = nil, oddNames{Dataplane: backend.FromBackend(n.dataplane)}
	}
	onNodeWith(t, edit, func(_ *testing.T, n *node) {
		n.update(n.pod("shop/web"))
		n.expect("after one call", map[string]float64{`retries_total{class="transient",op="\"a\\xff.attach\""}`: 1})
	})
}

func TestAnObserverIsReadyAndTellsWhatItWouldDo(t *testing.T) {
	observe := func(n *node, config *fsm.Config) {
		withPlans(n, config)
		config.Observe = true
	}
	onNodeWith(t, observe, func(t *testing.T, n *node) {
		pod := n.pod("shop/web")
		pod.Plan = "gold"
		n.update(pod)
		n.expectChecks("before the sync", "503 the list of pods is not complete yet", "503 the list of pods is not complete yet")
		n.Synced()
		n.expectChecks("after it", "200 ok", "200 ok")
		n.expect("observing", map[string]float64{"would_change_pods": 1, "observing": 1, "unenforced_pods": 1})
		status := n.status("web")
		want := []backend.Op{"xdp.attach", "ipset.attach", "annotate"}
		if diff := cmp.Diff(want, status.Pods[0].Would); diff != "" || !status.Observing || status.WouldChange != 1 {
			t.Errorf("%+v (-want +got):\n%s", status, diff)
		}
	})
}
