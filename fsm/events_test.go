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
)

func TestAStaticPodStaysEnforcedWhileItsMirrorIsRecreated(t *testing.T) {
	onNode(t, nil, func(n *node) {
		pod := n.sandbox("hash")
		pod.MirrorUID = "mirror-1"
		n.update(pod)
		n.Delete("hash")
		n.advance(time.Minute)
		pod.MirrorUID = "mirror-2"
		n.update(pod)
		n.expect("hash", fsm.Annotated)
		if n.count("xdp.attach") != 1 || !n.isAnnotated("mirror-2") {
			t.Errorf("%d attaches, annotated: %t", n.count("xdp.attach"), n.isAnnotated("mirror-2"))
		}
	})
}

func TestALateWriteToAnOldMirrorSaysNothingOfTheNew(t *testing.T) {
	onNode(t, nil, func(n *node) {
		answer := make(chan error)
		n.intercept(failing(fsm.OpAnnotate, func(uid string) error {
			if uid == "mirror-1" {
				return <-answer
			}
			return nil
		}))
		pod := n.sandbox("hash")
		for _, pod.MirrorUID = range []string{"mirror-1", "mirror-2"} {
			n.update(pod)
		}
		answer <- fsm.ErrPodGone
		if n.expect("hash", fsm.Annotated); !n.isAnnotated("mirror-2") {
			t.Error("the new mirror is not annotated")
		}
	})
}

func TestLateEventsDoNotBringBackAPodThatIsGone(t *testing.T) {
	onNode(t, nil, func(n *node) {
		n.intercept(failing(fsm.OpAnnotate, func(string) error { return fsm.ErrPodGone }))
		pod := n.create("web")
		n.must(n.kernel.DestroySandbox("web"))
		n.advance(10 * time.Second)
		n.update(pod)
		if status := n.expect("web", fsm.Unmanaged); !status.Deleted || n.count("annotate") != 1 || !n.truth("web").Clean {
			t.Errorf("%d writes, status %+v", n.count("annotate"), status)
		}
		n.Delete("web")
		if _, held := n.Status("web"); held {
			t.Error("it is still held")
		}
	})
}

func TestALateEventAboutAPredecessorIsIgnored(t *testing.T) {
	onNode(t, nil, func(n *node) {
		first, second := n.sandbox("first"), n.sandbox("second")
		first.Name, first.Version, second.Name, second.Version = "db", 1, "db", 1000
		n.update(first)
		n.update(second)
		n.update(first)
		n.expect("second", fsm.Annotated)
		if status := n.expect("first", fsm.Detaching); !status.Deleted {
			t.Error("the predecessor is not deleted")
		}
	})
}

func TestAFinishedPodsAddressLeadsNowhere(t *testing.T) {
	onNode(t, nil, func(n *node) {
		heir := n.create("heir")
		n.update(fsm.Pod{UID: "finished", IPs: heir.IPs, Intent: fsm.Wanted, Finished: true, Annotated: true})
		n.expect("finished", fsm.Unmanaged)
		if n.count("netns finished") != 0 || n.truth("heir").XDP.Current != 2 {
			t.Error("the finished pod was looked for at its old address")
		}
	})
}

func TestStatusTellsWhatFailsAndWhatStillRuns(t *testing.T) {
	onNode(t, nil, func(n *node) {
		pod := n.create("web")
		n.stop()
		n.boot("v2", nil)
		n.kernel.Fail(fake.Fault{Op: backend.OpTCAttach, Err: syscall.EPERM})
		n.intercept(failing(fsm.OpUnannotate, func(string) error { return syscall.ECONNRESET }))
		pod.Annotated = true
		n.update(pod)
		n.update(fsm.Pod{UID: "no-sandbox", Intent: fsm.Wanted})
		n.Synced()
		if n.Stats().Ready {
			t.Error("ready before any attempt")
		}
		n.run()

		now := n.clock.Now()
		s := n.expect("web", fsm.Failed)
		if s.Op != backend.OpTCAttach || !errors.Is(s.Err, syscall.EPERM) || !errors.Is(s.WithdrawErr, syscall.ECONNRESET) ||
			s.Enforced || !s.Protected || !s.Inspected || s.Failures != 1 || s.NextRetry.Sub(now) != 10*time.Second {
			t.Errorf("%+v", s)
		}
		stats := n.Stats()
		if !stats.Ready || stats.Wanted != 2 || stats.Unenforced != 1 || stats.FalseClaims != 1 || !stats.FailingSince.Equal(now) ||
			stats.Retries[fsm.FailureKind{Op: backend.OpTCAttach, Class: "permanent"}] != 1 {
			t.Errorf("%+v", stats)
		}

		n.advance(time.Hour)
		if history := n.History("web"); len(history) != 16 || history[15].To != fsm.Failed || !errors.Is(history[15].Err, syscall.EPERM) {
			t.Errorf("history: %v", history)
		}
		n.kernel.Heal()
		if !n.Retry("web") || n.Retry("nobody") {
			t.Error("Retry must tell whether it knows the pod")
		}
		if s := n.expect("web", fsm.Annotated); s.Err != nil || s.WithdrawErr != nil || !s.Enforced || s.Failures != 0 {
			t.Errorf("%+v", s)
		}
	})
}

func TestAnAttachThatDoesNothingIsAFailure(t *testing.T) {
	onNode(t, nil, func(n *node) {
		n.intercept(func(_ context.Context, op backend.Op, uid string) error {
			if op == backend.OpTCAttach {
				return n.kernel.Tamper(uid, backend.XDP)
			}
			return nil
		})
		n.create("web")
		if s := n.expect("web", fsm.Failed); s.Op != backend.OpXDPAttach || n.count("annotate") != 0 {
			t.Errorf("%s: %v", s.Op, s.Err)
		}
	})
}

func TestVersionsThatGoBackCauseNoEndlessWrites(t *testing.T) {
	onNode(t, nil, func(n *node) {
		pod := n.sandbox("web")
		pod.Version = 1 << 40
		n.update(pod)
		n.advance(time.Minute)
		if n.expect("web", fsm.Annotated); n.count("annotate") != 1 {
			t.Errorf("%d writes, want 1", n.count("annotate"))
		}
	})
}

func TestAPathWithoutAnIPIsNoSandboxYet(t *testing.T) {
	onNode(t, nil, func(n *node) {
		pod := n.sandbox("web")
		n.update(fsm.Pod{UID: "web", Intent: fsm.Wanted, NetnsPath: "/run/netns/web"})
		n.expect("web", fsm.Pending)
		n.update(pod)
		if status := n.expect("web", fsm.Annotated); status.Pod.NetnsPath != "/run/netns/web" {
			t.Errorf("the path was lost: %+v", status.Pod)
		}
	})
}

// versionless is an annotator that knows no versions.
type versionless struct{ fsm.Annotator }

func (v versionless) Annotate(ctx context.Context, pod fsm.Pod) (uint64, error) {
	_, err := v.Annotator.Annotate(ctx, pod)
	return 0, err
}

func TestWithoutVersionsARemovalDuringTheWriteIsStillCorrected(t *testing.T) {
	onNode(t, func(c *fsm.Config) { c.Annotator = versionless{c.Annotator} }, func(n *node) {
		answer := make(chan error)
		n.intercept(failing(fsm.OpAnnotate, func(string) error { return <-answer }))
		pod := n.create("web")
		for _, pod.Annotated = range []bool{true, false} {
			n.update(pod)
		}
		close(answer)
		if n.advance(time.Second); n.count("annotate") != 2 {
			t.Errorf("%d writes, want 2", n.count("annotate"))
		}
	})
}
