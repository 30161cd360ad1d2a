package bench

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/internal/testnet"
)

// emptied tells when an inspection has found nothing left in a sandbox that is gone.
type emptied struct {
	*kernel.Backend
	sightings chan sighting
}

func (e emptied) Open(target backend.Target) backend.Session {
	return emptiedSession{e.Backend.Open(target), target.UID, e.sightings}
}

type emptiedSession struct {
	backend.Session
	uid       string
	sightings chan sighting
}

func (e emptiedSession) Inspect(ctx context.Context, sandbox backend.Sandbox) (backend.Report, error) {
	report, err := e.Session.Inspect(ctx, sandbox)
	if err == nil && !report.Running && !report.Owned() {
		e.sightings <- sighting{e.uid, time.Now()}
	}
	return report, err
}

// deletionCost returns the processor time for a pod whose sandbox has gone, from its deletion
// until all of ours is cleared. The pods go one by one, so that they can share no search. The
// routine checks are off, since they cost the same whether or not a pod goes.
func deletionCost(b *testing.B, pods int) time.Duration {
	const deleted = 30
	n := newNode(b, pods+deleted/2)
	defer n.close(b)
	n.loadPrograms(b)
	dataplane, err := kernel.New(kernel.Config{
		PinPath: n.pinPath(), XDP: n.programs.XDP, TC: n.programs.TC, ControlMap: n.control,
		Resolvers: []kernel.Resolver{kernel.FromPath(), kernel.FromProc(""), kernel.FromNetnsDirs(n.NetnsDir)},
	})
	check(b, err)
	defer dataplane.Close()
	var attached sync.WaitGroup
	attached.Add(len(n.pods))
	cleared := make(chan sighting, 2*deleted)
	machine, stop := runMachine(b, fsm.Config{
		Dataplane: emptied{dataplane, cleared}, NoAnnotation: true, Settings: fsm.Settings{Verify: time.Hour},
		OnTransition: func(t fsm.Transition) {
			if t.To == fsm.Attached {
				attached.Done()
			}
		},
	})
	defer stop()
	for _, pod := range n.pods {
		check(b, machine.Update(pod))
	}
	machine.Synced()
	attached.Wait()
	<-time.After(2 * time.Second) // the watcher has each pod checked once more

	for _, sandbox := range n.sandboxes[:deleted] {
		check(b, sandbox.Close())
	}
	check(b, n.Settle())
	runtime.GC()
	before := processCPU(b)
	for _, pod := range n.pods[:deleted] {
		start := time.Now()
		machine.Delete(pod.UID)
		receiveAfter(b, cleared, start)
	}
	used := processCPU(b) - before
	if left, err := dataplane.List(b.Context()); len(left) != len(n.pods)-deleted {
		b.Fatalf("%d of %d pods are left after %d deletions: %v", len(left), len(n.pods), deleted, err)
	}
	return used / deleted
}

func BenchmarkDeletion(b *testing.B) {
	testnet.Require(b)
	sizes := [...]int{110, 1000}
	var costs [len(sizes)][]time.Duration
	for b.Loop() {
		for i, pods := range sizes {
			costs[i] = append(costs[i], deletionCost(b, pods))
		}
	}
	for i, pods := range sizes {
		b.ReportMetric(median(costs[i])/1e3, fmt.Sprint("cpu-us-at-", pods))
	}
	b.ReportMetric(median(costs[1])/median(costs[0]), "x-cpu")
	b.ReportMetric(0, "ns/op")
}
