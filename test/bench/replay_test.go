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

// playCost is what reading and playing files has taken.
type playCost struct {
	time  time.Duration
	bytes uint64
}

func (c *playCost) play(b *testing.B, file []byte, times int) {
	for range times {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		c.time += timed(func() {
			s, err := replay.Parse("scaling.yaml", file)
			check(b, err)
			report, err := replay.Play(b.Context(), s, replay.Options{})
			if check(b, err); report.Failure != nil {
				b.Fatal(report.Failure)
			}
		})
		runtime.ReadMemStats(&after)
		c.bytes += after.TotalAlloc - before.TotalAlloc
	}
}

// replayBoth plays the small file before and after the large one, and for about as long, so
// that a change in the machine's speed meets both alike.
func replayBoth(b *testing.B, small, large []byte) {
	const smallPlays = 10
	var smallTimes, largeTimes []time.Duration
	var bytesRatio float64
	for b.Loop() {
		var ofSmall, ofLarge playCost
		ofSmall.play(b, small, smallPlays/2)
		ofLarge.play(b, large, 1)
		ofSmall.play(b, small, smallPlays/2)
		smallTimes = append(smallTimes, ofSmall.time/smallPlays)
		largeTimes = append(largeTimes, ofLarge.time)
		bytesRatio = float64(ofLarge.bytes) / float64(ofSmall.bytes/smallPlays)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(smallTimes)/1e6, "base-ms")
	b.ReportMetric(medianRatio(largeTimes, smallTimes), "x-time")
	b.ReportMetric(bytesRatio, "x-bytes")
}
