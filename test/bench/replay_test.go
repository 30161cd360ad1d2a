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

// churnOf returns a file in which a pod is created and deleted, and the daemon restarted, that
// many times, beside a few pods that stay.
func churnOf(rounds int) []byte {
	round := "  - create: shop/job\n  - delete: shop/job\n  - restart\n"
	return []byte("steps:\n  - create: {pod: shop/web, count: 3}\n" + strings.Repeat(round, rounds))
}

// Each case plays a file, and one with ten times as much of something.
func BenchmarkReplayScaling(b *testing.B) {
	b.Run("steps", func(b *testing.B) { replayBoth(b, scenarioOf(100, 20), scenarioOf(100, 200)) })
	b.Run("pods", func(b *testing.B) { replayBoth(b, scenarioOf(3000, 1), scenarioOf(30_000, 1)) })
	b.Run("churn", func(b *testing.B) { replayBoth(b, churnOf(1000), churnOf(10_000)) })
}

func replayBoth(b *testing.B, files ...[]byte) {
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
	b.ReportMetric(median(times[1])/median(times[0]), "x-time")
	b.ReportMetric(bytes[1]/bytes[0], "x-bytes")
}
