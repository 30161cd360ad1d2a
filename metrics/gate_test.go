package metrics_test

import (
	"maps"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/podenroll/podenroll/gate"
	"github.com/podenroll/podenroll/metrics"
)

func TestTheGatesCountersFollowItsStats(t *testing.T) {
	var stats gate.Stats
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(metrics.NewGateCollector(func() gate.Stats { return stats }))
	stats = gate.Stats{Ungated: 3, WithoutIP: 2}
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	got := map[string]float64{}
	for _, family := range families {
		got[family.GetName()] = family.GetMetric()[0].GetCounter().GetValue()
	}
	if want := map[string]float64{"podenroll_ungated_starts_total": 3, "podenroll_pods_without_ip_total": 2}; !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
