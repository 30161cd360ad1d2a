package bench

import (
	"fmt"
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

// lifecycles is how many the pods of one measurement have in all.
const lifecycles = 30_000

// recorderCost takes the pods in and out, with a ring of that size. It returns the CPU time, and
// the most live memory that the machine had after any leg.
func recorderCost(b *testing.B, pods []fsm.Pod, record int) (cpu time.Duration, live float64) {
	dataplane := &idle{parts: make([][3]backend.Finding, len(pods))}
	before := liveHeap()
	machine, stop := runMachine(b, fsm.Config{Backend: dataplane, Annotator: dataplane, Record: record, Settings: fsm.Settings{Verify: time.Hour}})
	for _, intent := range slices.Repeat([]fsm.Intent{fsm.Wanted, fsm.Unwanted}, lifecycles/len(pods)) {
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
	for _, count := range []int{250, 10_000} {
		b.Run(fmt.Sprint("pods=", count), func(b *testing.B) { compareRings(b, count) })
	}
}

func compareRings(b *testing.B, count int) {
	pods, _ := podsAndKeys(count)
	sizes := [...]int{0, 100, 50_000}
	var cpu [len(sizes)][]time.Duration
	var live [len(sizes)]float64
	for b.Loop() {
		for range 2 { // the difference is small beside the noise
			for i, size := range sizes {
				took, bytes := recorderCost(b, pods, size)
				cpu[i] = append(cpu[i], took)
				live[i] = max(live[i], bytes)
			}
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(cpu[0])/lifecycles, "off-ns/pod")
	b.ReportMetric(live[0]/(1<<20), "off-MiB")
	b.ReportMetric(median(cpu[1])/median(cpu[0]), "x-cpu-small-ring")
	b.ReportMetric(median(cpu[2])/median(cpu[0]), "x-cpu-large-ring")
	b.ReportMetric(live[1]/live[0], "x-memory-small-ring")
	b.ReportMetric(live[2]/live[0], "x-memory-large-ring")
}
