package kernel_test

import (
	"context"
	"errors"
	"os"
	"testing"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/internal/testnet"
)

// The last pod that runs a program frees its sandbox, and then waits for packets in flight. In
// these tests another pod, the heir, takes the sandbox within that wait.

// startWithOnlyTailCalls starts a daemon whose one built-in part is a TC program with tail calls.
func (r *rig) startWithOnlyTailCalls() {
	r.Helper()
	r.withoutBuiltIns()
	s := r.loadEntries()
	s.fill()
	r.cfg.XDP = nil
	r.start()
	s.letGo()
}

// handOverWithinTheWait enrolls p, removes it and has the heir come, until that is in time.
func (r *rig) handOverWithinTheWait(p *testnet.Pod, heirComes func() error, heirLeaves func()) {
	r.Helper()
	r.must(testnet.Eventually(func() error {
		r.enroll(p)
		left := make(chan error, 1)
		go func() { left <- r.daemon.Detach(r.Context(), p.UID, p.Sandbox(), backend.TC) }()
		r.must(testnet.Eventually(func() error {
			if _, err := os.Lstat(r.marker(p)); err == nil {
				return errors.New("the sandbox is still marked")
			}
			return heirComes()
		}))
		cameInTime := len(left) == 0
		r.must(<-left)
		if cameInTime {
			return nil
		}
		heirLeaves()
		return errors.New("the heir never came within the wait")
	}))
}

func TestALeavingPodSparesTheArraysOfItsSandboxsHeir(t *testing.T) {
	r := newRig(t)
	r.startWithOnlyTailCalls()
	p := r.pod(1)
	heir := p.Pod
	heir.UID = "heir"
	r.handOverWithinTheWait(p,
		func() error { return enroll(r.Context(), r.daemon, heir) },
		func() { r.must(remove(r.Context(), r.daemon, heir.UID, p.Sandbox())) })

	r.stop()
	r.awaitEmptying()
	if _, leaks := r.leaks(p, p.Veths[0]); leaks {
		t.Error("forbidden packets leave the heir")
	}
}

func TestAnHeirWithOnlyStepsReleasesTheArraysWhenItLeaves(t *testing.T) {
	r := newRig(t)
	r.cfg.Steps = map[string]backend.Step{"entries": kernel.MapEntries(r.table(8).entries)}
	r.cfg.LoadPlan = func(context.Context, string) ([]kernel.Part, error) { return []kernel.Part{{Name: "entries"}}, nil }
	r.startWithOnlyTailCalls()
	p := r.pod(1)
	heir := *p
	heir.UID = "heir"
	heirComes := func() error {
		_, err := r.try(&heir, "steps")
		return err
	}
	r.handOverWithinTheWait(p, heirComes, func() { r.leave(&heir, "steps") })

	r.leave(&heir, "steps")
	if pins := r.pinnedArrays(); pins != 0 {
		t.Errorf("%d arrays are still pinned", pins)
	}
}
