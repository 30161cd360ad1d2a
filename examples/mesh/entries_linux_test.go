package main

import (
	"bytes"
	"testing"

	"github.com/cilium/ebpf"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/backendtest"
	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/backend/kernel/kerneltest"
	"github.com/podenroll/podenroll/examples/internal/nodetest"
	"github.com/podenroll/podenroll/examples/mesh/internal/dataplane"
	"github.com/podenroll/podenroll/proptest"
)

// The step works on real maps, so this needs root.
func TestEntries(t *testing.T) {
	kerneltest.Require(t)
	newMap := func(key, value uint32) *ebpf.Map {
		m, err := ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.Hash, KeySize: key, ValueSize: value, MaxEntries: 1024})
		nodetest.Must(t, err)
		t.Cleanup(func() { nodetest.Must(t, m.Close()) })
		return m
	}
	programs := &dataplane.Programs{ByAddress: newMap(16, 16), ByCookie: newMap(8, 16)}
	empty := func() {
		for _, m := range []*ebpf.Map{programs.ByAddress, programs.ByCookie} {
			for key := make([]byte, m.KeySize()); m.NextKey(nil, key) == nil; {
				nodetest.Must(t, m.Delete(key))
			}
		}
	}
	// tally counts a pod's entries that are there, and those that are right.
	tally := func(pod backend.StepPod) (there, right int) {
		look := func(m *ebpf.Map, key []byte) {
			value, err := m.LookupBytes(key)
			nodetest.Must(t, err)
			if value != nil {
				there++
			}
			if bytes.Equal(value, dataplane.Identity(pod.Namespace)) {
				right++
			}
		}
		look(programs.ByCookie, dataplane.Cookie(pod.Sandbox.Cookie))
		for _, ip := range pod.IPs {
			look(programs.ByAddress, dataplane.Address(ip))
		}
		return there, right
	}
	newKit := func() backend.StepKit {
		empty()
		return backend.StepKit{
			New: func() backend.Step { return describe(kernel.Config{}, programs).Steps["entries"] },
			AllSet: func(pod backend.StepPod) bool {
				_, right := tally(pod)
				return right == 1+len(pod.IPs)
			},
			NothingLeft: func(pod backend.StepPod) bool {
				there, _ := tally(pod)
				return there == 0
			},
			Tamper: func(pod backend.StepPod) { _ = programs.ByCookie.Delete(dataplane.Cookie(pod.Sandbox.Cookie)) },
			Reboot: empty,
		}
	}
	backendtest.RunStep(t, newKit)
	proptest.Check(t, proptest.Config{Steps: map[string]func() backend.StepKit{"entries": newKit}})
}

func TestMain(m *testing.M) { kerneltest.Main(m) }
