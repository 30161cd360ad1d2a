package rtnl

import (
	"bytes"
	"encoding/binary"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"testing"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// fakeKernel is the other end of a Conn. Its answers are queued before the request.
type fakeKernel struct {
	*testing.T
	conn   *Conn
	socket int
}

func newFakeKernel(t *testing.T) fakeKernel {
	// Without blocking, a read for an answer that was not queued fails.
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	k := fakeKernel{T: t, conn: &Conn{socket: pair[0]}, socket: pair[1]}
	t.Cleanup(k.conn.Close)
	t.Cleanup(func() { unix.Close(k.socket) })
	return k
}

// answer queues one batch.
func (k fakeKernel) answer(messages ...[]byte) {
	if _, err := unix.Write(k.socket, slices.Concat(messages...)); err != nil {
		k.Fatal(err)
	}
}

// request returns the next request that was sent.
func (k fakeKernel) request() message {
	m, err := (&messageReader{socket: k.socket, buf: make([]byte, 4096)}).next()
	if err != nil {
		k.Fatal(err)
	}
	return m
}

func padded(b []byte) []byte { return append(b, make([]byte, -len(b)&3)...) }

func encode(kind, flags uint16, sequence uint32, parts ...[]byte) []byte {
	body := slices.Concat(parts...)
	m := binary.NativeEndian.AppendUint32(nil, uint32(unix.SizeofNlMsghdr+len(body)))
	m = binary.NativeEndian.AppendUint16(m, kind)
	m = binary.NativeEndian.AppendUint16(m, flags)
	return padded(slices.Concat(m, number(sequence), number(0), body))
}

func reply(sequence uint32, parts ...[]byte) []byte {
	return encode(unix.RTM_NEWLINK, 0, sequence, parts...)
}
func done(sequence uint32) []byte { return encode(unix.NLMSG_DONE, 0, sequence, number(0)) }
func number(n uint32) []byte      { return nl.Uint32Attr(n) }
func text(s string) []byte        { return nl.ZeroTerminated(s) }

func attr(kind int, parts ...[]byte) []byte {
	return nl.NewRtAttr(kind, slices.Concat(parts...)).Serialize()
}

func refusal(sequence uint32, errno unix.Errno, flags uint16, parts ...[]byte) []byte {
	return encode(unix.NLMSG_ERROR, flags, sequence, number(uint32(-errno)), slices.Concat(parts...))
}

func interfaceReply(sequence uint32, index int32, flags uint32, attrs ...[]byte) []byte {
	header := nl.NewIfInfomsg(unix.AF_UNSPEC)
	header.Index = index
	header.Flags = flags
	return reply(sequence, header.Serialize(), slices.Concat(attrs...))
}

func TestInterfaces(t *testing.T) {
	k := newFakeKernel(t)
	k.answer(
		interfaceReply(1, 7, unix.IFF_UP, attr(unix.IFLA_IFNAME, text("eth0")),
			attr(unix.IFLA_LINKINFO|unix.NLA_F_NESTED, attr(unix.IFLA_INFO_KIND, text("veth"))),
			attr(unix.IFLA_LINK, number(31)), attr(unix.IFLA_LINK_NETNSID, number(2)),
			attr(unix.IFLA_XDP, attr(unix.IFLA_XDP_DRV_PROG_ID, number(40)))),
		interfaceReply(99, 8, 0), // the answer to another request
	)
	k.answer(
		interfaceReply(1, 1, unix.IFF_LOOPBACK, attr(unix.IFLA_XDP)),
		interfaceReply(1, 3, 0, attr(unix.IFLA_XDP, attr(unix.IFLA_XDP_SKB_PROG_ID, number(41)))),
		done(1),
	)
	want := []Interface{
		{Index: 1, LinkIndex: 1, Loopback: true},
		{Index: 3, LinkIndex: 3, XDP: XDP{Program: 41, Generic: true}},
		{Index: 7, Name: "eth0", Kind: "veth", Up: true, LinkIndex: 31, LinksOut: true, LinkNetns: 2, XDP: XDP{Program: 40}},
	}
	if got, err := k.conn.Interfaces(); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %+v and %v, want %+v", got, err, want)
	}
}

