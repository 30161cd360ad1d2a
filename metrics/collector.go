package metrics

import (
	"maps"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
)

// NewCollector returns the machine's metrics, whose names begin with
// "podenroll_". Every series exists from the start, so a rate sees the first
// event, except that a named part's operation gets its own with its first call. To
// register two machines, give each a label with [prometheus.WrapRegistererWith].
func NewCollector(machine *fsm.Machine) prometheus.Collector { return collector{machine} }

type collector struct{ machine *fsm.Machine }

func (c collector) Describe(ch chan<- *prometheus.Desc) { prometheus.DescribeByCollect(c, ch) }

func (c collector) Collect(ch chan<- prometheus.Metric) {
	s, out := c.machine.Stats(), sink(ch)

	pods := describe("pods", "Pods in each state of the lifecycle.", "state")
	for _, state := range fsm.States() {
		ch <- prometheus.MustNewConstMetric(pods, prometheus.GaugeValue, float64(s.Pods[state]), state.String())
	}
	out.gauge("wanted_pods", "Pods that should be enforced.", float64(s.Wanted))
	out.gauge("unenforced_pods", "Wanted pods that have a sandbox and are not enforced.", float64(s.Unenforced))
	out.gauge("doubtful_pods", "Enforced pods in which packets could get past a program of ours.", float64(s.Doubtful))
	out.gauge("annotated_unenforced_pods", "Pods that carry the annotation and are not known to be enforced.", float64(s.FalseClaims))
	out.gauge("would_change_pods", "Pods that a daemon which only observes would change.", float64(s.WouldChange))
	out.gauge("observing", "1 if the daemon only observes.", oneIf(s.Observing))
	out.gauge("oldest_failure_age_seconds", "How long the longest-failing pod has been failing, or 0.", failureAge(&s))
	out.gauge("schedule_lag_seconds", "How late the latest attempt or check is that waits for a worker, or 0.", s.Behind.Seconds())
	out.gauge("ready", "1 once the pod list is complete and each pod on it has had an attempt.", oneIf(s.Ready))
	out.gauge("prune_blocked", "1 while leftovers cannot be listed, and so are not pruned.", oneIf(s.ListErr != nil))

	out.counter("drift_repairs_total", "Times that an enforced pod was found to need a repair.", s.Repairs)
	out.counter("late_checks_total", "Drift checks that came after the verify interval.", s.LateChecks)
	out.counter("pruned_orphans_total", "Vanished pods whose leftovers were removed.", s.Pruned)
	out.counter("dropped_notifications_total", "Transitions and notices that a slow observer or logger missed.", s.Dropped)

	retries := describe("retries_total", "Failed calls, each of which is retried.", "op", "class")
	calls := describe("call_duration_seconds", "Duration of the calls to the dataplane and the API server.", "op")
	counts := retriesByLabel(&s)
	for _, op := range opsOf(&s) {
		for _, class := range classes {
			ch <- prometheus.MustNewConstMetric(retries, prometheus.CounterValue, float64(counts[[2]string{string(op), class}]), opLabel(op), class)
		}
		out.histogram(calls, s.Calls[op], opLabel(op))
	}
	out.histogram(describe("time_to_enforcement_seconds", "Time from learning that a wanted pod's sandbox may be unenforced to seeing it enforced."), s.Enforcement)
}

// opsOf returns the built-in operations, and those of named parts that have been called.
func opsOf(s *fsm.Stats) []backend.Op {
	ops := slices.AppendSeq(fsm.Ops(), maps.Keys(s.Calls))
	for cause := range s.Retries {
		ops = append(ops, cause.Op)
	}
	slices.Sort(ops)
	return slices.Compact(ops)
}

// opLabel quotes a name that Prometheus would refuse, as a daemon's own Dataplane can give.
func opLabel(op backend.Op) string {
	if !utf8.ValidString(string(op)) {
		return strconv.Quote(string(op))
	}
	return string(op)
}

// classes are those of package retry. The first also stands for any that a
// daemon's own classifier makes up, which keeps the label bounded.
var classes = []string{"unclassified", "transient", "permanent"}

func retriesByLabel(s *fsm.Stats) map[[2]string]uint64 {
	counts := map[[2]string]uint64{}
	for cause, n := range s.Retries {
		class := classes[max(slices.Index(classes, string(cause.Class)), 0)]
		counts[[2]string{string(cause.Op), class}] += n
	}
	return counts
}

func failureAge(s *fsm.Stats) float64 {
	if s.FailingSince.IsZero() {
		return 0
	}
	return max(s.Time.Sub(s.FailingSince), 0).Seconds()
}

func oneIf(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("podenroll_"+name, help, labels, nil)
}

type sink chan<- prometheus.Metric

func (s sink) gauge(name, help string, value float64) {
	s <- prometheus.MustNewConstMetric(describe(name, help), prometheus.GaugeValue, value)
}

func (s sink) counter(name, help string, value uint64) {
	s <- prometheus.MustNewConstMetric(describe(name, help), prometheus.CounterValue, float64(value))
}

func (s sink) histogram(desc *prometheus.Desc, h fsm.Histogram, labels ...string) {
	buckets := make(map[float64]uint64, len(h.Buckets))
	for bound, n := range h.Buckets {
		buckets[bound.Seconds()] = n
	}
	s <- prometheus.MustNewConstHistogram(desc, h.Count, h.Sum.Seconds(), buckets, labels...)
}
