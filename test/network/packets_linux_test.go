package network

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/internal/testnet"
)

// burst is how many forbidden packets a probe sends.
const burst = 5

func (r *rig) listen(p *testnet.Pod) (socket *net.UDPConn) {
	r.Helper()
	r.must(p.Do(func() (err error) {
		socket, err = net.ListenUDP("udp4", &net.UDPAddr{})
		return err
	}))
	return socket
}

// leaked sends forbidden packets from one pod to another, and returns how many arrive.
func (r *rig) leaked(from, to *testnet.Pod) int {
	r.Helper()
	sender, receiver := r.listen(from), r.listen(to)
	defer sender.Close()
	defer receiver.Close()
	target := netip.AddrPortFrom(to.IPs[0], uint16(receiver.LocalAddr().(*net.UDPAddr).Port))
	return r.count(receiver, func(payload string) error {
		_, err := sender.WriteToUDPAddrPort([]byte(payload), target)
		return err
	})
}

// count has send make a burst of forbidden packets between two permitted ones, and
// returns how many of them the receiver gets. It fails the test if the permitted ones
// do not arrive, so a count of zero is never a network that is down.
func (r *rig) count(receiver net.PacketConn, send func(payload string) error) (forbidden int) {
	r.Helper()
	try := func(payload string) {
		// These errors tell of a drop on the way out.
		if err := send(payload); !errors.Is(err, unix.ENOBUFS) && !errors.Is(err, unix.EPERM) {
			r.must(err)
		}
	}
	// A link loses packets for a moment after it comes up, or XDP is turned on.
	deliver := func(payload string) {
		r.must(testnet.Eventually(func() error {
			try(payload)
			got, err := receiveUntil(receiver, payload)
			forbidden += got
			return err
		}))
	}
	deliver(string(testnet.Permitted) + " first")
	for range burst {
		try(string(testnet.Forbidden))
	}
	deliver(string(testnet.Permitted) + " last")
	return forbidden
}

// receiveUntil counts the forbidden packets that come before the one that ends in last.
func receiveUntil(receiver net.PacketConn, last string) (forbidden int, err error) {
	if err := receiver.SetReadDeadline(time.Now().Add(200 * time.Millisecond)); err != nil {
		return 0, err
	}
	buf := make([]byte, 256)
	for {
		n, _, err := receiver.ReadFrom(buf)
		endsIn := func(text string) bool { return n >= len(text) && string(buf[n-len(text):n]) == text }
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded):
			return forbidden, errors.New("no permitted packet arrives")
		case err != nil, endsIn(last):
			return forbidden, err
		case endsIn(string(testnet.Forbidden)):
			forbidden++
		}
	}
}
