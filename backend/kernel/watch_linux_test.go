package kernel_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/internal/testnet"
)

// hints are those that a watcher has given, in order.
type hints chan string

func (r *rig) nextHint(from hints) string {
	r.Helper()
	select {
	case uid := <-from:
		return uid
	case <-time.After(time.Minute):
		r.Fatal("no hint has come")
		return ""
	}
}

// wantHints reads one hint for each of the pods, and allows none for another.
func (r *rig) wantHints(from hints, pods ...*testnet.Pod) {
	r.Helper()
	heard := map[string]bool{}
	for range pods {
		heard[r.nextHint(from)] = true
	}
	for _, p := range pods {
		if !heard[p.UID] {
			r.Fatalf("the hints are for %v, and none is for %s", heard, p.UID)
		}
	}
}

// watch runs the daemon's watcher until the daemon is closed. Before is called ahead of each hint.
func (r *rig) watch(before func()) hints {
	given, daemon := make(hints, 100), r.daemon
	ended := make(chan error, 1)
	go func() {
		ended <- daemon.Watch(context.Background(), func(uid string) {
			before()
			given <- uid
		})
	}()
	r.Cleanup(func() { r.must(errors.Join(daemon.Close(), <-ended)) })
	return given
}

// watchAll is watch, and reads each pod's first hint, which tells only that it is watched from now on.
func (r *rig) watchAll(pods ...*testnet.Pod) hints {
	r.Helper()
	given := r.watch(func() {})
	r.wantHints(given, pods...)
	return given
}

// awaitLook returns once the watcher has looked again, which a change to the metronome's folder
// shows. It tells whether hints for other pods have come meanwhile.
func (r *rig) awaitLook(from hints, metronome *testnet.Pod) (otherHints bool) {
	r.Helper()
	_, err := os.MkdirTemp(r.marker(metronome), "litter")
	r.must(err)
	for r.nextHint(from) != metronome.UID {
		otherHints = true
	}
	return otherHints
}

// check is an inspection as a machine makes it.
func (r *rig) check(p *testnet.Pod) backend.Report {
	r.Helper()
	session := r.daemon.Open(targetOf(p, ""))
	defer session.Close()
	report, err := session.Inspect(r.Context(), p.Sandbox())
	r.must(err)
	return report
}

// hiddenWatcher is a dataplane that the machine cannot tell to be a watcher.
type hiddenWatcher struct{ backend.Dataplane }

// runWithoutChecks has a machine enroll a pod, and then look at it only when it is given a hint.
func (r *rig) runWithoutChecks(p *testnet.Pod) *fsm.Machine {
	r.Helper()
	machine, err := fsm.New(fsm.Config{
		Dataplane: hiddenWatcher{r.daemon}, NoAnnotation: true, Settings: fsm.Settings{Verify: time.Hour}, Logger: slog.New(slog.DiscardHandler),
	})
	r.must(err)
	ended := make(chan error)
	go func() { ended <- machine.Run(r.Context()) }()
	r.Cleanup(func() { r.must(<-ended) })
	r.must(machine.Update(fsm.Pod{UID: p.UID, IPs: p.IPs, NetnsPath: p.NetnsPath, Intent: fsm.Wanted}))
	r.must(testnet.Eventually(func() error {
		if status, _ := machine.Status(p.UID); status.State != fsm.Annotated {
			return fmt.Errorf("the pod is not enrolled: %+v", status)
		}
		return nil
	}))
	return machine
}

func (r *rig) awaitLeak(p *testnet.Pod, direction testnet.Direction, want bool) {
	r.Helper()
	wire, err := p.Wire(p.Veths[0])
	r.must(err)
	defer wire.Close()
	r.must(testnet.Eventually(func() error {
		leaked, err := wire.Exchange(direction)
		if err == nil && leaked != want {
			err = fmt.Errorf("a forbidden packet passes: %t, want %t", leaked, want)
		}
		return err
	}))
}

// The cases mostly wait for the watcher, so they all run at once.
func TestDriftIsRepairedAheadOfTheCheck(t *testing.T) {
	var cases sync.WaitGroup
	defer cases.Wait()
	for _, drift := range testnet.Drifts(newRig(t).programs) {
		cases.Add(1)
		go func() {
			defer cases.Done()
			t.Run(drift.Name, func(t *testing.T) { repairDrift(newRig(t), drift) })
		}()
	}
}

func repairDrift(r *rig, drift testnet.Drift) {
	// A program belongs to one pin folder, so the case takes those of its own rig.
	for _, own := range testnet.Drifts(r.programs) {
		if own.Name == drift.Name {
			own.Config.PinPath, own.Config.Resolvers = r.cfg.PinPath, r.cfg.Resolvers
			r.cfg = own.Config
		}
	}
	r.start()
	p := r.pod(1)
	machine := r.runWithoutChecks(p)
	r.awaitLeak(p, drift.Direction, false)
	given := r.watchAll(p)

	r.must(drift.Cause(p, r.cfg.PinPath))
	r.wantHints(given, p)
	r.awaitLeak(p, drift.Direction, !drift.OnlyUnpins()) // without the hint nothing is repaired
	hinted := time.Now()
	machine.Hint(p.UID)
	r.must(testnet.Eventually(func() error {
		if status, _ := machine.Status(p.UID); status.State != fsm.Annotated || status.Since.Before(hinted) {
			return fmt.Errorf("the pod is not repaired: %+v", status)
		}
		return nil
	}))
	r.must(r.daemon.Close()) // so the watcher holds no link
	r.awaitLeak(p, drift.Direction, false)
}

