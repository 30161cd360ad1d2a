package proptest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"sync"
	"syscall"
	"testing"
	"time"

	"k8s.io/utils/ptr"
	"pgregory.net/rapid"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/fake"
	"github.com/podenroll/podenroll/clock"
	"github.com/podenroll/podenroll/fsm"
)

// chaos is a node on which nothing waits for anything else: each pod's events
// come from a goroutine of their own, while calls run and timers fire. Time is
// the synctest bubble's.
type chaos struct {
	backend.Backend
	kernel  *fake.Kernel
	machine *fsm.Machine
	hosts   sync.WaitGroup

	mu       sync.Mutex
	objects  map[string]*fsm.Pod
	version  uint64
	busy     map[string]bool
	problems []error
	observed []move
}

func (c *chaos) problem(err error) {
	if err != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.problems = append(c.problems, err)
	}
}

// alone notes a call, and returns the function that notes its end.
func (c *chaos) alone(uid string) func() {
	set := func(busy bool) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.busy[uid] == busy {
			c.problems = append(c.problems, fmt.Errorf("two calls at once for %s", uid))
		}
		c.busy[uid] = busy
	}
	set(true)
	return func() { set(false) }
}

func (c *chaos) Inspect(ctx context.Context, uid string, sandbox backend.Sandbox) (backend.Report, error) {
	defer c.alone(uid)()
	return c.Backend.Inspect(ctx, uid, sandbox)
}

func (c *chaos) Attach(ctx context.Context, uid string, sandbox backend.Sandbox, part backend.Part) error {
	defer c.alone(uid)()
	return c.Backend.Attach(ctx, uid, sandbox, part)
}

func (c *chaos) Detach(ctx context.Context, uid string, sandbox backend.Sandbox, part backend.Part) error {
	defer c.alone(uid)()
	return c.Backend.Detach(ctx, uid, sandbox, part)
}

func (c *chaos) Annotate(_ context.Context, pod fsm.Pod) (uint64, error) {
	return c.edit(pod.UID, func(p *fsm.Pod) { p.Annotated = true }), nil
}

func (c *chaos) Unannotate(_ context.Context, pod fsm.Pod) (uint64, error) {
	return c.edit(pod.UID, func(p *fsm.Pod) { p.Annotated = false }), nil
}

// edit changes an API object. The event races with the caller's own result.
func (c *chaos) edit(uid string, change func(*fsm.Pod)) uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.version++
	change(c.objects[uid])
	c.objects[uid].Version = c.version
	c.hosts.Add(1)
	go func() {
		defer c.hosts.Done()
		c.mu.Lock()
		defer c.mu.Unlock()
		if err := c.machine.Update(*c.objects[uid]); err != nil {
			c.problems = append(c.problems, err)
		}
	}()
	return c.version
}

var chaosActions = []func(ctx context.Context, c *chaos, pod fsm.Pod){
	func(_ context.Context, c *chaos, pod fsm.Pod) {
		c.edit(pod.UID, func(p *fsm.Pod) { p.Intent = fsm.Wanted })
	},
	func(_ context.Context, c *chaos, pod fsm.Pod) {
		c.edit(pod.UID, func(p *fsm.Pod) { p.Intent = fsm.Unwanted })
	},
	func(ctx context.Context, _ *chaos, _ fsm.Pod) { pause(ctx, 100*time.Millisecond) },
	func(ctx context.Context, _ *chaos, _ fsm.Pod) { pause(ctx, 10*time.Second) },
	func(_ context.Context, c *chaos, pod fsm.Pod) {
		c.edit(pod.UID, func(p *fsm.Pod) { p.Annotated = !p.Annotated })
	},
	func(_ context.Context, c *chaos, pod fsm.Pod) { c.problem(c.kernel.Tamper(pod.UID, backend.XDP)) },
	func(_ context.Context, c *chaos, pod fsm.Pod) {
		c.kernel.Fail(fake.Fault{Op: backend.OpTCAttach, UID: pod.UID, Err: syscall.EBUSY, Times: 2})
	},
	func(ctx context.Context, c *chaos, pod fsm.Pod) {
		_, release := c.kernel.Hold(backend.OpInspect, pod.UID)
		c.hosts.Add(1)
		go func() {
			defer c.hosts.Done()
			pause(ctx, 15*time.Second)
			release()
		}()
	},
	func(ctx context.Context, c *chaos, pod fsm.Pod) {
		_, err := c.kernel.CreateSandbox(pod.UID, pod.IPs, 2)
		c.problem(err)
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		if err := c.machine.Enroll(ctx, pod); ctx.Err() == nil && !errors.Is(err, fsm.ErrNotWanted) && !errors.Is(err, fsm.ErrStopped) {
			c.problem(err)
		}
		c.edit(pod.UID, func(*fsm.Pod) {})
	},
	func(_ context.Context, c *chaos, pod fsm.Pod) { c.machine.Retry(pod.UID) },
	func(_ context.Context, c *chaos, _ fsm.Pod) { c.machine.Synced() },
	func(_ context.Context, c *chaos, pod fsm.Pod) {
		c.machine.Statuses()
		c.machine.Stats()
		c.machine.History(pod.UID)
		c.machine.Recording().Anonymized()
	},
}

