package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	withGate     = "--gate=cni"
	gateIsInLog  = "installed the CNI plugin"
	primaryFile  = "10-pods.conflist"
	bridgeConfig = `{"cniVersion": "1.0.0", "name": "pods", "plugins": [
	{"type": "bridge", "bridge": "cni0", "isGateway": true, "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"}}
]}`
)

// writePrimary writes the network's configuration in place, as a primary CNI does.
func (n *node) writePrimary() {
	must(n.T, os.WriteFile(filepath.Join(n.cni.conf, primaryFile), []byte(bridgeConfig), 0o644))
}

// addBridgePlugin shows the agent that its folder of plugins is the runtime's. Nothing runs the file.
func (n *node) addBridgePlugin() {
	must(n.T, os.WriteFile(filepath.Join(n.cni.bin, "bridge"), nil, 0o755))
}

func (n *node) readPrimary() string {
	text, err := os.ReadFile(filepath.Join(n.cni.conf, primaryFile))
	must(n.T, err)
	return string(text)
}

// doctor runs in the agent's container.
func (n *node) doctor() *process {
	container := n.cluster.agent
	container.Args = []string{"doctor"}
	return n.runContainer(container, withGate)
}

func (c *cluster) adminToken(n *node) string {
	tokens, err := os.ReadFile(c.file("tokens.csv"))
	must(n.T, err)
	token, _, _ := strings.Cut(string(tokens), ",")
	return token
}

func testGateThenTaint(n *node) {
	const key = "example.com/no-gate"
	nodes := n.cluster.admin.CoreV1().Nodes()
	_, err := nodes.Create(n.Context(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: n.name}, Spec: corev1.NodeSpec{Taints: []corev1.Taint{{Key: key, Effect: corev1.TaintEffectNoSchedule}}},
	}, metav1.CreateOptions{})
	must(n.T, err)
	isTainted := func() bool {
		object, err := nodes.Get(n.Context(), n.name, metav1.GetOptions{})
		must(n.T, err)
		return slices.ContainsFunc(object.Spec.Taints, func(t corev1.Taint) bool { return t.Key == key })
	}

	agent := n.startAgent(withGate, "--remove-taint="+key, "--kubeconfig="+n.cluster.kubeconfig(n.T, n.cluster.adminToken(n)))
	agent.awaitOutput("has no CNI configuration yet")
	n.doctor().wantExit(1, "failed   gate chain", "ok       gate socket")
	if !isTainted() {
		n.Fatal("the taint has gone before the gate is in a chain")
	}
	n.writePrimary()
	agent.awaitOutput("the first plugin of")
	n.doctor().wantExit(1, "failed   gate binary")
	n.addBridgePlugin()
	eventually(n.T, "the taint has gone", func() bool { return !isTainted() })
	n.doctor().wantExit(0, "ok       gate chain", "ok       gate binary", "ok       gate socket")
}

func testGateWithoutTheAPIServer(n *node) {
	n.writePrimary()
	n.addBridgePlugin()
	web := n.runPod("web")
	agent := n.startAgent(withCondition)
	n.awaitCondition(corev1.ConditionTrue, web)
	if agent.stop(unix.SIGTERM); n.readPrimary() != bridgeConfig {
		n.Error("an agent without a gate has changed the CNI configuration")
	}

	n.cluster.killServer()
	agent = n.launchAgent(withGate)
	agent.awaitOutput("cannot use the API server yet")
	n.doctor().wantExit(1, "until the daemon has its list of pods", "ok       gate socket")
	if n.readPrimary() != bridgeConfig {
		n.Error("an agent that has never seen the API server has installed a gate")
	}
	n.cluster.startServer(n.T)
	agent.awaitOutput(gateIsInLog)
	agent.stop(unix.SIGTERM)

	// A gate that was there is repaired at once.
	n.cluster.killServer()
	n.writePrimary()
	agent = n.launchAgent(withGate)
	agent.awaitOutput("cannot use the API server yet")
	agent.awaitOutput(gateIsInLog)
	n.doctor().wantExit(0, "ok       gate chain", "ok       gate socket")
	if status := agent.stop(unix.SIGTERM); status != 0 || n.readPrimary() == bridgeConfig {
		n.Errorf("SIGTERM gave the exit status %d, or took the plugin out", status)
	}

	n.runContainer(n.cluster.cleaning, "--timeout=1s").wantExit(1, "cannot use the API server")
	if left, err := os.ReadDir(n.cni.bin); err != nil || len(left) != 1 || n.readPrimary() != bridgeConfig {
		n.Errorf("%v: uninstall has left %v, and the configuration %s", err, left, n.readPrimary())
	}

	n.cluster.startServer(n.T)
	n.awaitCondition(corev1.ConditionTrue, web)
	n.runContainer(n.cluster.cleaning).wantExit(0, "Nothing is left")
	if got := web.condition(gateType); got != "" {
		n.Errorf("without --condition, uninstall has left the condition %q", got)
	}
}