// A hint brings a check. If that brought a hint, the pod would be checked at every look for ever.
func TestACheckBringsNoHint(t *testing.T) {
	eachTCMode(t, func(r *rig) {
		r.cfg.TC, r.cfg.Inbound, r.cfg.Outbound = nil, r.programs.TC, r.programs.TC
		r.start()
		p, metronome := r.enroll(r.pod(1)), r.enroll(r.pod(1))
		given := r.watchAll(p, metronome)
		for range 4 { // a new interface has some late events of its own
			r.check(p)
			// The hints of one look come in any order, so only the next shows that all have come.
			if first, second := r.awaitLook(given, metronome), r.awaitLook(given, metronome); !first && !second {
				return
			}
		}
		r.Error("each check has brought a hint")
	})
}

func TestAHintIsOnlyForThePodThatHasDrifted(t *testing.T) {
	r := newRig(t)
	r.start()
	drifting, ending, bystander := r.enroll(r.pod(1)), r.enroll(r.pod(1)), r.enroll(r.pod(1))
	given := r.watchAll(drifting, ending, bystander)

	r.must(os.Remove(r.pin(drifting, "xdp")))
	r.wantHints(given, drifting)
	r.must(errors.Join(ending.Close(), r.node.Settle())) // which fails if the watcher keeps it alive
	r.must(os.Mkdir(r.marker(drifting)+"/litter", 0o700))
	r.wantHints(given, drifting)
	r.must(os.Remove(r.marker(drifting) + "/litter"))
	r.wantHints(given, drifting)

	r.must(r.node.MountBPFFS())
	r.wantHints(given, drifting, bystander)
}

func TestLostEventsBringAHintForEveryPod(t *testing.T) {
	r := newRig(t)
	r.start()
	p, noisy := r.enroll(r.pod(1)), r.pod(1)
	var floodErr error
	given := r.watch(sync.OnceFunc(func() { // the watcher reads nothing meanwhile
		for i := 0; i < 2000 && floodErr == nil; i++ {
			floodErr = r.node.Netlink.LinkSetAlias(testnet.Link(noisy.Veths[0].Peer), fmt.Sprint(i))
		}
	}))
	r.wantHints(given, p)
	r.must(floodErr)
	r.wantHints(given, p)
}

func TestTheWatcherDelaysNoRemovalAndEndsWithTheBackend(t *testing.T) {
	r := newRig(t)
	before := r.count("/proc/self/fd")
	r.start()
	leaving, staying := r.enroll(r.pod(1)), r.enroll(r.pod(1))
	r.watchAll(leaving, staying)
	r.wantError(r.daemon.Watch(t.Context(), nil), nil, "already")
	r.remove(leaving)
	r.wantBare(leaving)

	r.stop()
	r.wantCurrent(staying)
	r.must(errors.Join(leaving.Close(), staying.Close()))
	if after := r.count("/proc/self/fd"); after > before {
		t.Errorf("%d descriptors are open, and %d were before", after, before)
	}
}

func TestASandboxThatHasEndedCostsNoSearch(t *testing.T) {
	r := newRig(t)
	proc, dirs := kernel.FromProc(""), kernel.FromNetnsDirs(r.node.NetnsDir)
	r.cfg.XDP, r.cfg.TCMode = nil, kernel.TCClsBPF // so that no link vouches for a sandbox
	r.startWith(proc, dirs)
	wantRunning := func(p *testnet.Pod, running, searched bool) {
		t.Helper()
		before := kernel.Scans(proc)
		report, err := r.daemon.Inspect(t.Context(), p.UID, backend.Sandbox{})
		if scans := kernel.Scans(proc) - before; err != nil || report.Running != running || (scans > 0) != searched {
			t.Fatalf("Running is %t after %d scans, and the error %v", report.Running, scans, err)
		}
	}
	var pods [3]*testnet.Pod
	var processes [3]*testnet.Process
	for i := range pods {
		pods[i] = r.pod(1)
		processes[i] = r.process(pods[i], pods[i])
		r.must(enroll(t.Context(), r.daemon, pathless(pods[i])))
	}
	r.must(processes[0].Stop()) // its path has gone, and it has not
	wantRunning(pods[0], true, true)

	r.must(errors.Join(pods[1].Close(), r.node.Settle()))
	wantRunning(pods[1], false, false)

	// The next sandboxes get the numbers of those that have ended.
	r.must(errors.Join(pods[2].Close(), r.node.Settle()))
	next := []*testnet.Pod{r.enroll(r.pod(1)), r.enroll(r.pod(1))}
	wantRunning(pods[2], false, false)
	for _, p := range next {
		wantRunning(p, true, false)
	}
}
