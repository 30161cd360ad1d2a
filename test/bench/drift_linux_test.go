package bench

import (
	"errors"
	"log/slog"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/internal/testnet"
)

// sighting tells that a pod was seen in some state.
type sighting struct {
	uid string
	at  time.Time
}

// runWithoutChecks runs a machine that only its watcher tells of drift. Attached gets each
// pod's transitions to that state.
func (n *node) runWithoutChecks(b *testing.B, dataplane backend.Dataplane) (machine *fsm.Machine, attached <-chan sighting, stop func()) {
	sightings := make(chan sighting, 100*len(n.pods))
	machine, stop = runMachine(b, fsm.Config{
		Dataplane: dataplane, NoAnnotation: true, Settings: fsm.Settings{Verify: time.Hour}, Logger: slog.New(slog.DiscardHandler),
		OnTransition: func(t fsm.Transition) {
			if t.To == fsm.Attached {
				sightings <- sighting{t.Pod.UID, t.Time}
			}
		},
	})
	return machine, sightings, stop
}

// repairTime returns how long it takes from one kind of drift until the machine has verified
// its repair. The drift comes at the worst time, right after the watcher has looked.
func repairTime(b *testing.B, kind int) time.Duration {
	n := newNode(b, 1)
	defer n.close(b)
	n.loadPrograms(b)
	drift, pod := testnet.Drifts(n.programs)[kind], n.sandboxes[0]
	drift.Config.PinPath = n.pinPath()
	dataplane, err := kernel.New(drift.Config)
	check(b, err)
	defer dataplane.Close()

	found := make(chan sighting, 100)
	seen := watched{dataplane, map[string]func(){pod.UID: func() { found <- sighting{pod.UID, time.Now()} }}}
	machine, attached, stop := n.runWithoutChecks(b, seen)
	defer stop()
	check(b, machine.Update(n.pods[0]))
	enrolled := receiveAfter(b, attached, time.Time{})
	// The watcher's first look at a pod brings one check.
	receiveAfter(b, found, enrolled.at)

	caused := time.Now()
	check(b, drift.Cause(pod, n.pinPath()))
	repaired := receiveAfter(b, attached, caused)
	wire, err := pod.Wire(pod.Veths[0])
	check(b, err)
	leaked, err := wire.Exchange(drift.Direction)
	check(b, errors.Join(err, wire.Close()))
	if leaked {
		b.Fatalf("%s: a forbidden packet passes after the repair", drift.Name)
	}
	return repaired.at.Sub(caused)
}

// wipeRepairTime is repairTime for a full node, on which every pin is removed at once.
func wipeRepairTime(b *testing.B) time.Duration {
	n := newNode(b, 250)
	defer n.close(b)
	n.loadPrograms(b)
	dataplane, err := kernel.New(kernel.Config{PinPath: n.pinPath(), XDP: n.programs.XDP, TC: n.programs.TC, ControlMap: n.control})
	check(b, err)
	defer dataplane.Close()

	found := make(chan sighting, 100*len(n.pods))
	seen := watched{dataplane, map[string]func(){}}
	for _, pod := range n.pods {
		seen.enforced[pod.UID] = func() { found <- sighting{pod.UID, time.Now()} }
	}
	machine, attached, stop := n.runWithoutChecks(b, seen)
	defer stop()
	for _, pod := range n.pods {
		check(b, machine.Update(pod))
		receiveAfter(b, attached, time.Time{})
	}
	<-time.After(2 * time.Second) // the watcher has the last pods checked once more
	// An event brings a check, which shows when the watcher looks.
	disturbed := time.Now()
	check(b, n.Netlink.LinkSetAlias(testnet.Link(n.sandboxes[0].Veths[0].Peer), "disturbed"))
	receiveAfter(b, found, disturbed)

	caused := time.Now()
	check(b, os.RemoveAll(n.pinPath()+"/pods"))
	var last sighting
	for repaired := map[string]bool{}; len(repaired) < len(n.pods); {
		last = receiveAfter(b, attached, caused)
		repaired[last.uid] = true
	}
	n.verify(b)
	return last.at.Sub(caused)
}

func receiveAfter(b *testing.B, sightings <-chan sighting, start time.Time) sighting {
	b.Helper()
	for limit := time.After(time.Minute); ; {
		select {
		case seen := <-sightings:
			if seen.at.After(start) {
				return seen
			}
		case <-limit:
			b.Fatal("nothing has happened for a minute")
		}
	}
}

// Each kind's figure is its worst of all rounds. The full node gets one round.
func BenchmarkDrift(b *testing.B) {
	testnet.Require(b)
	kinds := testnet.Drifts(&testnet.Programs{})
	worst := make([]time.Duration, len(kinds))
	for b.Loop() {
		for kind := range kinds {
			worst[kind] = max(worst[kind], repairTime(b, kind))
		}
	}
	for kind, drift := range kinds {
		b.ReportMetric(worst[kind].Seconds(), drift.Name+"-s")
	}
	wipe := wipeRepairTime(b)
	b.ReportMetric(wipe.Seconds(), "every-pin-of-250-pods-s")
	b.ReportMetric(max(wipe, slices.Max(worst)).Seconds(), "worst-s")
	b.ReportMetric(0, "ns/op")
}
