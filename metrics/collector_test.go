package metrics_test

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/fake"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/gate"
	"github.com/podenroll/podenroll/internal/bubble"
	"github.com/podenroll/podenroll/metrics"
	"github.com/podenroll/podenroll/retry"
)

// scrape returns the value of every series, by its name and labels without the
// common prefix.
func (n *node) scrape() map[string]float64 {
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(metrics.NewCollector(n.Machine))
	series := map[string]float64{}
	for line := range strings.Lines(get(promhttp.HandlerFor(registry, promhttp.HandlerOpts{}), "/").Body.String()) {
		if !strings.HasPrefix(line, "#") {
			name, text, _ := strings.Cut(strings.TrimSpace(line), " ")
			value, err := strconv.ParseFloat(text, 64)
			n.must(err)
			series[strings.TrimPrefix(name, "podenroll_")] = value
		}
	}
	return series
}

func (n *node) expect(when string, want map[string]float64) {
	n.t.Helper()
	got := n.scrape()
	maps.DeleteFunc(got, func(name string, _ float64) bool { _, ok := want[name]; return !ok })
	if diff := cmp.Diff(want, got); diff != "" {
		n.t.Errorf("%s (-want +got):\n%s", when, diff)
	}
}

func TestMetricsFollowAFailureAndItsRepair(t *testing.T) {
	onNode(t, func(_ *testing.T, n *node) {
		n.withdrawErr = retry.Mark(errors.New("forbidden"), retry.Permanent, 0)
		n.kernel.Fail(fake.Fault{Op: backend.OpTCAttach, UID: "uid-db", Err: syscall.ETIMEDOUT})
		claimed, idle := n.pod("shop/db"), n.pod("shop/idle")
		claimed.Annotated, idle.Intent = true, fsm.Unwanted
		n.update(n.pod("shop/web"), claimed, idle, fsm.Pod{UID: "new", Namespace: "shop", Name: "new", Intent: fsm.Wanted})
		n.expect("before the sync", map[string]float64{"ready": 0})
		n.Synced()
		n.advance(time.Second) // attempts at 0, 100, 300 and 700 ms
		n.expect("failing", map[string]float64{
			`pods{state="Annotated"}`: 1, `pods{state="Failed"}`: 1, `pods{state="Pending"}`: 1, `pods{state="Detaching"}`: 0,
			"wanted_pods": 3, "unenforced_pods": 1, "annotated_unenforced_pods": 1, "oldest_failure_age_seconds": 1, "ready": 1,
			`retries_total{class="transient",op="tc.attach"}`: 4, `retries_total{class="permanent",op="unannotate"}`: 4,
			`retries_total{class="permanent",op="tc.attach"}`: 0, "time_to_enforcement_seconds_count": 1,
		})

		n.kernel.Heal()
		_, release := n.kernel.Hold(backend.OpTCAttach, "uid-db")
		n.advance(2500 * time.Millisecond) // the attempt at 1.5 s hangs for 2 s
		release()
		bubble.Wait()
		n.expect("healed", map[string]float64{
			`pods{state="Annotated"}`: 2, "unenforced_pods": 0, "annotated_unenforced_pods": 0, "oldest_failure_age_seconds": 0,
			`call_duration_seconds_count{op="tc.attach"}`: 6, `call_duration_seconds_sum{op="tc.attach"}`: 2,
			`call_duration_seconds_bucket{op="tc.attach",le="1"}`: 5, `call_duration_seconds_bucket{op="tc.attach",le="5"}`: 6,
			"time_to_enforcement_seconds_count": 2, "time_to_enforcement_seconds_sum": 3.5, "drift_repairs_total": 0,
		})

		n.must(n.kernel.Tamper("uid-web", backend.XDP))
		n.advance(10 * time.Second)
		n.expect("drifted", map[string]float64{"drift_repairs_total": 1, "unenforced_pods": 0})
	})
}

