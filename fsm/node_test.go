package fsm_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/fake"
	"github.com/podenroll/podenroll/clock"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/internal/bubble"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// node is a Machine on the fake kernel and a fake clock, in a synctest bubble.
// It is the Machine's backend and annotator, so that a test can step in.
type node struct {
	*fsm.Machine
	backend.Backend
	t      *testing.T
	kernel *fake.Kernel
	clock  *clock.Fake
	stop   func()
	lastIP byte

	mu        sync.Mutex
	before    func(ctx context.Context, op backend.Op, uid string) error // runs unlocked
	calls     []string
	queued    time.Duration   // of the last lookup
	annotated map[string]bool // by the API object's UID
	version   uint64
	log       bytes.Buffer
}

// onNode runs a test on a node whose machine is running and synced.
func onNode(t *testing.T, configure func(*fsm.Config), test func(*node)) {
	t.Helper()
	onIdleNode(t, configure, func(n *node) {
		n.run()
		n.Synced()
		test(n)
	})
}

func onIdleNode(t *testing.T, configure func(*fsm.Config), test func(*node)) {
	t.Helper()
	bubble.Test(t, func(t *testing.T) {
		n := &node{t: t, kernel: fake.NewKernel(), clock: clock.NewFake(time.Now()), annotated: map[string]bool{}, stop: func() {}}
		n.boot("v1", configure)
		defer func() { n.stop() }()
		test(n)
	})
}

// boot makes a new daemon, which does not run yet.
func (n *node) boot(program string, configure func(*fsm.Config)) {
	var err error
	n.Backend, err = n.kernel.Start(program)
	n.must(err)
	config := fsm.Config{
		Backend: n, Annotator: n, Clock: n.clock, Rand: func() float64 { return 0.5 },
		Logger: slog.New(slog.NewTextHandler(n, nil)),
	}
	if configure != nil {
		configure(&config)
	}
	n.Machine, err = fsm.New(config)
	n.must(err)
}

func (n *node) run() {
	ctx, cancel := context.WithCancel(n.t.Context())
	done := make(chan error)
	go func() { done <- n.Run(ctx) }()
	n.stop = sync.OnceFunc(func() {
		cancel()
		n.must(<-done)
	})
	bubble.Wait()
}

func (n *node) must(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
}

// sandbox gives a pod a new sandbox and address, and returns it as wanted.
func (n *node) sandbox(uid string) fsm.Pod {
	n.lastIP++
	pod := fsm.Pod{UID: uid, Namespace: "shop", Name: uid, Intent: fsm.Wanted, IPs: []netip.Addr{netip.AddrFrom4([4]byte{10, 0, 0, n.lastIP})}}
	_, err := n.kernel.CreateSandbox(uid, pod.IPs, 2)
	n.must(err)
	return pod
}

func (n *node) update(pod fsm.Pod) fsm.Pod {
	n.t.Helper()
	n.must(n.Update(pod))
	bubble.Wait()
	return pod
}

func (n *node) create(uid string) fsm.Pod { return n.update(n.sandbox(uid)) }

func (n *node) advance(d time.Duration) {
	end := n.clock.Now().Add(d)
	for {
		bubble.Wait()
		if next, ok := n.clock.Next(); !ok || next.After(end) {
			break
		}
		n.clock.Step()
	}
	n.clock.Advance(end.Sub(n.clock.Now()))
}

func (n *node) expect(uid string, state fsm.State) fsm.Status {
	n.t.Helper()
	bubble.Wait()
	status, _ := n.Status(uid)
	if status.State != state {
		n.t.Fatalf("%s is %v (%s: %v), want %v", uid, status.State, status.Op, status.Err, state)
	}
	return status
}

func (n *node) truth(uid string) backend.Truth {
	truth, err := n.kernel.Truth(uid)
	n.must(err)
	return truth
}

func (n *node) intercept(before func(ctx context.Context, op backend.Op, uid string) error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.before = before
}

// count returns how many calls there have been whose "op uid" begins so.
func (n *node) count(prefix string) (count int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, call := range n.calls {
		if strings.HasPrefix(call, prefix) {
			count++
		}
	}
	return count
}

func (n *node) isAnnotated(uid string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.annotated[uid]
}

func (n *node) logLines() []string {
	bubble.Wait()
	n.mu.Lock()
	defer n.mu.Unlock()
	return strings.Split(strings.TrimSpace(n.log.String()), "\n")
}

func (n *node) Write(line []byte) (int, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.log.Write(line)
}

func (n *node) enter(ctx context.Context, op backend.Op, uid string) error {
	n.mu.Lock()
	n.calls = append(n.calls, fmt.Sprint(op, " ", uid))
	before := n.before
	n.mu.Unlock()
	if before == nil {
		return nil
	}
	return before(ctx, op, uid)
}

func (n *node) Resolve(ctx context.Context, pod backend.Pod) (backend.Sandbox, error) {
	if err := n.enter(ctx, backend.OpResolve, pod.UID); err != nil {
		return backend.Sandbox{}, err
	}
	n.mu.Lock()
	n.queued = pod.Queued
	n.mu.Unlock()
	return n.Backend.Resolve(ctx, pod)
}

func (n *node) Attach(ctx context.Context, uid string, sandbox backend.Sandbox, part backend.Part) error {
	if err := n.enter(ctx, part.AttachOp(), uid); err != nil {
		return err
	}
	return n.Backend.Attach(ctx, uid, sandbox, part)
}

func (n *node) Annotate(ctx context.Context, pod fsm.Pod) (uint64, error) {
	return n.patch(ctx, fsm.OpAnnotate, pod)
}

func (n *node) Unannotate(ctx context.Context, pod fsm.Pod) (uint64, error) {
	return n.patch(ctx, fsm.OpUnannotate, pod)
}

func (n *node) patch(ctx context.Context, op backend.Op, pod fsm.Pod) (uint64, error) {
	uid := pod.UID
	if pod.MirrorUID != "" {
		uid = pod.MirrorUID
	}
	if err := n.enter(ctx, op, uid); err != nil {
		return 0, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.annotated[uid] = op == fsm.OpAnnotate
	n.version += 100
	return n.version, nil
}

// failing returns an interceptor that fails one op.
func failing(op backend.Op, err func(uid string) error) func(context.Context, backend.Op, string) error {
	return func(_ context.Context, called backend.Op, uid string) error {
		if called == op {
			return err(uid)
		}
		return nil
	}
}
