package rtnl

import (
	"errors"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend/kernel/internal/failure"
)

// KindClsact is the kind of the qdisc that has both an ingress and an egress hook.
const KindClsact = "clsact"

// AddClsact gives an interface a clsact qdisc. It fails with EEXIST if there is
// one, or a plain ingress qdisc in its place.
func (c *Conn) AddClsact(index int) error {
	header := &nl.TcMsg{Ifindex: int32(index), Parent: netlink.HANDLE_CLSACT, Handle: netlink.MakeHandle(0xffff, 0)}
	err := c.change(unix.RTM_NEWQDISC, unix.NLM_F_CREATE|unix.NLM_F_EXCL, header, kindAttribute(KindClsact))
	return failure.During("add a clsact qdisc", err)
}

// IngressQdiscKind returns the kind of the qdisc in clsact's place, or "" if there is none.
func (c *Conn) IngressQdiscKind(index int) (string, error) {
	var kind string
	header := &nl.TcMsg{Ifindex: int32(index), Parent: netlink.HANDLE_CLSACT}
	err := c.exchange(newRequest(unix.RTM_GETQDISC, unix.NLM_F_ACK|unix.NLM_F_ECHO, header), func(reply []byte) {
		kind = unix.ByteSliceToString(attribute(reply[nl.SizeofTcMsg:], nl.TCA_KIND))
	})
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EINVAL) { // EINVAL: there has been one
		return "", nil
	}
	return kind, failure.During("read the qdisc", err)
}

// Filterless returns the interfaces, by index, that have a root qdisc and none in clsact's place,
// and so no filter on either hook. One that a change has made the list skip is not among them.
func (c *Conn) Filterless() (map[int]bool, error) {
	qdiscs, err := dump(c, newRequest(unix.RTM_GETQDISC, unix.NLM_F_DUMP, &nl.TcMsg{}), func(reply []byte) (nl.TcMsg, bool) {
		return *nl.DeserializeTcMsg(reply), true
	})
	filterless := map[int]bool{}
	for _, q := range qdiscs { // an interface's root comes first
		switch q.Parent {
		case netlink.HANDLE_ROOT:
			filterless[int(q.Ifindex)] = true
		case netlink.HANDLE_CLSACT:
			delete(filterless, int(q.Ifindex))
		}
	}
	return filterless, failure.During("list qdiscs", err)
}
