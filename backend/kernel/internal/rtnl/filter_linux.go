package rtnl

import (
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend/kernel/internal/failure"
)

// KindBPF is the kind of a cls_bpf filter.
const KindBPF = "bpf"

// AllProtocols is the protocol of a filter that sees every packet.
var AllProtocols = nl.Swap16(unix.ETH_P_ALL)

// TCHook is one direction of one interface.
type TCHook struct {
	Index  int
	Egress bool
}

// Filter is a classifier of any kind on a clsact or ingress qdisc. Its priority,
// protocol and handle tell it from the others on its hook.
type Filter struct {
	Kind     string
	Priority uint16
	// Protocol is in network byte order.
	Protocol uint16
	Handle   uint32
	// Redirects tells that it has an action which sends packets to another interface.
	// RedirectsTo is the index of that, or zero for a block of several.
	Redirects   bool
	RedirectsTo int

	// The rest is set for KindBPF. Program is an ID.
	Program      uint32
	Name         string
	DirectAction bool
}

// Filters lists a hook's filters in the order in which they run.
func (c *Conn) Filters(on TCHook) ([]Filter, error) {
	filters, err := dump(c, newRequest(unix.RTM_GETTFILTER, unix.NLM_F_DUMP, filterHeader(on, Filter{})), parseFilter)
	return filters, failure.During("list filters", err)
}

// AddFilter adds a direct-action cls_bpf filter with the priority, protocol,
// handle and name of f. It fails with EEXIST if there is one.
func (c *Conn) AddFilter(on TCHook, f Filter, programFD int) error {
	return c.writeFilter(on, f, programFD, unix.NLM_F_CREATE|unix.NLM_F_EXCL)
}

// ReplaceFilter is AddFilter for a filter that exists. It is atomic.
func (c *Conn) ReplaceFilter(on TCHook, f Filter, programFD int) error {
	return c.writeFilter(on, f, programFD, unix.NLM_F_REPLACE)
}

func (c *Conn) writeFilter(on TCHook, f Filter, programFD, flags int) error {
	options := nl.NewRtAttr(nl.TCA_OPTIONS, nil)
	options.AddRtAttr(nl.TCA_BPF_FD, nl.Uint32Attr(uint32(programFD)))
	options.AddRtAttr(nl.TCA_BPF_NAME, nl.ZeroTerminated(f.Name))
	options.AddRtAttr(nl.TCA_BPF_FLAGS, nl.Uint32Attr(nl.TCA_BPF_FLAG_ACT_DIRECT))
	err := c.change(unix.RTM_NEWTFILTER, flags, filterHeader(on, f), kindAttribute(KindBPF), options)
	return failure.During("write the cls_bpf filter", err)
}

// DeleteFilter deletes a cls_bpf filter.
func (c *Conn) DeleteFilter(on TCHook, f Filter) error {
	err := c.change(unix.RTM_DELTFILTER, 0, filterHeader(on, f), kindAttribute(KindBPF))
	return failure.During("delete the cls_bpf filter", err)
}

func filterHeader(on TCHook, f Filter) *nl.TcMsg {
	var parent uint32 = netlink.HANDLE_MIN_INGRESS
	if on.Egress {
		parent = netlink.HANDLE_MIN_EGRESS
	}
	return &nl.TcMsg{Ifindex: int32(on.Index), Parent: parent, Handle: f.Handle, Info: netlink.MakeHandle(f.Priority, f.Protocol)}
}

func kindAttribute(kind string) *nl.RtAttr { return nl.NewRtAttr(nl.TCA_KIND, nl.ZeroTerminated(kind)) }

func parseFilter(reply []byte) (Filter, bool) {
	header := nl.DeserializeTcMsg(reply)
	attrs := reply[nl.SizeofTcMsg:]
	if header.Handle == 0 {
		return Filter{}, false // the heading of a priority
	}
	if uint32Of(attribute(attrs, nl.TCA_CHAIN)) != 0 {
		return Filter{}, false // it runs only when a filter jumps to its chain
	}
	f := Filter{Kind: unix.ByteSliceToString(attribute(attrs, nl.TCA_KIND)), Handle: header.Handle}
	f.Priority, f.Protocol = netlink.MajorMinor(header.Info)
	options := attribute(attrs, nl.TCA_OPTIONS)
	if actions, ok := actionsAttribute[f.Kind]; ok {
		f.RedirectsTo, f.Redirects = redirection(attribute(options, actions))
	}
	if f.Kind == KindBPF {
		f.Program = uint32Of(attribute(options, nl.TCA_BPF_ID))
		f.Name = unix.ByteSliceToString(attribute(options, nl.TCA_BPF_NAME))
		f.DirectAction = uint32Of(attribute(options, nl.TCA_BPF_FLAGS))&nl.TCA_BPF_FLAG_ACT_DIRECT != 0
	}
	return f, true
}

// actionsAttribute tells where each kind of filter has its list of actions.
var actionsAttribute = map[string]uint16{
	"u32": nl.TCA_U32_ACT, "matchall": nl.TCA_MATCHALL_ACT, "flower": nl.TCA_FLOWER_ACT, "fw": nl.TCA_FW_ACT, KindBPF: nl.TCA_BPF_ACT,
	"basic": 3, // TCA_BASIC_ACT
}

// redirection finds, in a list of actions, a mirred that does not just mirror.
func redirection(actions []byte) (target int, found bool) {
	const eactionAt, ifindexAt = 20, 24 // in struct tc_mirred
	for _, action := range attributes(actions) {
		if unix.ByteSliceToString(attribute(action, nl.TCA_ACT_KIND)) != "mirred" {
			continue
		}
		parameters := attribute(attribute(action, nl.TCA_ACT_OPTIONS), nl.TCA_MIRRED_PARMS)
		does := netlink.MirredAct(uint32Of(skip(parameters, eactionAt)))
		if does == netlink.TCA_EGRESS_REDIR || does == netlink.TCA_INGRESS_REDIR {
			return int(uint32Of(skip(parameters, ifindexAt))), true
		}
	}
	return 0, false
}
