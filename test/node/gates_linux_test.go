package node

import (
	"regexp"
	"testing"
)

// gate is one way to deploy the agent.
type gate struct {
	name string
	// daemonSet is a file of examples/deploy.
	daemonSet string
}

var noGate = gate{name: "none", daemonSet: "daemonset.yaml"}

var gateArguments = regexp.MustCompile(`(?m)^ *- --(gate|cni-).*\n`)

// manifest is the shipped one. Only the control's is changed.
func (g gate) manifest(t *testing.T) []byte {
	shipped := readFile(t, deployFile(g.daemonSet))
	if g == noGate {
		return gateArguments.ReplaceAll(shipped, nil)
	}
	return shipped
}
