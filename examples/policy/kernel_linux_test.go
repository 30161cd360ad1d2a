package main

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"runtime/debug"
	"sync/atomic"
	"testing"

	"github.com/cilium/ebpf"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"

	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/backend/kernel/kerneltest"
	"github.com/podenroll/podenroll/examples/internal/clustertest"
	"github.com/podenroll/podenroll/examples/internal/nodetest"
)

// flood sends datagrams to one port of a pod until the test ends, and counts them at both ends.
func flood(t *testing.T, pod *kerneltest.Pod, port uint16) (sent, arrived *atomic.Int64) {
	sent, arrived = new(atomic.Int64), new(atomic.Int64)
	address := net.UDPAddrFromAddrPort(netip.AddrPortFrom(pod.IPs[0], port))
	var receiver *net.UDPConn
	nodetest.Must(t, pod.Do(func() (err error) {
		receiver, err = net.ListenUDP("udp", address)
		return err
	}))
	go func() {
		for buf := make([]byte, 1); ; arrived.Add(1) {
			if _, err := receiver.Read(buf); err != nil {
				return
			}
		}
	}()
	sender, err := net.DialUDP("udp", nil, address)
	nodetest.Must(t, err)
	nodetest.Start(t, func(ctx context.Context) error {
		for ctx.Err() == nil {
			_, _ = sender.Write([]byte("x")) // a drop can show as an error
			sent.Add(1)
		}
		return errors.Join(sender.Close(), receiver.Close())
	})
	return sent, arrived
}

// loadedFor counts the policy programs in the kernel whose map opens the port.
func loadedFor(port uint16) (programs int) {
	for id, err := ebpf.ProgramGetNextID(0); err == nil; id, err = ebpf.ProgramGetNextID(id) {
		program, err := ebpf.NewProgramFromID(id)
		if err != nil {
			continue // it has just gone
		}
		if info, err := program.Info(); err == nil && info.Name == "policy_in" {
			ids, _ := info.MapIDs()
			if open, err := ebpf.NewMapFromID(ids[0]); err == nil {
				if open.Lookup(port, new(uint8)) == nil {
					programs++
				}
				_ = open.Close()
			}
		}
		_ = program.Close()
	}
	return programs
}

func TestAPodChangesGroupWithoutAGap(t *testing.T) {
	node := kerneltest.NewNode(t)
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // or a finalizer could close what the daemon forgets to
	// Programs are seen machine-wide, so the ports are this process's own.
	webPort := uint16(2000 + os.Getpid()%10000*2)
	dbPort, closedPort := webPort+1, uint16(23)
	cluster, server := clustertest.New(t), newResources(t)
	server.create("web", "web", int64(webPort))
	server.create("db", "db", int64(dbPort))
	pod, replica := node.NewPod("pod", netip.MustParseAddr("10.0.0.1")), node.NewPod("replica", netip.MustParseAddr("10.0.0.2"))
	nodetest.Route(t, pod)
	takes := func(pod *kerneltest.Pod, port uint16) bool {
		arrived, err := pod.Receives(kerneltest.Packet{Port: port})
		nodetest.Must(t, err)
		return arrived
	}
	await := func(pod *kerneltest.Pod, open, closed uint16) {
		t.Helper()
		nodetest.Eventually(t, pod.UID+" has its group's ports", func() bool { return !takes(pod, closed) && takes(pod, open) })
	}
	start := func() (stop func()) {
		o := options{node: clustertest.Node, kernel: node.Config(kernel.Config{})}
		return nodetest.Start(t, func(ctx context.Context) error {
			return enrollOnKernel(ctx, cluster.Client, o, newPolicies(ctx, server))
		})
	}
	for _, p := range []*kerneltest.Pod{pod, replica} {
		cluster.Create(p.UID, map[string]string{"app": "web"}, p.IPs...)
	}
	stop := start()
	await(pod, webPort, dbPort)
	await(replica, webPort, dbPort)
	if web, db := loadedFor(webPort), loadedFor(dbPort); web != 1 || db != 0 {
		t.Fatalf("%d programs are loaded for the two pods' group and %d for the empty one, want 1 and 0", web, db)
	}

	sent, arrived := flood(t, pod, closedPort)
	nodetest.Eventually(t, "the flood has begun", func() bool { return sent.Load() > 0 })
	cluster.Label("pod", "app", "db")
	await(pod, dbPort, webPort)
	await(replica, webPort, dbPort)
	cluster.Label("replica", "app", "db")
	nodetest.Eventually(t, "the old group's program is unloaded", func() bool { return loadedFor(webPort) == 0 })

	// The next daemon knows the pods before the policies, and then has to swap the programs.
	stop()
	var refusals atomic.Int32
	server.PrependReactor("list", "*", func(clienttesting.Action) (bool, runtime.Object, error) {
		return refusals.Add(1) == 1, nil, errors.New("not yet")
	})
	server.create("both", "db", int64(webPort))
	start()
	nodetest.Eventually(t, "the new daemon has the policies", func() bool { return takes(pod, webPort) })
	if n := arrived.Load(); n > 0 {
		t.Fatalf("%d of %d forbidden packets have arrived", n, sent.Load())
	}
	t.Logf("none of %d forbidden packets has arrived", sent.Load())

	server.delete("db")
	server.delete("both")
	nodetest.Eventually(t, "the flood arrives once no policy selects the pod", func() bool { return arrived.Load() > 0 })
	nodetest.Eventually(t, "no program is left", func() bool { return loadedFor(dbPort) == 0 })
}