func TestWhereAnInterfaceLeads(t *testing.T) {
	for name, c := range map[string]struct {
		Interface
		internal, paired bool
	}{
		"loopback":        {Interface{Loopback: true}, true, false},
		"hardware":        {Interface{}, false, false},
		"veth inside":     {Interface{Kind: "veth"}, true, false},
		"veth to host":    {Interface{Kind: "veth", LinksOut: true}, false, true},
		"netkit to host":  {Interface{Kind: "netkit", LinksOut: true}, false, true},
		"veth to a third": {Interface{Kind: "veth", LinksOut: true, LinkNetns: 1}, false, false},
		"bridge":          {Interface{Kind: "bridge"}, true, false},
		"geneve":          {Interface{Kind: "geneve"}, false, false},
		"wireguard":       {Interface{Kind: "wireguard"}, true, false},
		"switch port":     {Interface{Kind: "openvswitch"}, false, false},
		"macvlan":         {Interface{Kind: "macvlan", LinksOut: true}, false, false},
	} {
		if internal, paired := c.Internal(), c.PairedInto(0); internal != c.internal || paired != c.paired {
			t.Errorf("%s: internal is %t and paired %t", name, internal, paired)
		}
	}
	unknown := Interface{Kind: "veth", LinksOut: true, LinkNetns: NoNetnsID}
	if unknown.PairedInto(NoNetnsID) {
		t.Error("two namespaces without a number count as one")
	}
}

func TestInterruptedDumpIsReadAgain(t *testing.T) {
	k := newFakeKernel(t)
	interrupt := func(sequence uint32) {
		k.answer(interfaceReply(sequence, 5, 0), encode(unix.NLMSG_DONE, unix.NLM_F_DUMP_INTR, sequence, number(0)))
	}
	interrupt(1)
	k.answer(interfaceReply(2, 6, 0), done(2))
	if got, err := k.conn.Interfaces(); err != nil || len(got) != 1 || got[0].Index != 6 {
		t.Errorf("got %+v and %v, want only the second answer", got, err)
	}
	for i := range uint32(dumpAttempts) {
		interrupt(3 + i)
	}
	if got, err := k.conn.Interfaces(); got != nil || !errors.Is(err, ErrInterrupted) {
		t.Errorf("got %+v and %v, want no partial list", got, err)
	}
}

func TestFailedDumpGivesNoPartialList(t *testing.T) {
	for want, last := range map[unix.Errno][]byte{
		unix.ENODEV:   refusal(1, unix.ENODEV, 0),
		unix.EMSGSIZE: done(1)[:unix.SizeofNlMsghdr], // cut short
		unix.EAGAIN:   nil,                           // the read fails
	} {
		k := newFakeKernel(t)
		k.answer(interfaceReply(1, 5, 0), last)
		if got, err := k.conn.Interfaces(); got != nil || !errors.Is(err, want) {
			t.Errorf("got %+v and %v, want %v", got, err, want)
		}
	}
}

func TestEmptyAndMalformedItems(t *testing.T) {
	k := newFakeKernel(t)
	k.answer(encode(unix.NLMSG_DONE, 0, 1)) // with no body
	if _, err := k.conn.Interfaces(); err != nil {
		t.Error(err)
	}
	k.answer(make([]byte, unix.SizeofNlMsghdr)) // with the length zero
	if _, err := k.conn.Interfaces(); !errors.Is(err, unix.EMSGSIZE) {
		t.Errorf("got %v, want EMSGSIZE", err)
	}
	if attribute(attr(1), 1) == nil {
		t.Error("an attribute without a value counts as absent")
	}
	for _, malformed := range [][]byte{attr(1, number(9))[:6], {0, 0, 1, 0}, {1}} {
		if value := attribute(malformed, 1); value != nil {
			t.Errorf("%v gives the value %v", malformed, value)
		}
	}
}

