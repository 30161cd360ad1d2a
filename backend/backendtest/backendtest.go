// Package backendtest checks that a [backend.Backend] keeps its contract. The
// fake and the kernel backend both pass it. To run it on your own, give it a
// [backend.World]:
//
//	func TestConformance(t *testing.T) {
//		backendtest.Run(t, func(t *testing.T) backend.World { return newMyWorld(t) })
//	}
//
// Every report is compared with the World's own truth. A case that needs a part
// which the Backend does not use, a [backend.RuntimeWorld] or a [backend.PlanWorld], is skipped
// without it. A Backend need not give verdicts, but those that it gives must fit the rest
// of its report. Run a strict one without its strictness.
//
// [RunStep] is the suite for a step of your own, and needs no World.
package backendtest

import (
	"testing"

	"github.com/podenroll/podenroll/backend"
)

// Run runs each case as a subtest, on a new World that it closes afterwards.
func Run(t *testing.T, newWorld func(t *testing.T) backend.World) {
	for _, c := range []struct {
		name string
		run  func(*node)
	}{
		{"Resolve", resolve},
		{"ResolveNeedsAnIP", resolveNeedsAnIP},
		{"Conflict", conflict},
		{"Lifecycle", lifecycle},
		{"PodsAreIndependent", podsAreIndependent},
		{"ConcurrentPods", concurrentPods},
		{"AwkwardUIDs", awkwardUIDs},
		{"EndedContext", endedContext},
		{"NoInterface", noInterface},
		{"LateInterface", lateInterface},
		{"OneInterfaceFails", oneInterfaceFails},
		{"Restart", restart},
		{"Upgrade", upgrade},
		{"CrashBetweenParts", crashBetweenParts},
		{"Reboot", reboot},
		{"Tamper", tamper},
		{"ForeignXDP", foreignXDP},
		{"ForeignTC", foreignTC},
		{"NewSandbox", newSandbox},
		{"LingeringSandbox", lingeringSandbox},
		{"LingeringWithTheSameIPs", lingeringWithTheSameIPs},
		{"ReusedIP", reusedIP},
		{"SandboxGone", sandboxGone},
		{"Orphans", orphans},
		{"PlanLifecycle", planLifecycle},
		{"PlanChange", planChange},
		{"UnknownPlan", unknownPlan},
		{"PlanOfOnlyAStep", planOfOnlyAStep},
		{"StepAfterTheSandbox", stepAfterTheSandbox},
		{"StepWithAReusedIP", stepWithAReusedIP},
	} {
		t.Run(c.name, func(t *testing.T) {
			n := &node{T: t, world: newWorld(t)}
			t.Cleanup(func() {
				if err := n.world.Close(); err != nil {
					t.Errorf("close the world: %v", err)
				}
			})
			n.start("v1")
			c.run(n)
		})
	}
}
