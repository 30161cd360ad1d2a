package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/podenroll/podenroll/gate"
)

// NewGateCollector returns the metrics of the pods that have gone round a gate. Pass a
// kube.Enroller's GateStats.
func NewGateCollector(stats func() gate.Stats) prometheus.Collector { return gateCollector(stats) }

type gateCollector func() gate.Stats

func (c gateCollector) Describe(ch chan<- *prometheus.Desc) { prometheus.DescribeByCollect(c, ch) }

func (c gateCollector) Collect(ch chan<- prometheus.Metric) {
	s, out := c(), sink(ch)
	out.counter("ungated_starts_total", "Sandboxes of wanted pods that started without passing the gate.", s.Ungated)
	out.counter("pods_without_ip_total", "Wanted pods that were on the node for long with no IP in their status, and had not come to the gate.", s.WithoutIP)
}
