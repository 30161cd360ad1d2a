package bench

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cilium/ebpf"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/internal/testnet"
)

// node has pods that nothing has been attached to, each with one veth and one
// process in a pod cgroup, as after a reboot.
type node struct {
	*testnet.Node
	sandboxes []*testnet.Pod
	pods      []fsm.Pod // all that a contender is told: no paths
	programs  *testnet.Programs
	control   *ebpf.Map
	arrivals  <-chan time.Time // paces the pods' events; nil means all at once

	// Of the last start. A contender that goes on working sets them itself, since
	// the goroutine that waits for it may have to wait for a core too.
	enforcedAfter, verifiedAfter time.Duration
}

func newNode(b *testing.B, pods int) *node { return newNodeWithRoom(b, pods, pods) }

// newNodeWithRoom takes the size of the control map.
func newNodeWithRoom(b *testing.B, pods, room int) *node {
	var err error
	n := &node{}
	n.Node, err = testnet.NewNode()
	check(b, err)
	n.control, err = testnet.NewControlMap(uint32(room))
	check(b, err)
	for i := range pods {
		pod := podOf(i)
		sandbox, err := n.NewPod(pod.UID, pod.IPs, 1)
		check(b, err)
		_, err = sandbox.StartProcess()
		check(b, err)
		n.pods, n.sandboxes = append(n.pods, pod), append(n.sandboxes, sandbox)
	}
	return n
}

func (n *node) pinPath() string { return filepath.Join(n.BPFFS, "daemon") }

func (n *node) loadPrograms(b *testing.B) {
	if n.programs != nil {
		check(b, n.programs.Close())
	}
	var err error
	n.programs, err = testnet.LoadPrograms()
	check(b, err)
}

// close waits until the kernel has finished, which would slow the next round.
func (n *node) close(b *testing.B) {
	check(b, errors.Join(n.Reset(), n.Close(), n.programs.Close(), n.control.Close()))
}

// verify asks the kernel whether every pod runs the current programs, once.
func (n *node) verify(b *testing.B) {
	for _, pod := range n.sandboxes {
		xdp, xdpErr := pod.XDP(pod.Veths[0])
		tc, tcErr := n.HostHook(pod.Veths[0].Peer).Programs()
		value, controlErr := n.control.LookupBytes(pod.Cookie)
		check(b, errors.Join(xdpErr, tcErr, controlErr))
		if xdp != n.programs.XDPID || len(tc) != 1 || tc[0].ID != n.programs.TCID || value == nil {
			b.Fatalf("%s is not enforced: XDP %d, TC %v, control %v", pod.UID, xdp, tc, value)
		}
	}
}

// acceptAll is an API server that answers at once.
type acceptAll struct{}

func (acceptAll) Annotate(context.Context, fsm.Pod) (uint64, error)   { return 0, nil }
func (acceptAll) Unannotate(context.Context, fsm.Pod) (uint64, error) { return 0, nil }

// watched tells when each pod has become enforced: its last part is attached,
// or an inspection finds nothing to do.
type watched struct {
	*kernel.Backend
	enforced map[string]func()
}

func (w watched) Open(target backend.Target) backend.Session {
	return watchedSession{w.Backend.Open(target), w.enforced[target.UID]}
}

type watchedSession struct {
	backend.Session
	enforced func()
}

func (w watchedSession) Inspect(ctx context.Context, sandbox backend.Sandbox) (backend.Report, error) {
	report, err := w.Session.Inspect(ctx, sandbox)
	if err == nil && report.Enforced() {
		w.enforced()
	}
	return report, err
}

func (w watchedSession) Attach(ctx context.Context, sandbox backend.Sandbox, part string) error {
	err := w.Session.Attach(ctx, sandbox, part)
	if err == nil && part == backend.TC.String() {
		w.enforced()
	}
	return err
}

// podenroll starts a daemon with default settings, and returns when the last pod
// is enforced. Stop first waits until the daemon has verified them all.
func podenroll(b *testing.B, n *node) (stop func()) {
	start := time.Now()
	dataplane, err := kernel.New(kernel.Config{PinPath: n.pinPath(), XDP: n.programs.XDP, TC: n.programs.TC, ControlMap: n.control})
	check(b, err)
	var enforced, verified sync.WaitGroup
	enforced.Add(len(n.pods))
	verified.Add(len(n.pods))
	watcher := watched{dataplane, make(map[string]func(), len(n.pods))}
	var count atomic.Int64
	for _, pod := range n.pods {
		watcher.enforced[pod.UID] = sync.OnceFunc(func() {
			if count.Add(1) == int64(len(n.pods)) {
				n.enforcedAfter = time.Since(start)
			}
			enforced.Done()
		})
	}
	machine, stopMachine := runMachine(b, fsm.Config{Dataplane: watcher, Annotator: acceptAll{}, OnTransition: func(t fsm.Transition) {
		if t.To == fsm.Attached {
			n.verifiedAfter = t.Time.Sub(start)
			verified.Done()
		}
	}})
	for _, pod := range n.pods {
		if n.arrivals != nil {
			<-n.arrivals
		}
		check(b, machine.Update(pod))
	}
	machine.Synced()
	enforced.Wait()
	return func() {
		verified.Wait()
		stopMachine()
		check(b, dataplane.Close())
	}
}

