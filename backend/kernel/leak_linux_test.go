package kernel_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"runtime/debug"
	"sync/atomic"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/internal/testnet"
)

type levels struct{ descriptors, pins, links, mapEntries int }

func (r *rig) levels() levels {
	r.Helper()
	now := levels{descriptors: r.count("/proc/self/fd"), pins: len(r.tree(r.cfg.PinPath)), mapEntries: r.mapEntries()}
	var links link.Iterator
	defer links.Close()
	for links.Next() {
		if info, err := links.Link.Info(); err == nil && (info.Program == r.programs.XDPID || info.Program == r.programs.TCID) {
			now.links++
		}
	}
	r.must(links.Err())
	return now
}

func (r *rig) count(dir string) int {
	r.Helper()
	files, err := os.ReadDir(dir)
	r.must(err)
	return len(files)
}

func (r *rig) mapEntries() (entries int) {
	r.Helper()
	var cookie uint64
	var value uint32
	all := r.cfg.ControlMap.Iterate()
	for all.Next(&cookie, &value) {
		entries++
	}
	r.must(all.Err())
	return entries
}

// flaky makes every seventh Attach fail after it has taken effect.
type flaky struct {
	backend.Backend
	calls atomic.Int64
}

func (f *flaky) Attach(ctx context.Context, uid string, sandbox backend.Sandbox, part backend.Part) error {
	err := f.Backend.Attach(ctx, uid, sandbox, part)
	if err == nil && f.calls.Add(1)%7 == 0 {
		return unix.ENOMEM
	}
	return err
}

type noAnnotator struct{}

func (noAnnotator) Annotate(context.Context, fsm.Pod) (uint64, error)   { return 0, nil }
func (noAnnotator) Unannotate(context.Context, fsm.Pod) (uint64, error) { return 0, nil }

func TestThousandPodsLeakNothing(t *testing.T) {
	r := newRig(t)
	r.start()
	foreign, _ := r.passProgram(ebpf.XDP, "foreign")
	machine, err := fsm.New(fsm.Config{Backend: &flaky{Backend: r.daemon}, Annotator: noAnnotator{}, Logger: slog.New(slog.DiscardHandler)})
	r.must(err)
	// The collector would close a leaked descriptor, and so hide it.
	runtime.GC()
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	before, goroutines := r.levels(), goleak.IgnoreCurrent()

	round := func() (threads int) {
		ctx, stop := context.WithCancel(t.Context())
		ended := make(chan error, 1)
		go func() { ended <- machine.Run(ctx) }()
		machine.Synced()
		for range 10 {
			r.comeAndGo(machine, 100, foreign)
		}
		stop()
		r.must(<-ended)
		r.must(testnet.Eventually(func() error {
			if now := r.levels(); now != before {
				return fmt.Errorf("the levels went from %+v to %+v", before, now)
			}
			return nil
		}))
		goleak.VerifyNone(t, goroutines)
		r.wantThreadsAtHome()
		runtime.GC()
		return r.count("/proc/self/task")
	}
	// The runtime starts a thread whenever none is idle, and ends none. With more
	// in stock than are ever busy at once, only a lost thread changes the count.
	stockThreads(256)
	first, second := round(), round()
	t.Logf("levels %+v; %d threads after one round, %d after two", before, first, second)
	if second != first {
		t.Errorf("the second round took the threads from %d to %d", first, second)
	}
}

func stockThreads(n int) {
	locked, release := make(chan struct{}), make(chan struct{})
	for range n {
		go func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			locked <- struct{}{}
			<-release
		}()
		<-locked
	}
	close(release)
}

// comeAndGo takes pods through their lives. Every tenth fails at XDP, loses its
// sandbox while it is being enrolled, or opts out before it goes.
func (r *rig) comeAndGo(machine *fsm.Machine, count int, foreign *ebpf.Program) {
	r.Helper()
	const occupied, vanishes, optsOut = 0, 1, 2
	update := func(p *testnet.Pod, intent fsm.Intent) {
		r.must(machine.Update(fsm.Pod{UID: p.UID, IPs: p.IPs, NetnsPath: p.NetnsPath, Intent: intent}))
	}
	await := func(p *testnet.Pod, reached func(status fsm.Status, held bool) bool) {
		r.Helper()
		r.must(testnet.Eventually(func() error {
			if status, held := machine.Status(p.UID); !reached(status, held) {
				return fmt.Errorf("stuck at %+v", status)
			}
			return nil
		}))
	}
	pods := make([]*testnet.Pod, count)
	for i := range pods {
		p := r.pod(1)
		pods[i] = p
		if i%10 == occupied {
			r.must(p.SetXDP(p.Veths[0], foreign, link.XDPDriverMode))
		}
		if update(p, fsm.Wanted); i%10 == vanishes {
			r.must(p.Close())
		}
	}
	for i, p := range pods {
		await(p, func(s fsm.Status, _ bool) bool {
			return s.Enforced || i%10 == vanishes || i%10 == occupied && errors.Is(s.Err, backend.ErrOccupied)
		})
	}
	for i := optsOut; i < count; i += 10 {
		update(pods[i], fsm.Unwanted)
		await(pods[i], func(s fsm.Status, _ bool) bool { return s.State == fsm.Unmanaged })
	}
	for _, p := range pods {
		r.must(p.Close())
	}
	r.must(r.node.Settle())
	for _, p := range pods {
		machine.Delete(p.UID)
	}
	for _, p := range pods {
		await(p, func(_ fsm.Status, held bool) bool { return !held })
	}
}
