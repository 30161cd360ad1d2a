package kernel_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/internal/testnet"
)

// serve runs a machine on the rig's daemon, with every resolver, until stop.
func (r *rig) serve(pods ...fsm.Pod) (machine *fsm.Machine, stop func()) {
	r.startWith(kernel.FromPath(), kernel.FromProc(""), kernel.FromNetnsDirs(r.node.NetnsDir))
	settings := fsm.DefaultSettings()
	settings.Retry.Fast = 2
	machine, err := fsm.New(fsm.Config{Backend: r.daemon, Annotator: noAnnotator{}, Settings: settings, Logger: slog.New(slog.DiscardHandler)})
	r.must(err)
	for _, pod := range pods {
		r.must(machine.Update(pod))
	}
	machine.Synced()
	ctx, cancel := context.WithCancel(r.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := machine.Run(ctx); err != nil {
			r.Error(err)
		}
	}()
	stop = func() {
		cancel()
		<-done
	}
	r.Cleanup(stop)
	return machine, stop
}

func (r *rig) add(machine *fsm.Machine, uid string, sandbox *testnet.Pod) error {
	ctx, cancel := context.WithTimeout(r.Context(), time.Minute)
	defer cancel()
	return machine.Enroll(ctx, fsm.Pod{UID: uid, IPs: sandbox.IPs, NetnsPath: sandbox.NetnsPath})
}

func (r *rig) awaitAnnotated(machine *fsm.Machine, uid string) {
	r.Helper()
	r.must(testnet.Eventually(func() error {
		if s, _ := machine.Status(uid); s.State != fsm.Annotated {
			return errors.Join(fmt.Errorf("the pod is %v", s.State), s.Err)
		}
		return nil
	}))
}

func TestALateADDLetsNoPacketPass(t *testing.T) {
	eachTCMode(t, func(r *rig) {
		old, gone, live := r.pod(1), r.pod(1), r.pod(1)
		r.process(live, live)
		r.must(errors.Join(gone.Close(), r.node.Settle()))
		if in, out := r.leaks(live, live.Veths[0]); !in || !out {
			r.Fatal("the probe sees no leak from a sandbox without programs")
		}
		machine, stop := r.serve()
		r.must(r.add(machine, live.UID, live))
		r.must(machine.Update(fsm.Pod{UID: live.UID, IPs: live.IPs, Intent: fsm.Wanted}))

		r.withoutGap(func() {
			r.must(r.add(machine, live.UID, old))
			r.wantError(r.add(machine, live.UID, gone), backend.ErrNoSandbox)
			r.awaitAnnotated(machine, live.UID)
		}, live)
		r.wantCurrent(old)

		// The next version hears only of the old sandbox, and upgrades both.
		r.withoutGap(func() {
			stop()
			r.load()
			machine, _ = r.serve(fsm.Pod{UID: live.UID, IPs: old.IPs, Intent: fsm.Wanted})
			r.awaitAnnotated(machine, live.UID)
		}, live, old)
		r.wantCurrent(live)
		r.wantCurrent(old)
	})
}
