package node

import (
	"bytes"
	"regexp"
	"testing"
)

// gate is one way to deploy the agent.
type gate struct {
	name string
	// daemonSet is a file of examples/deploy.
	daemonSet string
}

var (
	noGate  = gate{name: "none", daemonSet: "daemonset.yaml"}
	cniGate = gate{name: "cni", daemonSet: "daemonset.yaml"}
	nriGate = gate{name: "nri", daemonSet: "daemonset-nri.yaml"}
)

// nriRequirement is the file with which containerd requires the NRI plugin.
const nriRequirement = "/etc/containerd/conf.d/podenroll.toml"

var (
	gateArgument = regexp.MustCompile(`(?m)^ *- --gate=.*\n`)
	// commentedTOML is a table and its keys, indented in a comment.
	commentedTOML = regexp.MustCompile(`(?m)^#   \[plugins\..*\n(#     .*\n)+`)
)

// manifest is the shipped one. Only the control's is changed.
func (g gate) manifest(t *testing.T) []byte {
	t.Helper()
	shipped := readFile(t, deployFile(g.daemonSet))
	if !gateArgument.Match(shipped) {
		t.Fatalf("%s turns no gate on", g.daemonSet)
	}
	if g == noGate {
		return gateArgument.ReplaceAll(shipped, nil)
	}
	return shipped
}

// nodeFiles are what the operator puts on a node for the gate, by their paths there.
// For NRI, those are the lines that the manifest's comment asks for.
func (g gate) nodeFiles(t *testing.T) map[string][]byte {
	t.Helper()
	if g != nriGate {
		return nil
	}
	lines := commentedTOML.Find(g.manifest(t))
	if !bytes.Contains(lines, []byte("required_plugins")) {
		t.Fatalf("no comment in %s sets required_plugins", g.daemonSet)
	}
	config := append([]byte("version = 3\n"), bytes.ReplaceAll(lines, []byte("#   "), nil)...)
	return map[string][]byte{nriRequirement: config}
}

// dropNRIRequirement is the operator's step before an uninstall.
func (n *node) dropNRIRequirement(t *testing.T) {
	t.Helper()
	old := n.sh(t, "pidof containerd")
	n.sh(t, "rm "+nriRequirement+"; kill "+old)
	eventually(t, "containerd has restarted", func() bool {
		pid := n.sh(t, "pidof containerd || true")
		return pid != "" && pid != old
	})
}

// This needs no VM, so "make test" tells when a manifest has outgrown the patterns.
func TestTheManifestsCanBeFollowed(t *testing.T) {
	for _, g := range gates {
		if isGated := bytes.Contains(g.manifest(t), []byte("- --gate")); isGated != (g != noGate) {
			t.Errorf("gate %s: the manifest has --gate: %t", g.name, isGated)
		}
		g.nodeFiles(t)
	}
}
