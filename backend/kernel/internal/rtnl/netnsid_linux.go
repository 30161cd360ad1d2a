package rtnl

import (
	"errors"
	"math"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// AssignNetnsID has the socket's namespace give a number to the one that fd refers to, unless
// it has. The kernel does the same for the far end of any interface that it lists.
func (c *Conn) AssignNetnsID(fd int) error {
	const anyFree = math.MaxUint32 // -1
	err := c.change(unix.RTM_NEWNSID, 0, nl.NewRtGenMsg(),
		nl.NewRtAttr(unix.NETNSA_FD, nl.Uint32Attr(uint32(fd))), nl.NewRtAttr(unix.NETNSA_NSID, nl.Uint32Attr(anyFree)))
	if errors.Is(err, unix.EEXIST) {
		return nil
	}
	return err
}

// NetnsIDIsFree reports whether it is certain that no living namespace has the number.
func (c *Conn) NetnsIDIsFree(id NetnsID) bool {
	request := newRequest(unix.RTM_GETNSID, unix.NLM_F_ACK, nl.NewRtGenMsg(), nl.NewRtAttr(unix.NETNSA_NSID, nl.Uint32Attr(uint32(id))))
	return errors.Is(c.exchange(request, func([]byte) {}), unix.ENOENT)
}
