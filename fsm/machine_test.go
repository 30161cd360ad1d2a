package fsm_test

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	k8stesting "k8s.io/utils/clock/testing"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/fake"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/internal/bubble"
	"github.com/podenroll/podenroll/retry"
)

func TestInvalidInputNamesTheField(t *testing.T) {
	for field, spoil := range map[string]func(*fsm.Config){
		"Config.Backend":   func(c *fsm.Config) { c.Backend = nil },
		"Config.Annotator": func(c *fsm.Config) { c.Annotator = nil },
		"Record":           func(c *fsm.Config) { c.Record = -1 },
		"Settings.Verify":  func(c *fsm.Config) { c.Settings.Verify = -1 },
		"Settings.Timeout": func(c *fsm.Config) { c.Settings.Timeout = -1 },
		"Settings.Workers": func(c *fsm.Config) { c.Settings.Workers = -1 },
		"Settings.Writers": func(c *fsm.Config) { c.Settings.Writers = -1 },
		"Factor":           func(c *fsm.Config) { c.Settings.Retry = retry.Policy{Initial: time.Second} },
	} {
		config := fsm.Config{Backend: &node{}, Annotator: &node{}}
		spoil(&config)
		if _, err := fsm.New(config); err == nil || !strings.Contains(err.Error(), field) {
			t.Errorf("%v, want an error about %s", err, field)
		}
	}
	onNode(t, nil, func(n *node) {
		for field, err := range map[string]error{
			"Pod.UID":      n.Update(fsm.Pod{Name: "web"}),
			"Pod.UID is":   n.Enroll(t.Context(), fsm.Pod{NetnsPath: "/run/netns/x"}),
			"Pod.Intent":   n.Update(fsm.Pod{UID: "a", Intent: 9}),
			"Pod.IPs[0]":   n.Update(fsm.Pod{UID: "a", IPs: []netip.Addr{{}}}),
			"Pod.IPs is":   n.Enroll(t.Context(), fsm.Pod{UID: "a", NetnsPath: "/run/netns/x"}),
			"Pod.Finished": n.Enroll(t.Context(), fsm.Pod{UID: "a", IPs: []netip.Addr{netip.IPv6Loopback()}, Finished: true}),
		} {
			if err == nil || !strings.Contains(err.Error(), field) {
				t.Errorf("%v, want an error about %s", err, field)
			}
		}
		if pods := n.Statuses(); len(pods) != 0 {
			t.Errorf("invalid pods were kept: %v", pods)
		}
	})
}

func TestStopIsPromptAndLeavesTheDataplane(t *testing.T) {
	onNode(t, nil, func(n *node) {
		n.create("done")
		_, release := n.kernel.Hold(backend.OpTCAttach, "")
		n.create("midway")
		if err := n.Run(t.Context()); err == nil {
			t.Error("a second Run was accepted")
		}
		start := time.Now()
		if n.stop(); time.Since(start) != 0 {
			t.Errorf("stopping took %v", time.Since(start))
		}
		if truth := n.truth("done"); truth.TC.Current != 2 || !n.isAnnotated("done") {
			t.Errorf("after the stop: %+v", truth)
		}
		if status := n.expect("midway", fsm.Attaching); status.Err != nil {
			t.Errorf("the stop was reported as the pod's failure: %v", status.Err)
		}
		release()
		n.run()
		n.expect("midway", fsm.Annotated)
	})
}

func TestAPanicFailsOnePod(t *testing.T) {
	for _, op := range []backend.Op{backend.OpXDPAttach, fsm.OpAnnotate} {
		onNode(t, nil, func(n *node) {
			n.intercept(failing(op, func(uid string) error {
				switch uid {
				case "panics":
					panic("boom")
				case "nil":
					return (*os.PathError)(nil)
				}
				return nil
			}))
			for _, uid := range []string{"panics", "nil", "fine"} {
				n.create(uid)
			}
			if status := n.expect("panics", fsm.Failed); status.Op != op || status.Err.Error() != "panic: boom" {
				t.Errorf("%s: %v", status.Op, status.Err)
			}
			n.expect("nil", fsm.Failed)
			n.expect("fine", fsm.Annotated)
			if !strings.Contains(n.logLines()[0], "machine_test.go") {
				t.Errorf("the log has no stack: %s", n.logLines()[0])
			}
			n.intercept(nil)
			n.advance(time.Second)
			n.expect("panics", fsm.Annotated)
		})
	}
}

