package bench

import (
	"context"
	"fmt"
	"net/netip"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"k8s.io/client-go/util/workqueue"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/internal/testnet"
)

func TestMain(m *testing.M) { testnet.Main(m) }

func check(b *testing.B, err error) {
	if err != nil {
		b.Helper() // only here: it takes longer than an update does
		b.Fatal(err)
	}
}

func timed(fn func()) time.Duration {
	runtime.GC()
	start := time.Now()
	fn()
	return time.Since(start)
}

func median(samples []time.Duration) float64 {
	return float64(slices.Sorted(slices.Values(samples))[len(samples)/2])
}

// medianRatio takes samples that were measured in pairs.
func medianRatio(samples, references []time.Duration) float64 {
	ratios := make([]float64, len(samples))
	for i := range ratios {
		ratios[i] = float64(samples[i]) / float64(references[i])
	}
	slices.Sort(ratios)
	return ratios[len(ratios)/2]
}

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

func uidOf(i int) string { return fmt.Sprintf("00000000-0000-4000-8000-%012d", i) }

func podOf(i int) fsm.Pod {
	ip := netip.AddrFrom4([4]byte{10, byte(i>>16) + 1, byte(i >> 8), byte(i)})
	return fsm.Pod{UID: uidOf(i), Namespace: "shop", Name: "web-" + strconv.Itoa(i), IPs: []netip.Addr{ip}, Intent: fsm.Wanted}
}

// idle is a backend and an annotator that do no work. They remember only which
// parts each pod has, without which no pod would converge.
type idle struct {
	parts  [][3]backend.Finding
	writes sync.WaitGroup
}

func (n *idle) Resolve(_ context.Context, pod backend.Pod) (backend.Sandbox, error) {
	i, err := strconv.Atoi(pod.UID[24:])
	return backend.Sandbox{Cookie: uint64(i + 1)}, err
}

func (n *idle) Inspect(_ context.Context, _ string, s backend.Sandbox) (backend.Report, error) {
	return backend.Report{Running: true, Parts: n.parts[s.Cookie-1]}, nil
}

func (n *idle) Attach(_ context.Context, _ string, s backend.Sandbox, part backend.Part) error {
	n.parts[s.Cookie-1][part] = backend.Finding{Condition: backend.Current, Owned: true}
	return nil
}

func (n *idle) Detach(_ context.Context, _ string, s backend.Sandbox, part backend.Part) error {
	n.parts[s.Cookie-1][part] = backend.Finding{}
	return nil
}

func (n *idle) List(context.Context) ([]string, error) { return nil, nil }

func (n *idle) Annotate(context.Context, fsm.Pod) (uint64, error) {
	n.writes.Done()
	return 1, nil
}

func (n *idle) Unannotate(context.Context, fsm.Pod) (uint64, error) {
	n.writes.Done()
	return 2, nil
}

// runMachine returns a running machine, and the function that stops it.
func runMachine(b *testing.B, config fsm.Config) (*fsm.Machine, func()) {
	machine, err := fsm.New(config)
	check(b, err)
	ctx, cancel := context.WithCancel(b.Context())
	done := make(chan error)
	go func() { done <- machine.Run(ctx) }()
	return machine, func() {
		cancel()
		check(b, <-done)
	}
}

// feed sends every pod with an intent, and waits for each one's write.
func (n *idle) feed(b *testing.B, machine *fsm.Machine, pods []fsm.Pod, intent fsm.Intent) {
	n.writes.Add(len(pods))
	for i := range pods {
		pod := pods[i]
		pod.Intent = intent
		if intent == fsm.Unwanted {
			pod.Annotated, pod.Version = true, 1
		}
		check(b, machine.Update(pod))
	}
	n.writes.Wait()
}

func podsAndKeys(count int) ([]fsm.Pod, []string) {
	pods, keys := make([]fsm.Pod, count), make([]string, count)
	for i := range pods {
		pods[i] = podOf(i)
		keys[i] = pods[i].String()
	}
	return pods, keys
}

func BenchmarkUpdateThatChangesNothing(b *testing.B) {
	const updates = 1_000_000
	pods, keys := podsAndKeys(250)
	dataplane := &idle{parts: make([][3]backend.Finding, len(pods))}
	machine, stop := runMachine(b, fsm.Config{Backend: dataplane, Annotator: dataplane, Settings: fsm.Settings{Verify: time.Hour}})
	defer stop()
	dataplane.feed(b, machine, pods, fsm.Wanted)
	queue := workqueue.NewTyped[string]()
	defer queue.ShutDown()

	next := 0
	update := func() {
		pod := &pods[next%len(pods)]
		next++
		pod.Annotated, pod.Version = true, uint64(next)
		if err := machine.Update(*pod); err != nil {
			b.Fatal(err)
		}
	}
	var ours, theirs []time.Duration
	for b.Loop() {
		ours = append(ours, timed(func() {
			for range updates {
				update()
			}
		}))
		theirs = append(theirs, timed(func() {
			for i := range updates {
				queue.Add(keys[i%len(keys)])
				key, _ := queue.Get()
				queue.Done(key)
			}
		}))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(ours)/updates, "ns/update")
	b.ReportMetric(median(theirs)/updates, "ns/workqueue-item")
	b.ReportMetric(median(ours)/median(theirs), "x-workqueue")
	b.ReportMetric(testing.AllocsPerRun(1000, update), "allocs/update")
}

// Each pod goes from Unmanaged to Annotated and back: 7 transitions, 13 calls.
// The workqueue gets as many items, from one goroutine to another.
func BenchmarkLifecycle(b *testing.B) {
	const count = 100_000
	pods, keys := podsAndKeys(count)
	var ours, theirs []time.Duration
	var bytesPerPod float64
	for b.Loop() {
		dataplane := &idle{parts: make([][3]backend.Finding, count)}
		before := liveHeap()
		machine, stop := runMachine(b, fsm.Config{Backend: dataplane, Annotator: dataplane})
		up := timed(func() { dataplane.feed(b, machine, pods, fsm.Wanted) })
		bytesPerPod = (liveHeap() - before) / count
		ours = append(ours, up+timed(func() { dataplane.feed(b, machine, pods, fsm.Unwanted) }))
		if stop(); machine.Stats().Pods[fsm.Unmanaged] != count {
			b.Fatalf("not every pod went all the way: %v", machine.Stats().Pods)
		}

		theirs = append(theirs, timed(func() {
			queue := workqueue.NewTyped[string]()
			defer queue.ShutDown()
			var worker sync.WaitGroup
			worker.Add(1)
			go func() {
				defer worker.Done()
				for range count {
					key, _ := queue.Get()
					queue.Done(key)
				}
			}()
			for _, key := range keys {
				queue.Add(key)
			}
			worker.Wait()
		}))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(ours)/count, "ns/pod")
	b.ReportMetric(median(theirs)/count, "ns/workqueue-item")
	b.ReportMetric(median(ours)/median(theirs), "x-workqueue")
	b.ReportMetric(bytesPerPod, "live-B/pod")
}
