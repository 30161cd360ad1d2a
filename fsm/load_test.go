package fsm_test

import (
	"context"
	"fmt"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/clock"
	"github.com/podenroll/podenroll/fsm"
)

func TestFailingPodsDoNotStarveChecks(t *testing.T) {
	onNode(t, func(c *fsm.Config) { c.Settings.Workers = 1 }, func(n *node) {
		n.create("healthy")
		n.intercept(func(ctx context.Context, op backend.Op, uid string) error {
			if err := clock.SleepUntil(ctx, n.clock, n.clock.Now().Add(90*time.Millisecond)); err != nil || uid == "healthy" || op != backend.OpXDPAttach {
				return err
			}
			return syscall.EBUSY
		})
		for i := range 100 { // more work than one worker can do in a period
			n.create(fmt.Sprint("failing", i))
		}
		n.advance(time.Minute)
		n.must(n.kernel.Tamper("healthy", backend.TC))
		if n.advance(2 * time.Minute); n.truth("healthy").TC.Current != 2 {
			t.Error("the drift was not repaired")
		}
	})
}

func TestOverloadShowsInTheStatistics(t *testing.T) {
	for pods, overloaded := range map[int]bool{20: false, 200: true} {
		onNode(t, func(c *fsm.Config) { c.Settings.Workers = 1 }, func(n *node) {
			n.intercept(func(ctx context.Context, op backend.Op, _ string) error {
				if op != backend.OpResolve {
					return nil
				}
				return clock.SleepUntil(ctx, n.clock, n.clock.Now().Add(90*time.Millisecond))
			})
			for i := range pods {
				n.create(fmt.Sprint(i))
			}
			n.advance(3 * time.Minute)
			if s := n.Stats(); (s.LateChecks > 0) != overloaded || (s.Behind > 0) != overloaded {
				t.Errorf("with %d pods, %d checks were late, and the machine is %v behind", pods, s.LateChecks, s.Behind)
			}
		})
	}
}

func TestStuckPodsGiveUpTheirWorkers(t *testing.T) {
	onNode(t, nil, func(n *node) {
		for i := range 16 {
			n.kernel.Hold(backend.OpXDPAttach, fmt.Sprint("stuck", i))
			n.create(fmt.Sprint("stuck", i))
		}
		n.create("healthy")
		if calls := n.count("xdp.attach"); calls != 8 {
			t.Errorf("%d calls at once, want the 8 workers", calls)
		}
		n.advance(200 * time.Millisecond)
		if n.expect("healthy", fsm.Annotated); n.queued != 200*time.Millisecond {
			t.Errorf("its lookup was told of a wait of %v", n.queued)
		}
	})
}

func TestUnenforcedPodsGoFirst(t *testing.T) {
	onNode(t, func(c *fsm.Config) { c.Settings.Workers = 1 }, func(n *node) {
		n.create("checked")
		leaving := n.create("leaving")
		_, release := n.kernel.Hold(backend.OpResolve, "first")
		n.create("first")
		n.Retry("checked")
		leaving.Intent = fsm.Unwanted
		n.update(leaving)
		n.create("last")
		n.intercept(func(_ context.Context, _ backend.Op, uid string) error {
			if truth := n.truth("last"); uid == "checked" && truth.TC.Current == 0 || uid == "last" && n.truth("leaving").TC.Current == 0 {
				t.Errorf("a routine check or a teardown went before an unenforced pod")
			}
			return nil
		})
		release()
		n.expect("last", fsm.Annotated)
		n.expect("leaving", fsm.Unmanaged)
		if n.count("netns checked") != 2 {
			t.Error("the check never ran")
		}
	})
}

func TestABurstIsAttachedBeforeAnyOfItIsVerified(t *testing.T) {
	onIdleNode(t, func(c *fsm.Config) { c.Settings.Workers = 1 }, func(n *node) {
		n.create("first")
		n.create("second")
		n.intercept(func(_ context.Context, op backend.Op, uid string) error {
			n.clock.Advance(time.Millisecond)
			if status, _ := n.Status("first"); op == backend.OpTCAttach && uid == "second" && status.Enforced {
				t.Error("the second pod waited for the first to be verified")
			}
			return nil
		})
		n.run()
		n.expect("first", fsm.Annotated)
		n.expect("second", fsm.Annotated)
	})
}

func TestChecksFallTogetherAndNeverLate(t *testing.T) {
	onNode(t, nil, func(n *node) {
		var mu sync.Mutex
		last, instants := map[string]time.Time{}, map[time.Time]bool{}
		n.intercept(failing(backend.OpResolve, func(uid string) error {
			mu.Lock()
			defer mu.Unlock()
			now := n.clock.Now()
			if before, ok := last[uid]; ok {
				if instants[now] = true; now.Sub(before) > 10*time.Second {
					t.Errorf("%s was checked after %v", uid, now.Sub(before))
				}
			}
			last[uid] = now
			return nil
		}))
		for i := range 100 {
			n.create(fmt.Sprint(i))
			n.advance(37 * time.Millisecond)
		}
		if n.advance(time.Minute); n.count("netns") < 700 || len(instants) != 6 {
			t.Errorf("%d lookups, and the checks at %d instants", n.count("netns"), len(instants))
		}
	})
}
