package e2e

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"github.com/containernetworking/cni/libcni"
	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/podenroll/podenroll/internal/testnet"
)

const nothing, everything = 0, 2 * probePackets // of a probe's forbidden packets

// TestGuest has libcni run the bridge plugin and ours, against the agent. It also has what else
// is kept off the machine's own kernel.
func TestGuest(t *testing.T) {
	plan := os.Getenv("PODENROLL_E2E_GUEST")
	if plan == "" {
		t.Skip("TestCluster/GateInAVM runs this, in a VM")
	}
	testnet.Require(t)
	c := joinCluster(t, plan)
	for _, test := range []struct {
		name string
		run  func(*cniNode)
	}{
		{"NoGateLeaks", testNoGateLeaks},
		{"FirstPacket", testFirstPacket},
		{"PrimaryRewrites", testPrimaryRewrites},
		{"DropIn", testDropIn},
		{"FiftyAtOnce", testFiftyAtOnce},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(newCNINode(newNode(t, c))) })
	}
	t.Run("NamedParts", func(t *testing.T) { testNamedParts(newNode(t, c)) })
}

func testNoGateLeaks(n *cniNode) {
	n.startAgent()
	n.wantLeaks("ungated", everything)
}

func testFirstPacket(n *cniNode) {
	agent := n.startGate("--gate-wait=1s", withXDP)
	web := n.wantLeaks("web", nothing)
	network, err := n.network()
	must(n.T, err)
	must(n.T, n.libcni.CheckNetworkList(n.Context(), network, n.runtimeConf(web)))

	if leaked, err := n.startAndProbe(n.newPod("out", map[string]string{modeKey: "none"})); err != nil || leaked != everything {
		n.Errorf("a pod that is not wanted: %v, and %d packets passed", err, leaked)
	}

	n.sendGarbage()
	n.wantLeaks("after-garbage", nothing)
	agent.awaitOutput("bad request on the gate's socket")

	n.blockAfterTheBridge(n.newPod("blocked", nil))

	agent.stop(unix.SIGKILL)
	n.wantHeld(n.newPod("agent-killed", nil), "try again later")
	must(n.T, n.libcni.DelNetworkList(n.Context(), network, n.runtimeConf(web)))

	n.runContainer(n.cluster.cleaning).wantExit(0, "Nothing is left")
	n.wantLeaks("uninstalled", everything)
}

// sendGarbage leaves its connections open, and one of them silent.
func (n *cniNode) sendGarbage() {
	for _, garbage := range []string{"", "\x00\xff\xfe", "GET / HTTP/1.1\r\n\r\n", `{"version":1,"op":`, `{"version":1,"op":"start"}`, `"` + strings.Repeat("x", 3<<20)} {
		conn, err := net.Dial("unix", n.cni.socket)
		must(n.T, err)
		n.Cleanup(func() { conn.Close() })
		_, _ = conn.Write([]byte(garbage)) // the agent may hang up first
	}
}

// blockAfterTheBridge runs the two plugins one by one, and takes the pod's XDP hook in
// between. The refusal must name that step.
func (n *cniNode) blockAfterTheBridge(p *pod) {
	network, err := n.network()
	must(n.T, err)
	bridge, ours := *network, *network
	bridge.Plugins = network.Plugins[:1]
	result, err := n.libcni.AddNetworkList(n.Context(), &bridge, n.runtimeConf(p))
	must(n.T, err)

	eth0, err := p.sandbox.Netlink.LinkByName("eth0")
	must(n.T, err)
	foreign, err := testnet.PassProgram(ebpf.XDP, "foreign")
	must(n.T, err)
	defer foreign.Close()
	must(n.T, p.sandbox.SetXDP(testnet.Veth{Name: "eth0", Index: eth0.Attrs().Index}, foreign, link.XDPDriverMode))

	entry, err := libcni.InjectConf(network.Plugins[1], map[string]any{"prevResult": result})
	must(n.T, err)
	ours.Plugins = []*libcni.NetworkConfig{entry}
	_, err = n.libcni.AddNetworkList(n.Context(), &ours, n.runtimeConf(p))
	if n.Logf("%s: %v", p.name, err); err == nil || !strings.Contains(err.Error(), "xdp.attach") {
		n.Errorf("%s: want an error that names xdp.attach", p.name)
	}
}

func testPrimaryRewrites(n *cniNode) {
	agent := n.startGate()
	for round := range 3 {
		n.writePrimary()
		eventually(n.T, "the plugin is back", func() bool { return n.readPrimary() != bridgeConfig })
		n.wantLeaks(fmt.Sprint("rewrite-", round), nothing)
	}

	// A runtime that loads no drop-ins has no gate until the agent is back.
	agent.stop(unix.SIGTERM)
	n.writePrimary()
	n.wantLeaks("agent-late", everything)
	n.startGate()
	n.wantLeaks("agent-back", nothing)
}

func testDropIn(n *cniNode) {
	n.loadsDropIns = true
	agent := n.startGate("--gate-wait=1s")
	n.wantLeaks("first", nothing)
	eventually(n.T, "the primary's file is its own again", func() bool { return n.readPrimary() == bridgeConfig })
	n.wantLeaks("second", nothing)
	n.raceARewritingPrimary()

	agent.stop(unix.SIGTERM)
	n.writePrimary()
	n.wantHeld(n.newPod("agent-late", nil), "try again later")
}

// raceARewritingPrimary starts pods while the primary keeps putting its own file back.
func (n *cniNode) raceARewritingPrimary() {
	ctx, stop := context.WithCancel(n.Context())
	rewrites := make(chan int)
	go func() {
		count, next := 0, filepath.Join(n.cni.conf, "next")
		wait.Until(func() {
			if err := errors.Join(os.WriteFile(next, []byte(bridgeConfig), 0o644), os.Rename(next, filepath.Join(n.cni.conf, primaryFile))); err != nil {
				n.Error(err)
			}
			count++
		}, 20*time.Millisecond, ctx.Done())
		rewrites <- count
	}()
	began := time.Now()
	defer func() {
		stop()
		count := <-rewrites
		if n.Logf("%d rewrites in %v", count, time.Since(began).Round(time.Second)); count < 2 {
			n.Error("the ADDs have raced nothing")
		}
	}()
	for i := range 4 {
		n.wantLeaks(fmt.Sprint("racing-", i), nothing)
	}
}

func testFiftyAtOnce(n *cniNode) {
	const size = 50
	n.startGate()
	pods := make([]*pod, size)
	for i := range pods {
		pods[i] = n.newPod(fmt.Sprint("web-", i), nil)
	}
	var starting sync.WaitGroup
	var leaks, held atomic.Int64
	began := time.Now()
	for _, p := range pods {
		starting.Add(1)
		go func() {
			defer starting.Done()
			leaked, err := n.startAndProbe(p)
			// An emulated kernel on a busy machine can take longer than the gate waits.
			for tries := 1; tries < 10 && err != nil && strings.Contains(err.Error(), "deadline exceeded"); tries++ {
				held.Add(1)
				leaked, err = n.startAgain(p)
			}
			if err != nil {
				n.Errorf("%s: %v", p.name, err)
			}
			leaks.Add(int64(leaked))
		}()
	}
	starting.Wait()
	n.Logf("%d ADDs were held for their deadline, and tried again", held.Load())
	if n.Logf("%d ADDs took %v; %d of %d forbidden packets passed", size, time.Since(began).Round(time.Second), leaks.Load(), size*everything); leaks.Load() > 0 {
		n.Fail()
	}
}
