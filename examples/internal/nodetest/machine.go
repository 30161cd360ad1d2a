package nodetest

import (
	"context"
	"errors"
	"testing"

	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/fsm"
)

// StartMachine runs a daemon on the real kernel, with the test in place of a cluster. It begins
// with these pods.
func StartMachine(t testing.TB, cfg kernel.Config, settings fsm.Settings, pods ...fsm.Pod) (machine *fsm.Machine, stop func()) {
	t.Helper()
	node, err := kernel.New(cfg)
	Must(t, err)
	machine, err = fsm.New(fsm.Config{Dataplane: node, NoAnnotation: true, Settings: settings})
	Must(t, err)
	for _, pod := range pods {
		Must(t, machine.Update(pod))
	}
	machine.Synced()
	return machine, Start(t, func(ctx context.Context) error { return errors.Join(machine.Run(ctx), node.Close()) })
}

// AwaitEnforced waits until the machine has seen all of a pod's parts.
func AwaitEnforced(t testing.TB, machine *fsm.Machine, uid string) {
	t.Helper()
	Eventually(t, uid+" is enforced", func() bool {
		status, _ := machine.Status(uid)
		return status.Enforced
	})
}
