package rtnl

import (
	"encoding/binary"
	"errors"

	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend/kernel/internal/failure"
)

// Events is a socket that hears of changes to interfaces and filters, and of a qdisc's end: in its own
// namespace and, given CAP_NET_BROADCAST, in all for which that has a number. It keeps only its
// own namespace alive.
type Events struct{ socket int }

// Event says that something has changed on an interface.
type Event struct {
	// Netns is NoNetnsID for the socket's own namespace, unless that has a number for itself.
	Netns NetnsID
	Index int
}

const (
	// eventRoom holds about a thousand events between two reads. It is a limit, and not set aside.
	eventRoom = 1 << 20
	// maxEvents keeps a flood from holding up a read.
	maxEvents = 1 << 14
)

// Listen opens the socket in the namespace of the calling thread.
func Listen() (*Events, error) {
	conn, err := Dial()
	if err != nil {
		return nil, err
	}
	// Without the first, events are lost sooner, which Read tells. Without the second, the
	// socket's own namespace is still heard.
	_ = unix.SetsockoptInt(conn.socket, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, eventRoom)
	_ = unix.SetsockoptInt(conn.socket, unix.SOL_NETLINK, unix.NETLINK_LISTEN_ALL_NSID, 1)
	if err := unix.Bind(conn.socket, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: unix.RTMGRP_LINK | unix.RTMGRP_TC}); err != nil {
		conn.Close()
		return nil, failure.During("listen for netlink events", err)
	}
	return &Events{conn.socket}, nil
}

// Close closes the socket.
func (e *Events) Close() { unix.Close(e.socket) }

// Read returns the events since the last call, and does not wait. Lost tells that there were more.
func (e *Events) Read() (events []Event, lost bool, err error) {
	// Each event is a datagram of its own, and the rest of it is dropped unread.
	const indexAt = unix.SizeofNlMsghdr + 4 // in both struct ifinfomsg and struct tcmsg
	var start [indexAt + 4]byte
	control := make([]byte, unix.CmsgSpace(4))
	for range maxEvents {
		n, controlSize, _, _, err := unix.Recvmsg(e.socket, start[:], control, unix.MSG_DONTWAIT)
		switch {
		case errors.Is(err, unix.EAGAIN):
			return events, lost, nil
		case errors.Is(err, unix.ENOBUFS):
			lost = true
		case err != nil:
			return nil, false, failure.During("read netlink events", err)
		case binary.NativeEndian.Uint16(start[kindAt:]) == unix.RTM_NEWQDISC:
			// The kernel sends this to all listeners whenever someone reads a qdisc, as a check does.
			// A qdisc that replaces another comes behind an RTM_DELQDISC. One that is only added takes
			// nothing of ours away; any filters of a block that it shares are left to the periodic check.
		case n == len(start):
			events = append(events, Event{Netns: origin(control[:controlSize]), Index: int(uint32Of(start[indexAt:]))})
		}
	}
	return events, true, nil
}

// origin reads the one control message that the socket has asked for, if it is there.
func origin(control []byte) NetnsID {
	if len(control) < unix.CmsgLen(4) {
		return NoNetnsID
	}
	return NetnsID(uint32Of(control[unix.CmsgLen(0):]))
}
