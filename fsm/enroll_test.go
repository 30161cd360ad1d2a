package fsm_test

import (
	"context"
	"errors"
	"syscall"
	"testing"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/fake"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/internal/bubble"
)

func (n *node) enrollAsync(ctx context.Context, pod fsm.Pod) <-chan error {
	done := make(chan error, 1)
	go func() { done <- n.Enroll(ctx, pod) }()
	bubble.Wait()
	return done
}

func TestEnrollReturnsOnceEnforcedAndDoesNotWaitForTheAPI(t *testing.T) {
	onNode(t, nil, func(n *node) {
		n.intercept(func(ctx context.Context, op backend.Op, _ string) error {
			if op == fsm.OpAnnotate {
				<-ctx.Done()
			}
			return ctx.Err()
		})
		n.kernel.Fail(fake.Fault{Op: backend.OpTCAttach, Err: syscall.EBUSY, Times: 1})
		done := n.enrollAsync(n.t.Context(), n.sandbox("web"))
		if len(done) != 0 {
			t.Fatal("Enroll returned while TC was missing")
		}
		n.advance(100 * time.Millisecond)
		n.must(<-done)
		if n.truth("web").TC.Current != 2 || n.isAnnotated("web") {
			t.Error("want it enforced, and not annotated yet")
		}
	})
}

func TestEnrollOutlivesLaggingUpdates(t *testing.T) {
	onNode(t, nil, func(n *node) {
		old := n.sandbox("web")
		pod := n.sandbox("web")
		n.must(n.Enroll(n.t.Context(), pod))
		n.expect("web", fsm.Annotated)
		bare := fsm.Pod{UID: "web", Namespace: "shop", Name: "web", Version: 1}
		wanted := bare
		wanted.Intent, old.Version, pod.Version = fsm.Wanted, 2, 3
		for name, lagging := range []fsm.Pod{bare, wanted, old, pod} {
			n.update(lagging)
			n.must(n.kernel.Tamper("web", backend.XDP))
			n.advance(30 * time.Second)
			if status := n.expect("web", fsm.Annotated); n.truth("web").XDP.Current != 2 || status.Pod.IPs[0] != pod.IPs[0] {
				t.Errorf("after update %d it is not looked after: %+v", name, status)
			}
		}
		// A sandbox that only the informer tells of.
		next := n.sandbox("web")
		next.Version = 4
		n.update(next)
		if status := n.expect("web", fsm.Annotated); n.truth("web").XDP.Current != 2 || status.Pod.IPs[0] != next.IPs[0] {
			t.Errorf("it did not move on: %+v", status)
		}
		if writes := n.count("annotate") + n.count("unannotate"); writes != 1 {
			t.Errorf("%d writes, want 1", writes)
		}
	})
}

func TestEnrollOfANewSandboxDoesNotTrustTheOld(t *testing.T) {
	onNode(t, nil, func(n *node) {
		pod := n.create("web")
		_, err := n.kernel.CreateSandbox("web", pod.IPs, 2)
		n.must(err)
		n.must(n.Enroll(n.t.Context(), pod))
		if truth := n.truth("web"); truth.TC.Current != 2 || truth.Stale {
			t.Errorf("%+v", truth)
		}
	})
}

func TestEnrollSaysWhyItFailed(t *testing.T) {
	onNode(t, nil, func(n *node) {
		n.kernel.Fail(fake.Fault{Op: backend.OpXDPAttach, Err: syscall.ENOMEM})
		ctx, cancel := context.WithCancel(n.t.Context())
		impatient := n.enrollAsync(ctx, n.sandbox("a"))
		deleted := n.enrollAsync(n.t.Context(), n.sandbox("b"))
		stopped := n.enrollAsync(n.t.Context(), n.sandbox("c"))
		cancel()
		if err := <-impatient; !errors.Is(err, context.Canceled) || !errors.Is(err, syscall.ENOMEM) {
			t.Errorf("with an ended context: %v", err)
		}
		n.Delete("b")
		if err := <-deleted; !errors.Is(err, fsm.ErrNotWanted) {
			t.Errorf("after a deletion: %v", err)
		}
		n.stop()
		for _, err := range []error{<-stopped, n.Enroll(n.t.Context(), n.sandbox("d"))} {
			if !errors.Is(err, fsm.ErrStopped) {
				t.Errorf("after a stop: %v", err)
			}
		}
	})
}

