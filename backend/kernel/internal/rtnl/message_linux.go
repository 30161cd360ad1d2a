package rtnl

import (
	"encoding/binary"
	"errors"
	"iter"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// The places of the fields in struct nlmsghdr.
const kindAt, flagsAt, sequenceAt = 4, 6, 8

// message is one netlink message.
type message struct {
	kind, flags uint16
	sequence    uint32
	body        []byte
}

// isLast reports whether m ends the answer to a request.
func (m message) isLast() bool { return m.kind == unix.NLMSG_DONE || m.kind == unix.NLMSG_ERROR }

// errno returns the verdict in a last message. Zero means success.
func (m message) errno() unix.Errno {
	if code := int32(uint32Of(m.body)); code < 0 {
		return unix.Errno(-code)
	}
	return 0
}

// explanation returns the kernel's text in an error message, or "". The body has
// the error's number, the request or only its header, and then attributes.
func (m message) explanation() string {
	const errnoSize = 4
	if m.flags&unix.NLM_F_ACK_TLVS == 0 {
		return ""
	}
	request := skip(m.body, errnoSize)
	requestSize := int(uint32Of(request))
	if m.flags&unix.NLM_F_CAPPED != 0 {
		requestSize = unix.SizeofNlMsghdr
	}
	return unix.ByteSliceToString(attribute(skip(request, requestSize), unix.NLMSGERR_ATTR_MSG))
}

// messageReader splits the batches that a socket delivers into messages.
type messageReader struct {
	socket int
	buf    []byte
	// unread is the rest of the batch in buf.
	unread []byte
}

// next returns a message that is valid until the next call.
func (r *messageReader) next() (message, error) {
	for len(r.unread) < unix.SizeofNlMsghdr {
		n, err := unix.Read(r.socket, r.buf)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil {
			return message{}, err
		}
		r.unread = r.buf[:n]
	}
	length := int(binary.NativeEndian.Uint32(r.unread))
	if length < unix.SizeofNlMsghdr || length > len(r.unread) {
		return message{}, unix.EMSGSIZE
	}
	m := message{
		kind:     binary.NativeEndian.Uint16(r.unread[kindAt:]),
		flags:    binary.NativeEndian.Uint16(r.unread[flagsAt:]),
		sequence: binary.NativeEndian.Uint32(r.unread[sequenceAt:]),
		body:     r.unread[unix.SizeofNlMsghdr:length],
	}
	r.unread = skip(r.unread, length)
	return m, nil
}

// attributes yields the type and value of each attribute in b.
func attributes(b []byte) iter.Seq2[uint16, []byte] {
	return func(yield func(uint16, []byte) bool) {
		for len(b) >= unix.SizeofRtAttr {
			length := int(binary.NativeEndian.Uint16(b))
			if length < unix.SizeofRtAttr || length > len(b) {
				return
			}
			kind := binary.NativeEndian.Uint16(b[2:]) & nl.NLA_TYPE_MASK
			if !yield(kind, b[unix.SizeofRtAttr:length]) {
				return
			}
			b = skip(b, length)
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

// skip returns what follows an item of the given length, and its padding.
func skip(b []byte, length int) []byte {
	padded := (length + 3) &^ 3
	return b[min(padded, len(b)):]
}

// uint32Of reads a number, or zero from an attribute that is absent.
func uint32Of(b []byte) uint32 {
	if len(b) < 4 {
		return 0
	}
	return binary.NativeEndian.Uint32(b)
}