func pause(ctx context.Context, d time.Duration) {
	_ = clock.SleepUntil(ctx, clock.Real(), time.Now().Add(d)) // an end of ctx ends the pause
}

// The machine is stopped at a random moment of the chaos, and run again. The
// bubble fails if a goroutine is left, and the recording shows that the shell did
// nothing that the core would not.
func TestShellInChaos(t *testing.T) {
	needShell(t)
	runs(t, 100)
	rapid.Check(t, func(t *rapid.T) {
		scripts := rapid.SliceOfN(rapid.SliceOfN(rapid.IntRange(0, len(chaosActions)-1), 5, 20), 2, 5).Draw(t, "scripts")
		stopAt, size := rapid.IntRange(0, len(scripts[0])-1).Draw(t, "stop at"), recorderSizes.Draw(t, "size")
		c := &chaos{kernel: fake.NewKernel(), objects: map[string]*fsm.Pod{}, busy: map[string]bool{}}
		rapid.SyncTest(t, func(t *rapid.T) { c.run(t, scripts, stopAt, size) })
		if err := errors.Join(c.problems...); err != nil {
			t.Fatal(err)
		}
		checkRecording(t, c.machine.Recording(), c.observed, size == roomForAll)
	})
}

func (c *chaos) run(t *rapid.T, scripts [][]int, stopAt, recorderSize int) {
	var err error
	c.Backend, _ = c.kernel.Start("v1")
	c.machine, err = fsm.New(fsm.Config{
		Backend: c, Annotator: c, Settings: fsm.Settings{Workers: 2, Writers: 1}, Record: recorderSize, Logger: slog.New(slog.DiscardHandler),
		OnTransition: func(tr fsm.Transition) { c.observed = append(c.observed, move{tr.Pod.UID, tr.From, tr.To}) },
	})
	if err != nil {
		t.Fatal(err)
	}
	first, stopFirst := context.WithCancel(context.Background())
	defer stopFirst()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	var machine, scripted sync.WaitGroup
	machine.Add(1)
	go func() {
		defer machine.Done()
		c.problem(c.machine.Run(first))
		c.problem(c.machine.Run(ctx))
	}()
	pods := make([]fsm.Pod, len(scripts))
	for i := range pods {
		pods[i] = fsm.Pod{UID: fmt.Sprint("pod", i), IPs: []netip.Addr{netip.AddrFrom4([4]byte{10, 0, 0, byte(i + 1)})}, Intent: fsm.Wanted}
		c.objects[pods[i].UID] = ptr.To(pods[i])
		_, err := c.kernel.CreateSandbox(pods[i].UID, pods[i].IPs, 1)
		c.problem(err)
	}
	for i, script := range scripts {
		scripted.Add(1)
		go func() {
			defer scripted.Done()
			c.edit(pods[i].UID, func(*fsm.Pod) {})
			for at, action := range script {
				if i == 0 && at == stopAt {
					stopFirst()
				}
				chaosActions[action](ctx, c, pods[i])
			}
		}()
	}
	scripted.Wait()
	c.kernel.Heal()
	pause(ctx, 15*time.Second+31*time.Second) // the longest hold, and the bound of convergence
	stop()
	machine.Wait()
	c.hosts.Wait()
	for uid, object := range c.objects {
		enforced, _ := c.kernel.Probe(uid)
		truth, _ := c.kernel.Truth(uid)
		if wanted := object.Intent == fsm.Wanted; enforced != wanted || object.Annotated != wanted || truth.Clean == wanted {
			c.problem(fmt.Errorf("%s has not converged: %+v, %+v", uid, *object, truth))
		}
	}
}
