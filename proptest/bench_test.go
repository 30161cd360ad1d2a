package proptest

import (
	"testing"
	"time"

	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/replay"
)

// Each round draws and plays 1,000 histories of the full 50 steps, with the
// checker on. Run it with -cpu 1.
func BenchmarkHistories(b *testing.B) {
	const count = 1000
	generator := histories(fsm.Settings{}, maxSteps-1)
	var drawing time.Duration
	seed, calls := 0, 0
	for b.Loop() {
		for range count {
			start := time.Now()
			s := generator.Example(seed)
			seed++
			drawing += time.Since(start)
			calls += mustPlay(b, s, replay.Options{}).Calls
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(seed)/b.Elapsed().Seconds(), "histories/s")
	b.ReportMetric(float64(calls)/float64(seed), "calls/history")
	b.ReportMetric(100*float64(drawing)/float64(b.Elapsed()), "%-drawing")
}