func TestKernelsExplanation(t *testing.T) {
	explanation := attr(unix.NLMSGERR_ATTR_MSG, text("Exclusivity flag on"))
	echoed := reply(1, text("a request of an odd length"))
	for name, c := range map[string]struct {
		answer []byte
		want   string
	}{
		"none":          {refusal(1, unix.EEXIST, 0, echoed), ""},
		"not announced": {refusal(1, unix.EEXIST, 0, echoed, explanation), ""},
		"after request": {refusal(1, unix.EEXIST, unix.NLM_F_ACK_TLVS, echoed, explanation), ": Exclusivity flag on"},
		"after header":  {refusal(1, unix.EEXIST, unix.NLM_F_ACK_TLVS|unix.NLM_F_CAPPED, echoed[:unix.SizeofNlMsghdr], explanation), ": Exclusivity flag on"},
		"cut short":     {refusal(1, unix.EEXIST, unix.NLM_F_ACK_TLVS, echoed[:8]), ""},
	} {
		k := newFakeKernel(t)
		k.answer(c.answer)
		if err := k.conn.AddClsact(1); !errors.Is(err, unix.EEXIST) || err.Error() != "add a clsact qdisc: file exists"+c.want {
			t.Errorf("%s: got %v", name, err)
		}
	}

	k := newFakeKernel(t)
	k.answer(refusal(1, 0, unix.NLM_F_ACK_TLVS, echoed, explanation))
	if err := k.conn.AddClsact(1); err != nil {
		t.Errorf("a warning counts as the failure %v", err)
	}
	k.answer(refusal(2, unix.ENODEV, unix.NLM_F_ACK_TLVS, echoed, explanation))
	if _, err := k.conn.IngressQdiscKind(1); err == nil || err.Error() != "read the qdisc: no such device" {
		t.Errorf("a read's error depends on an earlier change: %v", err)
	}
}

func TestHoldsAny(t *testing.T) {
	v4, v6, farEnd := netip.MustParseAddr("10.0.0.2"), netip.MustParseAddr("fe80::2"), netip.MustParseAddr("10.0.0.1")
	header := nl.NewIfAddrmsg(0).Serialize()
	for _, c := range []struct {
		ip     netip.Addr
		family byte
		want   bool
	}{
		{v4, unix.AF_INET, true},
		{netip.AddrFrom16(v4.As16()), unix.AF_INET, true},
		{v6.WithZone("eth0"), unix.AF_INET6, true},
		{farEnd, unix.AF_INET, false},
	} {
		k := newFakeKernel(t)
		k.answer(
			reply(1, header, attr(unix.IFA_ADDRESS, farEnd.AsSlice()), attr(unix.IFA_LOCAL, v4.AsSlice())),
			reply(1, header, attr(unix.IFA_ADDRESS, v6.AsSlice())),
			done(1),
		)
		got, err := k.conn.HoldsAny([]netip.Addr{c.ip})
		if family := k.request().body[0]; got != c.want || err != nil || family != c.family {
			t.Errorf("%v: got %t and %v from family %d", c.ip, got, err, family)
		}
	}
	if _, err := newFakeKernel(t).conn.HoldsAny([]netip.Addr{v4}); err == nil {
		t.Error("a failed list counts as absence")
	}
}

func TestNetnsID(t *testing.T) {
	k := newFakeKernel(t)
	k.answer(reply(1, number(0), attr(unix.NETNSA_NSID, number(3))), refusal(1, 0, 0))
	k.answer(reply(2, number(0)), refusal(2, 0, 0))
	for _, want := range []NetnsID{3, NoNetnsID} {
		if got, err := k.conn.NetnsID(9); got != want || err != nil {
			t.Errorf("got %d and %v, want %d", got, err, want)
		}
	}
}

