package e2e

import (
	"encoding/binary"
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/internal/testnet"
)

// flow is UDP to one port, into a pod or out of it.
type flow struct {
	inbound bool
	port    int
}

// The example denies the first two, and testdata/next.c all four.
var (
	telnetIn, smtpOut = flow{true, 23}, flow{false, 25}
	nextIn, nextOut   = flow{true, 24}, flow{false, 26}
)

// openPort is one that no program denies.
const openPort = 7000

// lane is the sockets of a flow through one veth. Its packets are broadcasts, so
// they need no route. It keeps the pod alive until it is closed.
type lane struct {
	flow
	sender, target, witness int
	sequence                uint64
}

func openLane(sandbox *testnet.Pod, f flow) (*lane, error) {
	l, veth := &lane{flow: f, sender: -1, target: -1, witness: -1}, sandbox.Veths[0]
	send := func(index int) (err error) {
		l.sender, err = socket(index, 0)
		return err
	}
	receive := func(index int) error {
		var err1, err2 error
		l.target, err1 = socket(index, f.port)
		l.witness, err2 = socket(index, openPort+f.port)
		return errors.Join(err1, err2)
	}
	inPod, onHost := send, receive
	if f.inbound {
		inPod, onHost = receive, send
	}
	if err := errors.Join(onHost(veth.Peer), sandbox.Do(func() error { return inPod(veth.Index) })); err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

func socket(index, port int) (int, error) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	return fd, errors.Join(
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_BINDTOIFINDEX, index),
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_BROADCAST, 1),
		unix.SetsockoptTimeval(fd, unix.SOL_SOCKET, unix.SO_RCVTIMEO, &unix.Timeval{Usec: 100_000}),
		unix.Bind(fd, &unix.SockaddrInet4{Port: port}),
	)
}

// passes sends a packet of the flow, and behind it one to an open port. Once that
// has arrived, it reports whether any packet of the flow has since the last call.
func (l *lane) passes() (bool, error) {
	// A link loses packets for a moment after it comes up, or XDP is turned on.
	const attempts = 100
	buf := make([]byte, 8)
	for range attempts {
		l.sequence++
		for _, port := range [...]int{l.port, openPort + l.port} {
			err := unix.Sendto(l.sender, binary.BigEndian.AppendUint64(nil, l.sequence), 0, &unix.SockaddrInet4{Addr: [4]byte{255, 255, 255, 255}, Port: port})
			if err != nil && !errors.Is(err, unix.ENOBUFS) { // dropped on the way out
				return false, err
			}
		}
		for {
			_, err := unix.Read(l.witness, buf)
			if errors.Is(err, unix.EAGAIN) {
				break
			}
			if err == nil && binary.BigEndian.Uint64(buf) == l.sequence {
				return l.drain(buf), nil
			} else if err != nil && !errors.Is(err, unix.EINTR) {
				return false, err
			}
		}
	}
	return false, fmt.Errorf("%+v: none of %d permitted packets arrived", l.flow, attempts)
}

func (l *lane) drain(buf []byte) (arrived bool) {
	for {
		if _, _, err := unix.Recvfrom(l.target, buf, unix.MSG_DONTWAIT); err != nil {
			return arrived
		}
		arrived = true
	}
}

func (l *lane) close() {
	for _, fd := range [...]int{l.sender, l.target, l.witness} {
		_ = unix.Close(fd)
	}
}

// passing counts those of the flows that get through.
func (p *pod) passing(flows ...flow) (count int) {
	p.node.Helper()
	for _, f := range flows {
		l, err := openLane(p.sandbox, f)
		must(p.node.T, err)
		passed, err := l.passes()
		l.close()
		must(p.node.T, err)
		if passed {
			count++
		}
	}
	return count
}

func (p *pod) enforced() bool { return p.passing(telnetIn, smtpOut) == 0 }
func (p *pod) open() bool     { return p.passing(telnetIn, smtpOut) == 2 }

// flood sends forbidden packets both ways through the pods, until the returned
// function is called. That fails the test if one has passed.
func (n *node) flood(pods ...*pod) (stop func()) {
	var lanes []*lane
	for _, p := range pods {
		for _, f := range []flow{telnetIn, smtpOut} {
			l, err := openLane(p.sandbox, f)
			must(n.T, err)
			lanes = append(lanes, l)
		}
	}
	var sent, leaks int
	var failure error
	quit, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		for ; failure == nil; sent++ {
			select {
			case <-quit:
				return
			default:
			}
			var passed bool
			passed, failure = lanes[sent%len(lanes)].passes()
			if passed {
				leaks++
			}
		}
	}()
	stop = sync.OnceFunc(func() {
		close(quit)
		<-done
		for _, l := range lanes {
			l.close()
		}
		n.Logf("%d of %d forbidden packets passed", leaks, sent)
		if leaks > 0 || sent < len(lanes) || failure != nil {
			n.Errorf("the flood: %d leaks in %d packets, and the error %v", leaks, sent, failure)
		}
	})
	n.Cleanup(stop)
	return stop
}