// contender is a way to enforce a node's pods.
type contender func(*testing.B, *node) (stop func())

// In this order, each on what the one before has left.
var phases = [...]string{"reboot", "restart", "upgrade"}

// windows has, by phase, the times from a contender's start until the last pod is enforced,
// and until it is verified if the contender does that. Loading the programs is not counted.
type windows struct {
	enforced, verified [len(phases)][]time.Duration
}

// measure takes a contender through the phases once, on a new node.
func (w *windows) measure(b *testing.B, start contender, pods int) {
	n := newNode(b, pods)
	defer n.close(b)
	for p, phase := range phases {
		if phase != "restart" {
			n.loadPrograms(b)
		}
		var stop func()
		took := timed(func() { stop = start(b, n) })
		w.enforced[p] = append(w.enforced[p], cmp.Or(n.enforcedAfter, took))
		stop()
		n.verify(b)
		w.verified[p] = append(w.verified[p], n.verifiedAfter)
	}
}

func reportAgainstTheFloor(b *testing.B, ours, bare windows) {
	for p, phase := range phases {
		b.ReportMetric(median(ours.enforced[p])/1e6, phase+"-ms-podenroll")
		b.ReportMetric(median(ours.verified[p])/1e6, phase+"-ms-podenroll-verified")
		b.ReportMetric(median(bare.enforced[p])/1e6, phase+"-ms-floor")
		b.ReportMetric(medianRatio(ours.enforced[p], bare.enforced[p]), phase+"-x-floor")
	}
	b.ReportMetric(0, "ns/op")
}

func BenchmarkWindow(b *testing.B) {
	testnet.Require(b)
	if !testnet.HaveTCX() {
		b.Skip("the floor uses TCX, which this kernel lacks")
	}
	// A start of ours is so short that noise decides a single one. So a round has several.
	b.Run("pods=250", func(b *testing.B) {
		var ours, bare, oneByOne windows
		for b.Loop() {
			for range 3 {
				ours.measure(b, podenroll, 250)
				bare.measure(b, floor, 250)
			}
			oneByOne.measure(b, baseline, 250)
		}
		reportAgainstTheFloor(b, ours, bare)
		for p, phase := range phases {
			b.ReportMetric(median(oneByOne.enforced[p])/1e6, phase+"-ms-baseline")
			b.ReportMetric(median(oneByOne.enforced[p])/median(ours.enforced[p]), phase+"-x-faster-than-baseline")
		}
	})
	// Such a node takes long to make and to clear away, so it gets one round. The baseline would take a minute.
	b.Run("pods=1000", func(b *testing.B) {
		var ours, bare windows
		oneRound := sync.OnceFunc(func() {
			ours.measure(b, podenroll, 1000)
			bare.measure(b, floor, 1000)
		})
		for b.Loop() {
			oneRound()
		}
		reportAgainstTheFloor(b, ours, bare)
	})
}

// Each round is one verify interval of 250 converged pods, with the watcher running.
func BenchmarkIdle(b *testing.B) {
	testnet.Require(b)
	n := newNode(b, 250)
	defer n.close(b)
	n.loadPrograms(b)
	// The pods come one by one, as on a real node, so that their checks do not
	// fall together by accident.
	period := fsm.DefaultSettings().Verify
	arrivals := time.NewTicker(period / time.Duration(len(n.pods)))
	defer arrivals.Stop()
	n.arrivals = arrivals.C
	defer podenroll(b, n)()
	arrivals.Stop()
	<-time.After(2 * time.Second) // the watcher has the last pods checked once more
	interval := time.NewTicker(period)
	defer interval.Stop()
	before := processCPU(b)
	for b.Loop() {
		<-interval.C
	}
	used := processCPU(b) - before
	n.verify(b)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(100*float64(used)/float64(b.Elapsed()), "%-of-a-core")
}