func TestACallThatIgnoresItsContextGetsNoCompany(t *testing.T) {
	for _, op := range []backend.Op{backend.OpTCAttach, fsm.OpAnnotate} {
		onNode(t, func(c *fsm.Config) { c.Settings = fsm.Settings{Workers: 1, Writers: 1} }, func(n *node) {
			unstick := make(chan struct{})
			n.intercept(failing(op, func(uid string) error {
				if uid == "stuck" {
					<-unstick
				}
				return nil
			}))
			pod := n.create("stuck")
			n.create("other")
			n.advance(10 * time.Second)
			n.expect("other", fsm.Annotated)
			if status := n.expect("stuck", fsm.Failed); !errors.Is(status.Err, context.DeadlineExceeded) || status.Op != op {
				t.Errorf("%s: %v", status.Op, status.Err)
			}
			for _, pod.Intent = range []fsm.Intent{fsm.Unwanted, fsm.Wanted} {
				n.update(pod)
				n.Retry("stuck")
				n.advance(time.Hour)
			}
			if calls := n.count(string(op)+" stuck") + n.count("unannotate"); calls != 1 {
				t.Errorf("%d calls, want only the one that hangs", calls)
			}
			start := time.Now()
			if n.stop(); time.Since(start) != time.Second {
				t.Errorf("stopping took %v", time.Since(start))
			}
			close(unstick)
			n.run()
			n.advance(time.Minute)
			n.expect("stuck", fsm.Annotated)
		})
	}
}

func TestASlowObserverStallsNothing(t *testing.T) {
	gate := make(chan struct{})
	var seen []fsm.State
	onNode(t, func(c *fsm.Config) {
		gate = make(chan struct{})
		c.OnTransition = func(tr fsm.Transition) {
			if <-gate; tr.Pod.UID == "web" {
				seen = append(seen, tr.To)
			}
		}
		c.OnNotice = func(fsm.Notice) { panic("a careless observer") }
	}, func(n *node) {
		for i := range 25_000 { // three transitions each
			n.must(n.Update(fsm.Pod{UID: fmt.Sprint(i), Intent: fsm.Wanted}))
			n.Delete(fmt.Sprint(i))
		}
		n.kernel.Fail(fake.Fault{Op: backend.OpTCAttach, Err: syscall.EBUSY, Times: 1})
		n.create("web")
		n.advance(time.Second)
		n.expect("web", fsm.Annotated)
		if n.Stats().Dropped == 0 {
			t.Error("the backlog has no bound")
		}
		close(gate)
		bubble.Wait()
		want := []fsm.State{fsm.Pending, fsm.Attaching, fsm.Failed, fsm.Pending, fsm.Attaching, fsm.Attached, fsm.Annotated}
		if !slices.Equal(seen, want) {
			t.Errorf("the observer saw %v, want %v", seen, want)
		}
	})
}

func TestRunsOnTheKubernetesFakeClock(t *testing.T) {
	var host *k8stesting.FakeClock
	onNode(t, func(c *fsm.Config) { host = k8stesting.NewFakeClock(time.Now()); c.Clock = host }, func(n *node) {
		n.kernel.Fail(fake.Fault{Op: backend.OpXDPAttach, Err: syscall.EBUSY, Times: 1})
		n.create("web")
		host.Step(99 * time.Millisecond)
		n.expect("web", fsm.Failed)
		host.Step(time.Millisecond)
		n.expect("web", fsm.Annotated)
	})
}

