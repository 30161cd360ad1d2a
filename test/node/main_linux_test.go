package node

import (
	"os"
	"testing"

	"github.com/podenroll/podenroll/test/node/internal/wire"
)

// testCase is one way for a pod to start.
type testCase struct {
	name string
	run  func(*trial)
	// removesGate tells that the case's pod starts with no gate in place.
	removesGate bool
}

var (
	gates = []gate{noGate, cniGate, nriGate}
	cases = []testCase{
		{name: "NewPod", run: newPod},
		{name: "InitContainer", run: initContainer},
		{name: "ShortJob", run: shortJob},
		{name: "StaticPod", run: staticPod},
		{name: "NoMirror", run: staticPodWithoutMirror},
		{name: "KilledSandbox", run: killedSandbox},
		{name: "AgentDown", run: agentDown},
		{name: "AgentUpgraded", run: agentUpgraded},
		{name: "NoMirrorRestart", run: agentRestartedWithoutMirror},
		{name: "PowerCut", run: powerCut},
		{name: "Uninstalled", run: uninstalled, removesGate: true},
	}
)

// TestNode gives each gate a node of its own, on which the cases run in turn.
func TestNode(t *testing.T) {
	if prepared == "" {
		t.Skip("this needs a VM: run scripts/test-node.sh, or make test-node")
	}
	results := &table{}
	defer results.print(os.Stdout)
	for _, g := range gates {
		t.Run(g.name, func(t *testing.T) { runCases(t, newNode(t, g), results) })
	}
}

func runCases(t *testing.T, n *node, results *table) {
	defer n.linger(t)
	defer n.saveLogs(t)
	n.boot(t)
	n.awaitAgent(t)
	for _, tc := range cases {
		var abandoned bool
		t.Run(tc.name, func(t *testing.T) {
			abandoned = true
			results.add(tc.name, n.gate, tc.measure(newTrial(t, n)))
			abandoned = false
		})
		if abandoned {
			t.Fatalf("%s has left the node in an unknown state", tc.name)
		}
	}
}

// measure runs the case, and judges the packets of its pods' whole lives.
func (tc testCase) measure(c *trial) wire.Packets {
	tc.run(c)
	c.removePods()
	c.wantWorkingProbes()
	got := c.counted()
	if got.PermittedOut == 0 || got.PermittedIn == 0 {
		c.Errorf("no probe has run: %+v", got)
	}
	if c.node.gate == noGate || tc.removesGate {
		c.wantLeak(got)
	} else {
		c.wantNoLeak(got)
	}
	return got
}
