package rtnl

import (
	"errors"
	"net/netip"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend/kernel/internal/failure"
)

// This file reads another namespace by the number that the socket's own has for it,
// which takes no file of that namespace, but CAP_NET_ADMIN. One that is being destroyed
// has lost its number, and counts as empty.

// InterfacesIn lists the interfaces of another namespace. Their LinkNetns are the numbers
// that the socket's namespace uses, which has one for itself too.
func (c *Conn) InterfacesIn(id NetnsID) ([]Interface, error) {
	if id == NoNetnsID {
		return nil, nil
	}
	list, err := c.interfaces(nl.NewRtAttr(unix.IFLA_TARGET_NETNSID, nl.Uint32Attr(uint32(id))))
	return list, unlessDestroyed(err)
}

// HoldsAnyIn is [Conn.HoldsAny] for another namespace. Nothing else may use the Conn
// meanwhile.
func (c *Conn) HoldsAnyIn(id NetnsID, ips []netip.Addr) (bool, error) {
	if id == NoNetnsID {
		return false, nil
	}
	// Without strict checks the kernel ignores the number, and lists the socket's own addresses.
	if err := c.setStrict(1); err != nil {
		return false, err
	}
	holds, err := c.holdsAny(ips, nl.NewRtAttr(unix.IFA_TARGET_NETNSID, nl.Uint32Attr(uint32(id))))
	return holds, errors.Join(unlessDestroyed(err), c.setStrict(0))
}

func (c *Conn) setStrict(value int) error {
	return failure.During("set netlink's strict checks", unix.SetsockoptInt(c.socket, unix.SOL_NETLINK, unix.NETLINK_GET_STRICT_CHK, value))
}

func unlessDestroyed(err error) error {
	if errors.Is(err, unix.EINVAL) {
		return nil
	}
	return err
}
