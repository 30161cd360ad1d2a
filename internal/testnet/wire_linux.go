package testnet

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Kind is the first four bytes of a test packet's payload.
type Kind string

// The kinds of packets that [Programs] tells apart.
const (
	Permitted Kind = "PASS"
	Forbidden Kind = "DROP"
)

// Direction is the way that a packet takes through a veth.
type Direction int

const (
	// ToPod passes the peer's egress, XDP, and the pod's ingress.
	ToPod Direction = iota
	// FromPod passes the pod's egress and the peer's ingress.
	FromPod
)

func (d Direction) opposite() Direction {
	if d == ToPod {
		return FromPod
	}
	return ToPod
}

// Wire is a UDP socket at each end of a veth. Its packets are broadcasts, so
// they need no address or route. It keeps the pod alive until it is closed.
type Wire struct {
	// The sockets and interfaces that send in each Direction.
	sockets          [2]*net.UDPConn
	indexes          [2]int
	sequence, resent uint64
	// flowing tells that a packet has arrived in a Direction.
	flowing [2]bool
}

// Wire returns a Wire through one of the pod's interfaces.
func (p *Pod) Wire(v Veth) (*Wire, error) {
	w := &Wire{indexes: [2]int{ToPod: v.Peer, FromPod: v.Index}}
	listen := func(d Direction) (err error) {
		w.sockets[d], err = net.ListenUDP("udp4", &net.UDPAddr{})
		return err
	}
	if err := listen(ToPod); err != nil {
		return nil, err
	}
	if err := p.Do(func() error { return listen(FromPod) }); err != nil {
		return nil, errors.Join(err, w.sockets[ToPod].Close())
	}
	return w, nil
}

// Exchange sends a Forbidden packet and then a Permitted one, and waits for the
// latter. It reports whether the Forbidden one arrived too. The error tells
// that permitted traffic does not flow.
func (w *Wire) Exchange(d Direction) (leaked bool, err error) {
	// A new link may begin to work between the two packets, which looks as if it had judged them.
	if !w.flowing[d] {
		leaked, err = w.exchange(d)
		if err != nil {
			return leaked, err
		}
		w.flowing[d] = true
	}
	leakedNow, err := w.exchange(d)
	return leaked || leakedNow, err
}

func (w *Wire) exchange(d Direction) (leaked bool, err error) {
	receiver := w.sockets[d.opposite()]
	buf := make([]byte, 64)
	// A link loses packets for a moment after it comes up, or XDP is turned on.
	const attempts, patience = 100, 100 * time.Millisecond
	for range attempts {
		w.sequence++
		if err := errors.Join(w.send(d, Forbidden), w.send(d, Permitted), receiver.SetReadDeadline(time.Now().Add(patience))); err != nil {
			return leaked, err
		}
		for {
			n, err := receiver.Read(buf)
			if errors.Is(err, os.ErrDeadlineExceeded) {
				w.resent++
				break
			} else if err != nil {
				return leaked, err
			}
			// A socket also hears its own broadcasts.
			if n != 13 || Direction(buf[4]) != d {
				continue
			}
			if Kind(buf[:4]) == Forbidden {
				leaked = true
			} else if binary.BigEndian.Uint64(buf[5:]) == w.sequence {
				return leaked, nil
			}
		}
	}
	return leaked, fmt.Errorf("none of %d permitted packets arrived", attempts)
}

// Resent returns how many Permitted packets did not arrive in time.
func (w *Wire) Resent() uint64 { return w.resent }

func (w *Wire) send(d Direction, kind Kind) error {
	payload := binary.BigEndian.AppendUint64(append([]byte(kind), byte(d)), w.sequence)
	to := &net.UDPAddr{IP: net.IPv4bcast, Port: w.sockets[d.opposite()].LocalAddr().(*net.UDPAddr).Port}
	_, _, err := w.sockets[d].WriteMsgUDP(payload, unix.PktInfo4(&unix.Inet4Pktinfo{Ifindex: int32(w.indexes[d])}), to)
	if errors.Is(err, unix.ENOBUFS) || errors.Is(err, unix.EPERM) { // dropped on the way out
		return nil
	}
	return err
}

// Close closes the sockets.
func (w *Wire) Close() error { return errors.Join(w.sockets[0].Close(), w.sockets[1].Close()) }
