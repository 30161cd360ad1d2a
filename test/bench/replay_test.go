package bench

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/podenroll/podenroll/replay"
)

// scenarioOf returns a file with that many pods, and that many rounds of events,
// faults, drift and time, each written out.
func scenarioOf(pods, rounds int) []byte {
	round := `  - touch: shop/*
  - fail: {op: xdp.attach, pod: shop/web-1, error: EBUSY, times: 2}
  - tamper: {pod: shop/*, remove: xdp}
  - advance: 30s
  - expect: {pod: shop/*, state: Annotated, enforced: true}
  - heal
`
	return fmt.Appendf(nil, "retry: {jitter: 0.1}\nsteps:\n  - create: {pod: shop/web, count: %d}\n%s", pods, strings.Repeat(round, rounds))
}

func BenchmarkReplayScaling(b *testing.B) {
	files := [][]byte{scenarioOf(100, 50), scenarioOf(100, 500), scenarioOf(1000, 50)}
	times, bytes := make([][]time.Duration, len(files)), make([]float64, len(files))
	for b.Loop() {
		for i, file := range files {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			times[i] = append(times[i], timed(func() {
				s, err := replay.Parse("scaling.yaml", file)
				check(b, err)
				report, err := replay.Play(b.Context(), s, replay.Options{})
				if check(b, err); report.Failure != nil {
					b.Fatal(report.Failure)
				}
			}))
			runtime.ReadMemStats(&after)
			bytes[i] = float64(after.TotalAlloc - before.TotalAlloc)
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(times[0])/1e6, "base-ms")
	b.ReportMetric(median(times[1])/median(times[0]), "x-time/10x-steps")
	b.ReportMetric(bytes[1]/bytes[0], "x-bytes/10x-steps")
	b.ReportMetric(median(times[2])/median(times[0]), "x-time/10x-pods")
	b.ReportMetric(bytes[2]/bytes[0], "x-bytes/10x-pods")
}
