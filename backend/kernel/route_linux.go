package kernel

import (
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"sync"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// route is an rtnetlink socket. Package netlink builds the requests, but its
// Handle is not used: that hides the socket, which the namespace's cookie is
// read from, and it decodes far more than a check of every pod can afford.
//
// The kernel answers within the system call, so nothing here waits.
type route struct {
	mu       sync.Mutex
	socket   int
	sequence uint32
}

// buffer holds the largest batch of messages that the kernel sends.
type buffer [32 << 10]byte

var (
	buffers = sync.Pool{New: func() any { return new(buffer) }}
	native  = binary.NativeEndian

	errInterrupted = errors.New("the list kept changing while it was read")
)

func request(kind, flags int, parts ...nl.NetlinkRequestData) *nl.NetlinkRequest {
	req := nl.NewNetlinkRequest(kind, flags)
	req.Data = parts
	return req
}

// change sends a request and returns the kernel's verdict.
func (r *route) change(kind, flags int, parts ...nl.NetlinkRequestData) error {
	return r.exchange(request(kind, flags|unix.NLM_F_ACK, parts...), func([]byte) {})
}

// dump returns a consistent list of the replies that parse accepts.
func dump[T any](r *route, req *nl.NetlinkRequest, parse func([]byte) (T, bool)) (list []T, err error) {
	for range 10 {
		list = list[:0]
		err = r.exchange(req, func(reply []byte) {
			if item, ok := parse(reply); ok {
				list = append(list, item)
			}
		})
		if err == nil {
			return list, nil
		} else if !errors.Is(err, errInterrupted) {
			break
		}
	}
	return nil, err
}

// exchange sends a dump request, or one with NLM_F_ACK, and calls each with the
// replies. They are valid only during the call.
func (r *route) exchange(req *nl.NetlinkRequest, each func([]byte)) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sequence++
	req.Seq = r.sequence
	if _, err := unix.Write(r.socket, req.Serialize()); err != nil {
		return err
	}
	buf := buffers.Get().(*buffer)
	defer buffers.Put(buf)
	var interrupted error
	for {
		n, err := unix.Read(r.socket, buf[:])
		if errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil {
			return err
		}
		for rest := buf[:n]; len(rest) >= unix.SizeofNlMsghdr; {
			length := int(native.Uint32(rest))
			if length < unix.SizeofNlMsghdr || length > len(rest) {
				return unix.EMSGSIZE
			}
			kind, flags, sequence := native.Uint16(rest[4:]), native.Uint16(rest[6:]), native.Uint32(rest[8:])
			body := rest[unix.SizeofNlMsghdr:length]
			rest = rest[min(align(length), len(rest)):]
			if sequence != req.Seq {
				continue
			}
			if flags&unix.NLM_F_DUMP_INTR != 0 {
				interrupted = errInterrupted
			}
			if kind != unix.NLMSG_DONE && kind != unix.NLMSG_ERROR {
				each(body)
			} else if code := int32(u32(body)); code < 0 {
				return unix.Errno(-code)
			} else {
				return interrupted
			}
		}
	}
}

// attributes yields the type and value of each netlink attribute in b.
func attributes(b []byte) iter.Seq2[uint16, []byte] {
	return func(yield func(uint16, []byte) bool) {
		for len(b) >= unix.SizeofRtAttr {
			length := int(native.Uint16(b))
			if length < unix.SizeofRtAttr || length > len(b) ||
				!yield(native.Uint16(b[2:])&nl.NLA_TYPE_MASK, b[unix.SizeofRtAttr:length]) {
				return
			}
			b = b[min(align(length), len(b)):]
		}
	}
}

// attribute returns the value of the given type in b, or nil.
func attribute(b []byte, want uint16) []byte {
	for kind, value := range attributes(b) {
		if kind == want {
			return value
		}
	}
	return nil
}

func align(n int) int { return (n + 3) &^ 3 }

// u32 reads a number, or zero from an attribute that is absent.
func u32(b []byte) uint32 {
	if len(b) < 4 {
		return 0
	}
	return native.Uint32(b)
}

// during puts what was being done in front of an error. Nil stays nil.
func during(what string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", what, err)
}
