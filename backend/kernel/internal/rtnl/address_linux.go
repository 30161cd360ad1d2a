package rtnl

import (
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend/kernel/internal/failure"
)

// PlainIP returns ip as the kernel reports it.
func PlainIP(ip netip.Addr) netip.Addr { return ip.Unmap().WithZone("") }

// Addresses lists all of the namespace's IP addresses.
func (c *Conn) Addresses() ([]netip.Addr, error) { return c.addresses(unix.AF_UNSPEC) }

// HoldsAny reports whether the namespace has one of the addresses.
func (c *Conn) HoldsAny(ips []netip.Addr) (bool, error) { return c.holdsAny(ips) }

func (c *Conn) holdsAny(ips []netip.Addr, selectors ...nl.NetlinkRequestData) (bool, error) {
	for _, given := range ips {
		ip := PlainIP(given)
		family := unix.AF_INET6
		if ip.Is4() {
			family = unix.AF_INET
		}
		held, err := c.addresses(family, selectors...)
		if err != nil {
			return false, err
		}
		if slices.Contains(held, ip) {
			return true, nil
		}
	}
	return false, nil
}

// Addressed lists the interfaces that have an address which is not link-local, by index.
func (c *Conn) Addressed() ([]int, error) {
	request := newRequest(unix.RTM_GETADDR, unix.NLM_F_DUMP, nl.NewIfAddrmsg(unix.AF_UNSPEC))
	indexes, err := dump(c, request, func(reply []byte) (int, bool) {
		header := nl.DeserializeIfAddrmsg(reply)
		return int(header.Index), header.Family == unix.AF_INET || header.Scope != unix.RT_SCOPE_LINK
	})
	return indexes, failure.During("list addresses", err)
}

func (c *Conn) addresses(family int, selectors ...nl.NetlinkRequestData) ([]netip.Addr, error) {
	request := newRequest(unix.RTM_GETADDR, unix.NLM_F_DUMP, nl.NewIfAddrmsg(family))
	request.Data = append(request.Data, selectors...)
	ips, err := dump(c, request, parseAddress)
	return ips, failure.During("list addresses", err)
}

func parseAddress(reply []byte) (netip.Addr, bool) {
	attrs := reply[unix.SizeofIfAddrmsg:]
	// Where both are given, IFA_ADDRESS is the far end of the link.
	if local := attribute(attrs, unix.IFA_LOCAL); local != nil {
		return netip.AddrFromSlice(local)
	}
	return netip.AddrFromSlice(attribute(attrs, unix.IFA_ADDRESS))
}
