package kernel_test

import (
	"errors"
	"os"
	"testing"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/internal/testnet"
)

// The last pod that runs a program frees its sandbox, and then waits for packets in flight. The
// sandbox can go to another pod within that wait.
func TestALeavingPodSparesTheArraysOfItsSandboxsHeir(t *testing.T) {
	r := newRig(t)
	r.withoutBuiltIns()
	s := r.loadEntries()
	s.fill()
	r.cfg.XDP = nil
	r.start()
	s.letGo()
	p := r.pod(1)
	heir := p.Pod
	heir.UID = "heir"

	r.must(testnet.Eventually(func() error {
		r.enroll(p)
		left := make(chan error, 1)
		go func() { left <- r.daemon.Detach(r.Context(), p.UID, p.Sandbox(), backend.TC) }()
		r.must(testnet.Eventually(func() error {
			if _, err := os.Lstat(r.marker(p)); err == nil {
				return errors.New("the sandbox is still marked")
			}
			return enroll(r.Context(), r.daemon, heir)
		}))
		cameInTime := len(left) == 0
		r.must(<-left)
		if cameInTime {
			return nil
		}
		r.must(remove(r.Context(), r.daemon, heir.UID, p.Sandbox()))
		return errors.New("the heir never came within the wait")
	}))
	r.stop()
	r.awaitEmptying()
	if _, leaks := r.leaks(p, p.Veths[0]); leaks {
		t.Error("forbidden packets leave the heir")
	}
}