func TestADoubtShowsWhileItLasts(t *testing.T) {
	onNode(t, func(t *testing.T, n *node) {
		n.kernel.LeaveOut(backend.XDP)
		n.update(n.pod("shop/web"), n.pod("shop/db"))
		for _, doubts := range []int{0, 1, 0} {
			n.must(n.kernel.SetForeign("uid-db", backend.TC, doubts == 1))
			n.advance(10 * time.Second)
			n.expect(fmt.Sprint(doubts, " doubts"), map[string]float64{"doubtful_pods": float64(doubts), "unenforced_pods": 0, "drift_repairs_total": 0})
			if s := n.status("db"); s.Doubtful != doubts || s.Pods[0].Doubtful != (doubts == 1) {
				t.Errorf("with %d doubts the status is %+v", doubts, s)
			}
		}
	})
}

func TestMetricsTellOfPruning(t *testing.T) {
	onNode(t, func(t *testing.T, n *node) {
		orphan := n.pod("shop/orphan")
		sandbox, err := n.dataplane.Resolve(t.Context(), backend.Pod{UID: orphan.UID, IPs: orphan.IPs})
		n.must(err)
		n.must(n.dataplane.Attach(t.Context(), orphan.UID, sandbox, backend.Control))
		n.must(n.kernel.DestroySandbox(orphan.UID))
		n.kernel.Fail(fake.Fault{Op: backend.OpList, Err: syscall.EIO, Times: 1})
		n.Synced()
		bubble.Wait()
		n.expect("while the list fails", map[string]float64{"prune_blocked": 1, "pruned_orphans_total": 0})
		n.advance(time.Second)
		n.expect("afterwards", map[string]float64{"prune_blocked": 0, "pruned_orphans_total": 1})
	})
}

func TestMetricsPassPromlint(t *testing.T) {
	onNode(t, func(t *testing.T, n *node) {
		if problems, err := testutil.CollectAndLint(metrics.NewCollector(n.Machine)); err != nil || len(problems) > 0 {
			t.Errorf("%v, %v", problems, err)
		}
	})
}

func TestNoLabelGrowsWithThePods(t *testing.T) {
	onNode(t, func(t *testing.T, n *node) {
		empty := slices.Sorted(maps.Keys(n.scrape()))
		for i := range 250 {
			// Even the class differs from pod to pod, and is no valid label.
			pod := n.pod(fmt.Sprintf("ns-%d/pod-%[1]d", i))
			n.kernel.Fail(fake.Fault{Op: backend.OpXDPAttach, UID: pod.UID, Err: retry.Mark(errors.New(pod.Name), retry.Class("\xff"+pod.Name), 0)})
			n.update(pod)
		}
		if diff := cmp.Diff(empty, slices.Sorted(maps.Keys(n.scrape()))); diff != "" {
			t.Errorf("the series changed (-no pods +250 pods):\n%s", diff)
		}
		n.expect("with made-up classes", map[string]float64{`retries_total{class="unclassified",op="xdp.attach"}`: 250})
	})
}

// The table in the manual is the promise, and its alert rules must keep working.
func TestTheManualHasExactlyTheMetrics(t *testing.T) {
	onNode(t, func(t *testing.T, n *node) {
		manual, err := os.ReadFile("../docs/reference/operations.md")
		n.must(err)
		registry := prometheus.NewRegistry()
		registry.MustRegister(metrics.NewCollector(n.Machine), metrics.NewGateCollector(func() gate.Stats { return gate.Stats{} }))
		families, err := registry.Gather()
		n.must(err)
		served, listed := map[string]string{}, map[string]string{}
		for _, family := range families {
			served[family.GetName()] = strings.ToLower(family.GetType().String())
		}
		for _, row := range regexp.MustCompile("(?m)^\\| `(podenroll_\\w+)[^`]*` \\| (\\w+) ").FindAllStringSubmatch(string(manual), -1) {
			listed[row[1]] = row[2]
		}
		if diff := cmp.Diff(listed, served); diff != "" {
			t.Errorf("(-listed +served):\n%s", diff)
		}
		for _, name := range regexp.MustCompile(`podenroll_\w+`).FindAllString(string(manual), -1) {
			if served[strings.TrimSuffix(name, "_bucket")] == "" {
				t.Errorf("the manual mentions %s, which does not exist", name)
			}
		}
	})
}