func TestAPodThatOnlyEnrollNamedIsDroppedWithItsSandbox(t *testing.T) {
	onNode(t, nil, func(n *node) {
		n.must(n.Enroll(n.t.Context(), n.sandbox("web")))
		n.expect("web", fsm.Annotated)
		n.must(n.kernel.DestroySandbox("web"))
		n.advance(time.Minute)
		if _, held := n.Status("web"); held || !n.truth("web").Clean || n.isAnnotated("web") {
			t.Errorf("held %t, truth %+v", held, n.truth("web"))
		}
	})
}

// lingering gives a pod a new sandbox, and leaves its old one alive.
func (n *node) lingering(uid, key string) fsm.Pod {
	pod := n.sandbox(key)
	pod.UID, pod.Name = uid, uid
	return pod
}

func TestASandboxThatTheAPIHasLeftBehindIsGivenUpThoughItLingers(t *testing.T) {
	onNode(t, nil, func(n *node) {
		old := n.lingering("web", "old")
		n.must(n.Enroll(n.t.Context(), old))
		n.update(old)
		n.update(n.sandbox("web"))
		if n.expect("web", fsm.Annotated); n.truth("web").TC.Current != 2 {
			t.Error("the new sandbox is bare")
		}
	})
}

func TestEnrollNeverSucceedsForAnotherSandbox(t *testing.T) {
	onNode(t, nil, func(n *node) {
		n.update(n.lingering("web", "old"))
		n.kernel.Fail(fake.Fault{Op: backend.OpResolve, Err: backend.ErrNoSandbox, Times: 1})
		done := n.enrollAsync(n.t.Context(), n.sandbox("web"))
		n.advance(time.Second)
		if err := <-done; err != nil || n.truth("web").TC.Current != 2 {
			t.Errorf("after one miss: %v, %+v", err, n.truth("web"))
		}

		missing := n.sandbox("web")
		n.must(n.kernel.DestroySandbox("web"))
		done = n.enrollAsync(n.t.Context(), missing)
		n.advance(time.Minute)
		if err := <-done; !errors.Is(err, backend.ErrNoSandbox) {
			t.Errorf("for a sandbox that never shows: %v", err)
		}
	})
}

func TestAPodIsNotProtectedBeforeItWasInspected(t *testing.T) {
	onNode(t, nil, func(n *node) {
		_, releaseAttach := n.kernel.Hold(backend.OpTCAttach, "")
		n.create("web")
		_, releaseInspection := n.kernel.Hold(backend.OpInspect, "")
		releaseAttach()
		if s := n.expect("web", fsm.Attaching); s.Protected || s.Report.Protected() || n.truth("web").TC.Current != 2 {
			t.Errorf("after the last attach: %+v", s)
		}
		releaseInspection()
		if s := n.expect("web", fsm.Annotated); !s.Protected {
			t.Errorf("after the inspection: %+v", s)
		}
	})
}

// oneSandbox is a backend written for v0.1.0: it knows nothing of Report.Others, and
// an attach in one sandbox clears the pod's others.
type oneSandbox struct {
	backend.Backend
	attachedIn *backend.Sandbox
}

func (b oneSandbox) Inspect(ctx context.Context, uid string, sandbox backend.Sandbox) (backend.Report, error) {
	report, err := b.Backend.Inspect(ctx, uid, sandbox)
	report.Others = nil
	return report, err
}

func (b oneSandbox) Attach(ctx context.Context, uid string, sandbox backend.Sandbox, part backend.Part) error {
	if *b.attachedIn != sandbox {
		for _, part := range []backend.Part{backend.TC, backend.XDP, backend.Control} {
			if err := b.Detach(ctx, uid, backend.Sandbox{}, part); err != nil {
				return err
			}
		}
		*b.attachedIn = sandbox
	}
	return b.Backend.Attach(ctx, uid, sandbox, part)
}

func TestABackendThatKeepsOneSandboxKeepsTheADDs(t *testing.T) {
	onNode(t, func(c *fsm.Config) { c.Backend = oneSandbox{c.Backend, new(backend.Sandbox)} }, func(n *node) {
		n.update(n.lingering("web", "old"))
		done := n.enrollAsync(n.t.Context(), n.sandbox("web"))
		n.advance(time.Minute)
		if n.expect("web", fsm.Annotated); len(done) == 0 || <-done != nil || n.truth("web").TC.Current != 2 || n.count("tc.attach") != 2 {
			t.Errorf("after %d attaches: %+v", n.count("tc.attach"), n.truth("web"))
		}
	})
}

