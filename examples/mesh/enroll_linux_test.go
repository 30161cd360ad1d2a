package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/containernetworking/cni/libcni"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/fake"
	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/examples/internal/clustertest"
	"github.com/podenroll/podenroll/examples/internal/nodetest"
	"github.com/podenroll/podenroll/examples/mesh/internal/dataplane"
	"github.com/podenroll/podenroll/gate/cni"
	"github.com/podenroll/podenroll/retry"
)

// entries stands in for the step on real maps.
type entries struct {
	cookies  sync.Map
	full     atomic.Bool
	refusals atomic.Int32
}

func (e *entries) Inspect(_ context.Context, pod backend.StepPod) (backend.Finding, error) {
	if _, has := e.cookies.Load(pod.Sandbox.Cookie); has {
		return backend.Finding{Condition: backend.Current, Owned: true}, nil
	}
	return backend.Finding{Condition: backend.Missing}, nil
}

func (e *entries) Ensure(_ context.Context, pod backend.StepPod) error {
	if e.full.Load() {
		e.refusals.Add(1)
		return backend.ErrMapFull
	}
	e.cookies.Store(pod.Sandbox.Cookie, true)
	return nil
}

func (e *entries) Remove(_ context.Context, pod backend.StepPod) error {
	e.cookies.Delete(pod.Sandbox.Cookie)
	return nil
}

// newGate makes a runtime's folders, whose primary plugin gives each pod the IP.
func newGate(t *testing.T, ip netip.Addr) cni.Config {
	root, err := os.MkdirTemp("", "mesh") // t.TempDir can be too long for a socket
	nodetest.Must(t, err)
	t.Cleanup(func() { nodetest.Must(t, os.RemoveAll(root)) })
	gate := cni.Config{ConfDir: root + "/net.d", BinDir: root + "/bin", Socket: root + "/gate.sock", Plugin: root + "/plugin", Wait: time.Millisecond}
	if out, err := exec.Command("go", "build", "-ldflags=-s -w", "-o", gate.Plugin, "github.com/podenroll/podenroll/cmd/podenroll-cni").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	result := fmt.Sprintf(`{"cniVersion":"1.0.0","interfaces":[{"name":"eth0","sandbox":"/pod"}],"ips":[{"interface":0,"address":"%s/24"}]}`, ip)
	nodetest.Must(t, errors.Join(
		os.Mkdir(gate.ConfDir, 0o755), os.Mkdir(gate.BinDir, 0o755),
		os.WriteFile(gate.BinDir+"/primary", []byte("#!/bin/sh\necho '"+result+"'\n"), 0o755),
		os.WriteFile(gate.ConfDir+"/10-pods.conflist", []byte(`{"cniVersion":"1.0.0","name":"pods","plugins":[{"type":"primary"}]}`), 0o644),
	))
	return gate
}

// add does what a runtime does before it starts a pod.
func add(t *testing.T, gate cni.Config, name, netns string) error {
	list, err := libcni.ConfListFromFile(filepath.Join(gate.ConfDir, "10-pods.conflist"))
	if err != nil {
		return err
	}
	_, err = libcni.NewCNIConfigWithCacheDir([]string{gate.BinDir}, t.TempDir(), nil).AddNetworkList(t.Context(), list, &libcni.RuntimeConf{
		ContainerID: name, NetNS: netns, IfName: "eth0",
		Args: [][2]string{{"K8S_POD_UID", name}, {"K8S_POD_NAME", name}, {"K8S_POD_NAMESPACE", clustertest.Namespace}},
	})
	return err
}

func TestTheGateHoldsAPodUntilItHasEveryPart(t *testing.T) {
	ip := netip.MustParseAddr("10.0.0.1")
	cluster, simulated := clustertest.New(t), fake.NewKernel()
	plan := nodetest.Specs(describe(kernel.Config{}, &dataplane.Programs{}).Plan)
	step := &entries{}
	node, err := simulated.StartPlans("v1", map[string][]backend.PartSpec{"": plan}, map[string]backend.Step{"entries": step})
	nodetest.Must(t, err)
	o := options{node: clustertest.Node, gate: newGate(t, ip)}
	o.settings.Retry = retry.Policy{Initial: 10 * time.Millisecond, Factor: 1, Period: 10 * time.Millisecond}
	stop := nodetest.Start(t, func(ctx context.Context) error { return enroll(ctx, cluster.Client, o, node) })
	nodetest.Eventually(t, "the plugin is installed", func() bool {
		report := cni.Inspect(t.Context(), o.gate)
		return errors.Join(report.ChainErr, report.BinaryErr, report.SocketErr) == nil
	})
	cluster.Create("web", map[string]string{"example.com/mesh": "on"})
	netns, err := simulated.CreateSandbox("web", []netip.Addr{ip}, 1)
	nodetest.Must(t, err)

	truth := func() backend.Truth {
		truth, err := simulated.Truth("web")
		nodetest.Must(t, err)
		return truth
	}
	added := make(chan error, 1)
	wantHeld := func(failing string) {
		t.Helper()
		if got := truth(); len(added) > 0 || got.XDP.Current != 0 {
			t.Fatalf("without %s, the ADD has ended: %t, and XDP is on %d interfaces", failing, len(added) > 0, got.XDP.Current)
		}
	}

	step.full.Store(true)
	go func() { added <- add(t, o.gate, "web", netns) }()
	nodetest.Eventually(t, "TC is attached without the entries", func() bool { return truth().TC.Current == 1 })
	nodetest.Eventually(t, "the entries are retried", func() bool { return step.refusals.Load() > 5 })
	wantHeld("entries")

	reached, release := simulated.Hold(backend.OpXDPAttach, "web")
	step.full.Store(false)
	nodetest.Eventually(t, "XDP follows the entries", func() bool {
		select {
		case <-reached:
			return true
		default:
			return false
		}
	})
	wantHeld("xdp")

	release()
	if err := <-added; err != nil || truth().XDP.Current != 1 {
		t.Fatalf("the ADD gives %v, and leaves %+v", err, truth())
	}
	cluster.AwaitAnnotation("web", "example.com/mesh", "enforced")
	stop()
	if add(t, o.gate, "next", netns) == nil {
		t.Error("a pod starts while the daemon is away")
	}
}
