package kernel_test

import (
	"errors"
	"net"
	"sync/atomic"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/internal/testnet"
)

// deniedFlood is deniedTraffic for a change that may drop permitted packets.
func (r *rig) deniedFlood(p *testnet.Pod, change func()) (arrived bool) {
	r.Helper()
	return r.flood(p, deniedPort, "denied", change)
}

// flood sends a payload to a port of the pod during change, without waiting for
// anything in between, and returns whether it arrived. Permitted packets must flow
// before and after.
func (r *rig) flood(p *testnet.Pod, port int, payload string, change func()) (arrived bool) {
	r.Helper()
	var listener *net.UDPConn
	r.must(p.Do(func() (err error) {
		listener, err = net.ListenUDP("udp4", &net.UDPAddr{Port: port})
		return err
	}))
	defer listener.Close()
	sender, err := net.ListenUDP("udp4", &net.UDPAddr{})
	r.must(err)
	defer sender.Close()
	send := func() error {
		via := unix.PktInfo4(&unix.Inet4Pktinfo{Ifindex: int32(p.Veths[0].Peer)})
		_, _, err := sender.WriteMsgUDP([]byte(payload), via, &net.UDPAddr{IP: net.IPv4bcast, Port: port})
		if errors.Is(err, unix.ENOBUFS) {
			return nil
		}
		return err
	}

	r.leaks(p, p.Veths[0])
	var stopping atomic.Bool
	defer stopping.Store(true)
	started, stopped := make(chan struct{}), make(chan error, 1)
	go func() {
		err := send()
		close(started)
		for err == nil && !stopping.Load() {
			err = send()
		}
		stopped <- err
	}()
	<-started
	change()
	stopping.Store(true)
	r.must(<-stopped)
	r.leaks(p, p.Veths[0])
	return r.hasDatagram(listener)
}

// acceptingProgram loads a TC program that ends the chain with TC_ACT_OK.
func (r *rig) acceptingProgram() (*ebpf.Program, ebpf.ProgramID) {
	r.Helper()
	prog, err := ebpf.NewProgram(&ebpf.ProgramSpec{Name: "accepts", Type: ebpf.SchedCLS, Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, 0), asm.Return()}})
	r.must(err)
	r.closeLater(prog)
	id, err := testnet.ProgramID(prog)
	r.must(err)
	return prog, id
}
