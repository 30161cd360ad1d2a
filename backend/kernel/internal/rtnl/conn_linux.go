package rtnl

import (
	"errors"
	"fmt"
	"sync"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend/kernel/internal/failure"
)

// Conn is an rtnetlink socket. It belongs to the network namespace that it was
// opened in, works from any thread, and keeps that namespace alive. The kernel
// answers within the system call, so nothing here waits.
type Conn struct {
	mu       sync.Mutex
	socket   int
	sequence uint32
	explain  sync.Once
}

// buffer holds the largest batch of messages that the kernel sends.
type buffer [32 << 10]byte

var buffers = sync.Pool{New: func() any { return new(buffer) }}

// dumpAttempts is how often a list is read before ErrInterrupted is given out.
const dumpAttempts = 10

// ErrInterrupted means that no reading of a list was consistent. It is worth a retry.
var ErrInterrupted = errors.New("the list kept changing while it was read")

// Dial opens a socket in the namespace of the calling thread.
func Dial() (*Conn, error) {
	socket, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_ROUTE)
	if err != nil {
		return nil, fmt.Errorf("open a netlink socket: %w", err)
	}
	return &Conn{socket: socket}, nil
}

// Close closes the socket.
func (c *Conn) Close() { unix.Close(c.socket) }

// NetnsCookie returns the identity of the socket's namespace.
func (c *Conn) NetnsCookie() (uint64, error) {
	cookie, err := unix.GetsockoptUint64(c.socket, unix.SOL_SOCKET, unix.SO_NETNS_COOKIE)
	return cookie, failure.During("read the namespace's cookie, which needs Linux 5.14", err)
}

func newRequest(kind, flags int, parts ...nl.NetlinkRequestData) *nl.NetlinkRequest {
	request := nl.NewNetlinkRequest(kind, flags)
	request.Data = parts
	return request
}

// change sends a request and returns the kernel's verdict, with its explanation.
func (c *Conn) change(kind, flags int, parts ...nl.NetlinkRequestData) error {
	c.explain.Do(c.askForExplanations)
	return c.exchange(newRequest(kind, flags|unix.NLM_F_ACK, parts...), nil)
}

// askForExplanations turns on extended acks. It is put off until the first change,
// since most sockets serve one check and make none. If it fails, errors are only
// less helpful.
func (c *Conn) askForExplanations() {
	_ = unix.SetsockoptInt(c.socket, unix.SOL_NETLINK, unix.NETLINK_EXT_ACK, 1)
}

// dump returns a consistent list of the replies that parse accepts.
func dump[T any](c *Conn, request *nl.NetlinkRequest, parse func([]byte) (T, bool)) ([]T, error) {
	for range dumpAttempts {
		var list []T
		err := c.exchange(request, func(reply []byte) {
			if item, ok := parse(reply); ok {
				list = append(list, item)
			}
		})
		if errors.Is(err, ErrInterrupted) {
			continue
		}
		if err != nil {
			return nil, err
		}
		return list, nil
	}
	return nil, ErrInterrupted
}

// exchange sends a dump request, or one with NLM_F_ACK, and calls each with the
// replies. They are valid only during the call. Each is nil for a change.
func (c *Conn) exchange(request *nl.NetlinkRequest, each func(reply []byte)) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sequence++
	request.Seq = c.sequence
	if _, err := unix.Write(c.socket, request.Serialize()); err != nil {
		return err
	}

	buf := buffers.Get().(*buffer)
	defer buffers.Put(buf)
	replies := messageReader{socket: c.socket, buf: buf[:]}
	isChange := each == nil
	interrupted := false
	for {
		m, err := replies.next()
		if err != nil {
			return err
		}
		if m.sequence != request.Seq {
			continue // left over from an exchange that failed midway
		}
		if m.flags&unix.NLM_F_DUMP_INTR != 0 {
			interrupted = true
		}
		if m.isLast() {
			return verdict(m, isChange, interrupted)
		}
		if !isChange {
			each(m.body)
		}
	}
}

// verdict reads the last message of an answer. Only a change's error has the
// kernel's explanation: for a read, that would depend on whether the socket has made
// a change before, and one failure would have two texts.
func verdict(last message, isChange, interrupted bool) error {
	errno := last.errno()
	switch {
	case errno != 0 && isChange && last.explanation() != "":
		return fmt.Errorf("%w: %s", errno, last.explanation())
	case errno != 0:
		return errno
	case interrupted:
		return ErrInterrupted
	}
	return nil
}