func TestFilters(t *testing.T) {
	filterReply := func(handle uint32, attrs ...[]byte) []byte {
		header := nl.TcMsg{Handle: handle, Info: 5<<16 | uint32(AllProtocols)}
		return reply(1, header.Serialize(), slices.Concat(attrs...))
	}
	bpf := attr(nl.TCA_KIND, text("bpf"))
	options := attr(nl.TCA_OPTIONS, attr(nl.TCA_BPF_ID, number(40)), attr(nl.TCA_BPF_NAME, text("cni")), attr(nl.TCA_BPF_FLAGS, number(1)))
	k := newFakeKernel(t)
	k.answer(
		filterReply(0, bpf), // a heading
		filterReply(1, bpf, options),
		filterReply(2, bpf),
		filterReply(3, attr(nl.TCA_KIND, text("u32")), options),
		filterReply(4, bpf, attr(nl.TCA_CHAIN, number(1))),
		done(1),
	)
	want := []Filter{
		{Kind: "bpf", Priority: 5, Protocol: AllProtocols, Handle: 1, Program: 40, Name: "cni", DirectAction: true},
		{Kind: "bpf", Priority: 5, Protocol: AllProtocols, Handle: 2},
		{Kind: "u32", Priority: 5, Protocol: AllProtocols, Handle: 3},
	}
	if got, err := k.conn.Filters(TCHook{Index: 7, Egress: true}); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %+v and %v, want %+v", got, err, want)
	}
	if header := nl.DeserializeTcMsg(k.request().body); header.Ifindex != 7 || header.Parent != netlink.HANDLE_MIN_EGRESS {
		t.Errorf("asked for %+v", header)
	}
}

// Without these flags the kernel would silently overwrite someone else's program.
func TestChangesReplaceOnlyWhatTheyExpect(t *testing.T) {
	k := newFakeKernel(t)
	k.answer(refusal(1, 0, 0))
	k.answer(refusal(2, 0, 0))
	err := errors.Join(
		k.conn.AddFilter(TCHook{Index: 7}, Filter{Priority: 1}, 9),
		k.conn.ReplaceXDP(&Interface{Index: 7, XDP: XDP{Generic: true}}, 8, NoProgram),
	)
	if err != nil {
		t.Fatal(err)
	}
	if flags := k.request().flags; flags != unix.NLM_F_REQUEST|unix.NLM_F_ACK|unix.NLM_F_CREATE|unix.NLM_F_EXCL {
		t.Errorf("a filter is added with the flags %#x", flags)
	}
	got := attribute(k.request().body[unix.SizeofIfInfomsg:], unix.IFLA_XDP)
	want := slices.Concat(
		attr(unix.IFLA_XDP_FD, number(0xffffffff)),
		attr(unix.IFLA_XDP_EXPECTED_FD, number(8)),
		attr(unix.IFLA_XDP_FLAGS, number(unix.XDP_FLAGS_REPLACE|unix.XDP_FLAGS_SKB_MODE)),
	)
	if !bytes.Equal(got, want) {
		t.Errorf("XDP is replaced with %v, want %v", got, want)
	}
}

func TestFilterless(t *testing.T) {
	qdisc := func(index int32, parent uint32) []byte {
		return reply(1, (&nl.TcMsg{Ifindex: index, Parent: parent}).Serialize())
	}
	k := newFakeKernel(t)
	k.answer(
		qdisc(1, netlink.HANDLE_ROOT),
		qdisc(2, netlink.HANDLE_ROOT), qdisc(2, netlink.HANDLE_CLSACT),
		qdisc(3, netlink.HANDLE_INGRESS),
		qdisc(4, netlink.HANDLE_ROOT), qdisc(4, netlink.MakeHandle(1, 1)),
		encode(unix.NLMSG_DONE, 0, 1, number(0)),
	)
	if got, err := k.conn.Filterless(); err != nil || !maps.Equal(got, map[int]bool{1: true, 4: true}) {
		t.Errorf("got %v and %v, want the interfaces 1 and 4", got, err)
	}
}
