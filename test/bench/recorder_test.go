package bench

import (
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
)

// processCPU returns the CPU time of all threads so far, the garbage collector's included.
func processCPU(b *testing.B) time.Duration {
	var usage syscall.Rusage
	check(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// recorderCost takes the pods in and out several times, with a ring of that size. It returns the
// CPU time, and the most live memory that the machine had after any leg.
func recorderCost(b *testing.B, pods []fsm.Pod, times, record int) (cpu time.Duration, live float64) {
	dataplane := &idle{parts: make([][3]backend.Finding, len(pods))}
	before := liveHeap()
	machine, stop := runMachine(b, fsm.Config{Backend: dataplane, Annotator: dataplane, Record: record, Settings: fsm.Settings{Verify: time.Hour}})
	for _, intent := range slices.Repeat([]fsm.Intent{fsm.Wanted, fsm.Unwanted}, times) {
		start := processCPU(b)
		dataplane.feed(b, machine, pods, intent)
		for machine.Stats().Pods[fsm.Attached]+machine.Stats().Pods[fsm.Detached] > 0 {
			runtime.Gosched() // the last writes' results are on their way
		}
		cpu += processCPU(b) - start
		live = max(live, liveHeap()-before)
	}
	stop()
	if transitions := len(machine.History(pods[0].UID)); transitions < 16 {
		b.Fatalf("a pod has made only %d transitions", transitions)
	}
	return cpu, live
}

// The recorder on against off. The large ring is the agent's default.
func BenchmarkRecorder(b *testing.B) {
	b.Run("pods=250", func(b *testing.B) { compareRings(b, 250, 40, 4) })
	b.Run("pods=10000", func(b *testing.B) { compareRings(b, 10_000, 3, 5) })
}

// compareRings makes so many turns in each round. The machine's speed drifts by more than the
// recorder costs, so a turn has the three sizes back to back, and its own ratios.
func compareRings(b *testing.B, count, times, turns int) {
	pods, _ := podsAndKeys(count)
	sizes := [...]int{0, 100, 50_000}
	var cpu [len(sizes)][]time.Duration
	var live [len(sizes)]float64
	for b.Loop() {
		for turn := range turns {
			for place := range sizes {
				i := (turn + place) % len(sizes) // each size has its turn to go first
				took, bytes := recorderCost(b, pods, times, sizes[i])
				cpu[i] = append(cpu[i], took)
				live[i] = max(live[i], bytes)
			}
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(cpu[0])/float64(count*times), "off-ns/pod")
	b.ReportMetric(live[0]/(1<<20), "off-MiB")
	b.ReportMetric(medianRatio(cpu[1], cpu[0]), "x-cpu-small-ring")
	b.ReportMetric(medianRatio(cpu[2], cpu[0]), "x-cpu-large-ring")
	b.ReportMetric(live[1]/live[0], "x-memory-small-ring")
	b.ReportMetric(live[2]/live[0], "x-memory-large-ring")
}
