package backendtest

import (
	"fmt"
	"testing"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/fake"
	"github.com/podenroll/podenroll/internal/steptest"
)

// RunStep takes a step of your own through a pod's life on the simulated kernel: restarts, a
// sandbox that goes, a reboot, a reused IP, and a failure and a crash at each of its checkpoints.
// Each case is a subtest, with a new kit.
func RunStep(t *testing.T, newKit func() backend.StepKit) {
	start := func(t *testing.T) *planNode {
		return newPlanNode(t, fake.NewKernel(), newKit(), map[string][]backend.PartSpec{"": {{Name: stepName}}})
	}
	for _, c := range []struct {
		name string
		run  func(*planNode)
	}{
		{"Lifecycle", stepLifecycle},
		{"Restart", stepRestart},
		{"SandboxGone", removedAfterTheSandbox},
		{"NewSandbox", stepInANewSandbox},
		{"LingeringSandbox", stepInTwoSandboxes},
		{"Reboot", removedAfterAReboot},
		{"ReusedIP", reusedIPStays},
		{"Tamper", stepTamper},
	} {
		t.Run(c.name, func(t *testing.T) { c.run(start(t)) })
	}
	for _, i := range interruptions() {
		t.Run(i.String(), func(t *testing.T) {
			for at := 1; i.play(start(t), at); at++ {
				t.Logf("checkpoint %d has passed", at)
			}
		})
	}
}

func stepLifecycle(n *planNode) {
	web, replica, db := n.create("web-1", n.newIPs()), n.create("web-2", n.newIPs()), n.create("db", n.newIPs())
	for _, p := range []*planPod{web, replica, db} {
		n.enroll(p)
	}
	n.remove(web)
	n.wantEnforced(replica)
	n.remove(replica)
	n.wantEnforced(db)
	n.enroll(web)
}

func stepRestart(n *planNode) {
	p := n.create("web", n.newIPs())
	n.enroll(p)
	n.restart()
	n.enroll(p)
	n.restart()
	n.remove(p)
}

func removedAfterTheSandbox(n *planNode) {
	p := n.create("web", n.newIPs())
	n.enroll(p)
	n.destroy(p)
	n.restart()
	if !n.listed(p) {
		n.Fatal("List does not have the pod")
	}
	n.remove(p.orphan())
}

func stepInANewSandbox(n *planNode) {
	p := n.create("web", n.newIPs())
	n.enroll(p)
	n.destroy(p)
	n.giveSandbox(p, n.newIPs())
	n.enroll(p)
	n.remove(p)
}

func stepInTwoSandboxes(n *planNode) {
	p := n.create("web", n.newIPs())
	n.enroll(p)
	old := *p
	_, err := n.world.SetAside(p.UID)
	n.must("SetAside", err)
	n.giveSandbox(p, n.newIPs())
	n.enroll(p)
	if !n.has(&old, stepName) {
		n.Fatal("a sandbox that lingers has lost the step to its successor: keep state by sandbox or by IP")
	}
	n.remove(p)
}

func removedAfterAReboot(n *planNode) {
	p := n.create("web", n.newIPs())
	n.enroll(p)
	n.must("Reboot", n.world.Reboot())
	n.rig.Reboot()
	n.rig.SandboxGone(p.UID, p.sandbox.Cookie)
	n.restart()
	n.remove(p.orphan())
}

func reusedIPStays(n *planNode) {
	old := n.create("old", n.newIPs())
	n.enroll(old)
	n.destroy(old)
	next := n.create("next", old.IPs)
	n.enroll(next)
	n.restart()
	n.remove(old.orphan())
	if !n.has(next, stepName) {
		n.Fatal("a pod has lost the step to the teardown of its IP's last holder")
	}
	n.remove(next)
}

func stepTamper(n *planNode) {
	p := n.create("web", n.newIPs())
	n.enroll(p)
	n.rig.Tamper(p.UID, p.sandbox.Cookie)
	n.enroll(p)
	n.rig.Tamper(p.UID, p.sandbox.Cookie)
	n.remove(p)
}

// interruption is a failure or a crash inside Ensure or Remove, and what the pod is to be afterwards.
type interruption struct{ inEnsure, crash, thenWanted bool }

func interruptions() (all []interruption) {
	for bits := range 8 {
		all = append(all, interruption{bits&4 == 0, bits&2 != 0, bits&1 == 0})
	}
	return all
}

func (i interruption) String() string {
	either := func(first bool, a, b string) string {
		if first {
			return a
		}
		return b
	}
	return fmt.Sprintf("%sIn%sThen%s", either(i.crash, "Crash", "Failure"), either(i.inEnsure, "Ensure", "Remove"), either(i.thenWanted, "SetUp", "Teardown"))
}

// play reports whether the step has that many checkpoints.
func (i interruption) play(n *planNode, at int) bool {
	p := n.create("web", n.newIPs())
	if !i.inEnsure {
		n.enroll(p)
	}
	trap := &steptest.Trap{At: at}
	if !i.crash {
		trap.Err = errInjected
	}
	err := n.attempt(steptest.WithTrap(n.Context(), trap), p, i.inEnsure)
	if !trap.Sprung() {
		n.must("the step", err)
		return false
	}
	n.Logf("interrupted at the checkpoint %q", trap.Where)
	if i.crash {
		n.restart()
	}
	if i.thenWanted {
		n.enroll(p)
	}
	n.remove(p)
	return true
}