func TestABackendThatKeepsOneSandboxKeepsTheNewestAfterAnError(t *testing.T) {
	for _, op := range []backend.Op{backend.OpResolve, backend.OpInspect} {
		onNode(t, func(c *fsm.Config) { c.Backend = oneSandbox{c.Backend, new(backend.Sandbox)} }, func(n *node) {
			n.update(n.lingering("db", "first"))
			n.kernel.Fail(fake.Fault{Op: op, Err: syscall.EIO, Times: 1})
			done := n.enrollAsync(n.t.Context(), n.sandbox("db"))
			n.advance(time.Minute)
			if n.expect("db", fsm.Annotated); len(done) == 0 || <-done != nil || n.truth("db").TC.Current != 2 || n.count("tc.attach") != 2 {
				t.Errorf("%v failed once, and after %d attaches: %+v", op, n.count("tc.attach"), n.truth("db"))
			}
		})
	}
}

func TestABackendThatKeepsOneSandboxKeepsTheNewestThroughFailingChecks(t *testing.T) {
	for _, op := range []backend.Op{backend.OpResolve, backend.OpInspect} {
		for times := 1; times <= 4; times++ {
			onNode(t, func(c *fsm.Config) { c.Backend = oneSandbox{c.Backend, new(backend.Sandbox)} }, func(n *node) {
				n.update(n.lingering("db", "first"))
				n.enrollAsync(n.t.Context(), n.sandbox("db"))
				n.advance(time.Minute)
				n.kernel.Fail(fake.Fault{Op: op, Err: syscall.EIO, Times: times})
				n.advance(time.Minute)
				if n.expect("db", fsm.Annotated); n.truth("db").TC.Current != 2 || n.count("tc.attach") != 2 {
					t.Errorf("%v failed %d times, and after %d attaches: %+v", op, times, n.count("tc.attach"), n.truth("db"))
				}
			})
		}
	}
}

// blind answers as backend/kernel does when no resolver finds a sandbox whose links live.
type blind struct{ backend.Backend }

func (blind) Resolve(context.Context, backend.Pod) (backend.Sandbox, error) {
	return backend.Sandbox{}, backend.ErrNoSandbox
}

func (b blind) Inspect(ctx context.Context, uid string, sandbox backend.Sandbox) (backend.Report, error) {
	seen, err := b.Backend.Inspect(ctx, uid, sandbox)
	report := backend.Report{Running: seen.Running && sandbox.Cookie == 0}
	for part := range report.Parts {
		report.Parts[part].Owned = seen.Parts[part].Owned
	}
	return report, err
}

func TestABlindDaemonLeavesPodsReady(t *testing.T) {
	for _, runs := range []bool{true, false} {
		onNode(t, nil, func(n *node) {
			pod := n.create("web")
			n.stop()
			if !runs {
				if err := n.kernel.DestroySandbox("web"); err != nil {
					t.Fatal(err)
				}
			}
			n.boot("v1", func(c *fsm.Config) { c.Backend = blind{c.Backend} })
			n.run()
			n.update(pod)
			n.Synced()
			n.advance(time.Minute)
			if s, _ := n.Status("web"); s.State != fsm.Failed || s.Presumed != runs {
				t.Errorf("its sandbox runs: %v; it is %v, and presumed is %v", runs, s.State, s.Presumed)
			}
		})
	}
}

func TestADDsThatPileUpAreBoundedAndAllAnswered(t *testing.T) {
	onNode(t, nil, func(n *node) {
		n.kernel.Fail(fake.Fault{Op: backend.OpResolve, Err: syscall.EIO})
		var answers []<-chan error
		for range 100 {
			answers = append(answers, n.enrollAsync(n.t.Context(), n.sandbox("web")))
		}
		n.kernel.Heal()
		n.advance(time.Minute)
		for i, answer := range answers {
			if len(answer) == 0 {
				t.Fatalf("ADD %d has no answer", i)
			}
			if err := <-answer; (err == nil) != (i == 99) {
				t.Errorf("ADD %d: %v", i, err)
			}
		}
	})
}
