package dataplane_test

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/cilium/ebpf"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/backend/kernel/kerneltest"
	"github.com/podenroll/podenroll/examples/internal/nodetest"
	"github.com/podenroll/podenroll/examples/mesh/internal/dataplane"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/internal/testnet"
)

const adminPort, controlPort, otherPort = 9901, 15010, 8080

func TestMain(m *testing.M) { kerneltest.Main(m) }

// describe is that of ../../enroll.go.
func describe(cfg kernel.Config, programs *dataplane.Programs) kernel.Config {
	entries := func(pod backend.StepPod) []kernel.Entry {
		identity := dataplane.Identity(pod.Namespace)
		all := []kernel.Entry{{Map: programs.ByCookie, Key: dataplane.Cookie(pod.Sandbox.Cookie), Value: identity}}
		for _, ip := range pod.IPs {
			all = append(all, kernel.Entry{Map: programs.ByAddress, Key: dataplane.Address(ip), Value: identity})
		}
		return all
	}
	cfg.Steps = map[string]backend.Step{"entries": kernel.MapEntries(entries)}
	cfg.XDPNetlink = true
	cfg.Plan = []kernel.Part{
		{Name: "entries"},
		{Name: "xdp", XDP: programs.In, After: []string{"entries"}}, // without them it refuses every peer
		{Name: "tc", Outbound: programs.Out},
	}
	return cfg
}

// arrives reports whether a datagram gets from one pod to another. Family 0 is IPv4, and 1 IPv6.
func arrives(t *testing.T, from, to *kerneltest.Pod, family int, port uint16) bool {
	t.Helper()
	address := net.UDPAddrFromAddrPort(netip.AddrPortFrom(to.IPs[family], port))
	var receiver, sender *net.UDPConn
	nodetest.Must(t, to.Do(func() (err error) {
		receiver, err = net.ListenUDP("udp", address)
		return err
	}))
	defer receiver.Close()
	nodetest.Must(t, from.Do(func() (err error) {
		sender, err = net.DialUDP("udp", nil, address)
		return err
	}))
	defer sender.Close()
	for range 3 {
		_, err := sender.Write([]byte("x"))
		nodetest.Must(t, errors.Join(err, receiver.SetReadDeadline(time.Now().Add(60*time.Millisecond))))
		if _, err := receiver.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
			nodetest.Must(t, err)
			return true
		}
	}
	return false
}

func TestMeshOnTheKernel(t *testing.T) {
	testnet.RequireVM(t) // for the tail calls
	node := kerneltest.NewNode(t)
	newPod := func(namespace, name, suffix string) (*kerneltest.Pod, fsm.Pod) {
		pod := node.NewPod(name, netip.MustParseAddr("10.0.0."+suffix), netip.MustParseAddr("fd00::"+suffix))
		nodetest.Route(t, pod)
		return pod, fsm.Pod{UID: name, Namespace: namespace, Name: name, IPs: pod.IPs, NetnsPath: pod.NetnsPath, Intent: fsm.Wanted}
	}
	web, webObject := newPod("shop", "web", "1")
	cart, cartObject := newPod("shop", "cart", "2")
	stranger, strangerObject := newPod("blog", "stranger", "3")
	start := func(pods ...fsm.Pod) (*fsm.Machine, *dataplane.Programs, func()) {
		programs, err := dataplane.Load(filepath.Join(node.BPFFS(), "maps"))
		nodetest.Must(t, err)
		machine, stop := nodetest.StartMachine(t, describe(node.Config(kernel.Config{}), programs), fsm.Settings{}, pods...)
		return machine, programs, func() {
			stop()
			nodetest.Must(t, programs.Close())
		}
	}
	check := func(when string, enforced bool) {
		t.Helper()
		for family := range 2 {
			got := [...]bool{
				arrives(t, stranger, web, family, adminPort), arrives(t, web, stranger, family, controlPort),
				arrives(t, cart, web, family, adminPort), arrives(t, stranger, web, family, otherPort),
			}
			if want := [...]bool{!enforced, !enforced, true, true}; got != want {
				t.Fatalf("%s, family %d: a stranger's admin packet, a control packet, a peer's admin packet and another arrive: %v, want %v", when, family, got, want)
			}
		}
	}
	check("before the daemon", false)

	machine, _, stop := start()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for _, pod := range []fsm.Pod{webObject, cartObject, strangerObject} {
		nodetest.Must(t, machine.Enroll(ctx, pod)) // as the gate does
	}
	check("as soon as the gate opens", true)
	stop()
	check("while the daemon is stopped", true)

	// A pod goes while no daemon runs, and one that is not in the mesh gets its addresses.
	node.Destroy(cart)
	heir, _ := newPod("blog", "heir", "2")
	if !arrives(t, heir, web, 0, adminPort) {
		t.Fatal("the dead pod's entries have no effect, so their removal would not show")
	}
	machine, programs, stop := start(webObject, strangerObject)
	defer stop()
	nodetest.Eventually(t, "only the living pods have entries", func() bool {
		return count(t, programs.ByAddress) == 4 && count(t, programs.ByCookie) == 2
	})
	if arrives(t, heir, web, 0, adminPort) || arrives(t, heir, web, 1, adminPort) {
		t.Error("a dead pod's identity has passed to the next holder of its address")
	}

	webObject.Intent = fsm.Unwanted
	nodetest.Must(t, machine.Update(webObject))
	nodetest.Eventually(t, "a pod that opts out is open again", func() bool {
		return arrives(t, stranger, web, 0, adminPort) && arrives(t, web, stranger, 0, controlPort)
	})
}

func count(t *testing.T, m *ebpf.Map) (entries int) {
	var key, value []byte
	all := m.Iterate()
	for all.Next(&key, &value) {
		entries++
	}
	nodetest.Must(t, all.Err())
	return entries
}
