package kerneltest_test

import (
	"net/netip"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/backendtest"
	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/backend/kernel/kerneltest"
	"github.com/podenroll/podenroll/internal/testnet"
)

func TestMain(m *testing.M) {
	testnet.SpareTheMachine()
	kerneltest.Main(m)
}

const closedPort, openPort = 0x1717, 0x1818 // the same in either byte order

// closingPort loads a program that drops UDP to closedPort.
func closingPort(kind ebpf.ProgramType) (*ebpf.Program, error) {
	const portAt = 14 + 20 + 2
	data, drop, pass := int16(76), int32(2), int32(-1)
	if kind == ebpf.XDP {
		data, drop, pass = 0, 1, 2
	}
	return ebpf.NewProgram(&ebpf.ProgramSpec{Type: kind, License: "Apache-2.0", Instructions: asm.Instructions{
		asm.Mov.Imm(asm.R0, pass),
		asm.LoadMem(asm.R2, asm.R1, data, asm.Word),
		asm.LoadMem(asm.R3, asm.R1, data+4, asm.Word),
		asm.Mov.Reg(asm.R4, asm.R2),
		asm.Add.Imm(asm.R4, portAt+2),
		asm.JGT.Reg(asm.R4, asm.R3, "end"),
		asm.LoadMem(asm.R4, asm.R2, portAt, asm.Half),
		asm.JNE.Imm(asm.R4, closedPort, "end"),
		asm.Mov.Imm(asm.R0, drop),
		asm.Return().WithSymbol("end"),
	}})
}

func TestPacketsShowWhatIsAttached(t *testing.T) {
	node := kerneltest.NewNode(t)
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	prog, err := closingPort(ebpf.SchedCLS)
	must(err)
	defer prog.Close()
	daemon, err := kernel.New(node.Config(kernel.Config{Inbound: prog, Outbound: prog}))
	must(err)
	defer daemon.Close()
	pod := node.NewPod("web", netip.MustParseAddr("10.0.0.1"))
	want := func(port uint16, arrives bool) {
		t.Helper()
		packet := kerneltest.Packet{Port: port, Payload: []byte("hello")}
		in, err := pod.Receives(packet)
		must(err)
		out, err := pod.Sends(packet)
		must(err)
		if in != arrives || out != arrives {
			t.Fatalf("port %d: arrives in the pod: %t, from it: %t, want %t", port, in, out, arrives)
		}
	}
	want(closedPort, true)
	sandbox, err := daemon.Resolve(t.Context(), backend.Pod{UID: pod.UID, IPs: pod.IPs})
	must(err)
	must(daemon.Attach(t.Context(), pod.UID, sandbox, backend.TC))
	want(closedPort, false)
	want(openPort, true)
	node.Destroy(pod)
}

func TestConformanceOnProgramsOfOnesOwn(t *testing.T) {
	kerneltest.Require(t)
	probed := map[backend.Part]bool{}
	options := kerneltest.Options{
		Load: func(string) (cfg kernel.Config, err error) {
			cfg.XDP, err = closingPort(ebpf.XDP)
			if err == nil {
				cfg.TC, err = closingPort(ebpf.SchedCLS)
			}
			return cfg, err
		},
		Probe: func(pod *kerneltest.Pod, part backend.Part) (bool, error) {
			if probed[part] { // once shows it, and each drop takes its time
				return true, nil
			}
			probed[part] = true
			send := pod.Receives
			if part == backend.TC {
				send = pod.Sends
			}
			arrived, err := send(kerneltest.Packet{Port: closedPort})
			return !arrived, err
		},
	}
	backendtest.Run(t, func(t *testing.T) backend.World {
		world, err := kerneltest.NewWorld(options)
		if err != nil {
			t.Fatal(err)
		}
		return world
	})
	if len(probed) != 2 {
		t.Errorf("Probe was asked about %v, want XDP and TC", probed)
	}
}

func TestTheWorldKnowsInboundAndOutbound(t *testing.T) {
	kerneltest.Require(t)
	world, err := kerneltest.NewWorld(kerneltest.Options{Load: func(string) (kernel.Config, error) {
		prog, err := closingPort(ebpf.SchedCLS)
		return kernel.Config{Inbound: prog, Outbound: prog}, err
	}})
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	must(err)
	defer func() { must(world.Close()) }()
	want := func(current int) {
		t.Helper()
		truth, err := world.Truth("web")
		must(err)
		seen, err := world.ProbePart("web", backend.TC)
		must(err)
		if truth.TC.Current != current || truth.TC.Covered != current || seen != (current == 1) {
			t.Fatalf("got %+v, and the probe says %t, want %d current", truth.TC, seen, current)
		}
	}
	daemon, err := world.Start("v1")
	must(err)
	_, err = world.CreateSandbox("web", []netip.Addr{netip.MustParseAddr("10.0.0.1")}, 1)
	must(err)
	sandbox, err := world.Sandbox("web")
	must(err)
	want(0)
	must(daemon.Attach(t.Context(), "web", sandbox, backend.TC))
	want(1)
	must(world.Tamper("web", backend.TC))
	want(0)
}