func TestUninstall(t *testing.T) {
	for _, running := range []bool{true, false} {
		onNode(t, nil, func(n *node) {
			uids := []string{"wanted", "unknown", "forced", "orphan"}
			var pods []fsm.Pod
			for _, uid := range uids {
				pod := n.create(uid)
				pod.Annotated = true
				pods = append(pods, pod)
			}
			n.stop()
			n.boot("v1", nil)
			pods[1].Intent = fsm.Unknown
			for _, pod := range pods[:3] {
				n.update(pod)
			}
			n.Delete("forced")
			if running {
				n.run()
			}
			uninstall := func() error {
				ctx, cancel := context.WithTimeout(n.t.Context(), time.Minute)
				defer cancel()
				return n.Uninstall(ctx)
			}
			n.kernel.Fail(fake.Fault{Op: backend.OpXDPDetach, UID: "wanted", Err: syscall.EBUSY})
			if err := uninstall(); !errors.Is(err, syscall.EBUSY) || !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), "shop/wanted") {
				t.Errorf("with a failing detach: %v", err)
			}
			n.kernel.Heal()
			n.Retry("wanted")
			if err := uninstall(); err == nil || !strings.Contains(err.Error(), "Synced") || n.truth("orphan").Clean {
				t.Errorf("before Synced: %v", err)
			}
			n.Synced()
			n.must(uninstall())
			for _, uid := range uids {
				if !n.truth(uid).Clean {
					t.Errorf("something is left of %s", uid)
				}
			}
			if n.isAnnotated("wanted") || n.isAnnotated("unknown") {
				t.Error("an annotation is left")
			}
			n.create("later")
			if n.must(uninstall()); n.count("control.set later") != 0 {
				t.Error("a pod was enrolled after the uninstall")
			}
			n.expect("later", fsm.Unmanaged)
		})
	}
}

func TestASecondRunLooksAgainBeforeItAnnotates(t *testing.T) {
	onIdleNode(t, nil, func(n *node) {
		ctx, stop := context.WithCancel(n.t.Context())
		n.boot("v1", func(c *fsm.Config) { c.Backend = stopsWhenEnforced{n, stop} })
		n.create("web")
		n.must(n.Run(ctx))
		n.expect("web", fsm.Attached)
		n.must(n.kernel.SetForeign("web", backend.XDP, true))
		n.clock.Advance(time.Hour)
		if n.run(); n.count("annotate") != 0 {
			t.Error("it was annotated on an old inspection")
		}
	})
}

type stopsWhenEnforced struct {
	backend.Backend
	stop func()
}

func (s stopsWhenEnforced) Inspect(ctx context.Context, uid string, sandbox backend.Sandbox) (backend.Report, error) {
	report, err := s.Backend.Inspect(ctx, uid, sandbox)
	if report.Enforced() {
		s.stop()
	}
	return report, err
}

func TestEachCallHasAContextOfItsOwn(t *testing.T) {
	onNode(t, func(c *fsm.Config) { c.Clock = nil }, func(n *node) {
		start, returned := time.Now(), make(chan context.Context, 100)
		n.intercept(func(ctx context.Context, op backend.Op, _ string) error {
			if op == backend.OpXDPAttach {
				<-ctx.Done()
			}
			returned <- ctx
			return ctx.Err()
		})
		n.create("web")
		if err := (<-returned).Err(); !errors.Is(err, context.Canceled) {
			t.Errorf("after its call has returned: %v", err)
		}
		<-returned
		ctx := <-returned
		if deadline, _ := ctx.Deadline(); !errors.Is(ctx.Err(), context.DeadlineExceeded) || deadline.Sub(start) != 10*time.Second || !deadline.Equal(time.Now()) {
			t.Errorf("at the timeout: %v, with a deadline after %v", ctx.Err(), deadline.Sub(start))
		}
	})
}

func TestAPanickingClassifierFailsOnePod(t *testing.T) {
	onNode(t, func(c *fsm.Config) { c.Classify = func(error) (retry.Class, time.Duration) { panic("boom") } }, func(n *node) {
		n.kernel.Fail(fake.Fault{Op: backend.OpTCAttach, Err: syscall.EBUSY, Times: 1})
		n.create("web")
		n.expect("web", fsm.Failed)
		n.advance(time.Second)
		n.expect("web", fsm.Annotated)
	})
}

func TestUninstallLooksIntoEverySandbox(t *testing.T) {
	onNode(t, nil, func(n *node) {
		before, after := n.create("before"), n.create("after")
		n.stop()
		n.kernel.HidePins()
		n.boot("v1", nil)
		before.Intent, after.Intent = fsm.Unknown, fsm.Unwanted
		n.update(before)
		done := make(chan error)
		go func() { done <- n.Uninstall(n.t.Context()) }()
		bubble.Wait()
		n.update(after)
		n.Synced()
		if n.must(<-done); n.truth("before").XDP.Covered+n.truth("after").XDP.Covered != 0 {
			t.Error("programs without a marker are left")
		}
	})
}
