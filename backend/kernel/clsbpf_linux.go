package kernel

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// filter is a classifier of any kind on an interface's clsact or ingress qdisc.
type filter struct {
	kind     string
	priority uint16
	// protocol is in network byte order.
	protocol uint16
	handle   uint32
	// The rest is set for the kind "bpf".
	program      ebpf.ProgramID
	name         string
	directAction bool
}

var allProtocols = nl.Swap16(unix.ETH_P_ALL)

// fits reports whether f is attached as configured.
func (h hook) fits(f *filter) bool {
	return f.priority == h.b.cfg.TCPriority && f.protocol == allProtocols && f.directAction && f.name == h.b.filterName
}

func (h hook) filterHeader(f filter) (*netns, *nl.TcMsg) {
	ns, index := h.target()
	header := &nl.TcMsg{
		Ifindex: int32(index), Parent: netlink.HANDLE_MIN_INGRESS,
		Handle: f.handle, Info: netlink.MakeHandle(f.priority, f.protocol),
	}
	if points[h.point].egress {
		header.Parent = netlink.HANDLE_MIN_EGRESS
	}
	return ns, header
}

// filters lists the hook's filters in the order in which they run. Those that
// are no BPF programs get their kind for a name.
func (h hook) filters() ([]tcEntry, error) {
	ns, header := h.filterHeader(filter{})
	filters, err := dump(&ns.route, request(unix.RTM_GETTFILTER, unix.NLM_F_DUMP, header), parseFilter)
	if len(filters) == 0 {
		return nil, during("list filters", err)
	}
	if points[h.point].egress {
		// A plain ingress qdisc gives its own filters when asked for egress.
		if kind, err := h.qdiscKind(); kind != "clsact" {
			return nil, err
		}
	}
	filters = slices.CompactFunc(filters, func(a, b filter) bool { return a.kind != "bpf" && a.priority == b.priority })
	chain := make([]tcEntry, len(filters))
	for i := range filters {
		e, f := &chain[i], &filters[i]
		e.filter, e.program.Name = f, f.kind
		if f.program != 0 {
			if e.program, e.ours, err = h.b.identify(f.program); err != nil {
				return nil, err
			}
			e.ours = e.ours || f.name == h.b.filterName
		}
	}
	return chain, nil
}

func parseFilter(reply []byte) (filter, bool) {
	header, attrs := nl.DeserializeTcMsg(reply), reply[nl.SizeofTcMsg:]
	f := filter{kind: unix.ByteSliceToString(attribute(attrs, nl.TCA_KIND)), handle: header.Handle}
	f.priority, f.protocol = netlink.MajorMinor(header.Info)
	if f.kind == "bpf" {
		options := attribute(attrs, nl.TCA_OPTIONS)
		f.program = ebpf.ProgramID(u32(attribute(options, nl.TCA_BPF_ID)))
		f.name = unix.ByteSliceToString(attribute(options, nl.TCA_BPF_NAME))
		f.directAction = u32(attribute(options, nl.TCA_BPF_FLAGS))&nl.TCA_BPF_FLAG_ACT_DIRECT != 0
	}
	// Handle 0 is the heading of a priority. Chains other than 0 run only when a
	// filter jumps to them.
	return f, f.handle != 0 && u32(attribute(attrs, nl.TCA_CHAIN)) == 0
}

// placeFilter leaves the wanted program in a filter at the configured priority.
// It returns that filter's place in chain, or -1 if it is new.
func (h hook) placeFilter(chain []tcEntry) (int, error) {
	if err := h.record(h.netlinkRecord()); err != nil {
		return -1, err
	}
	next := filter{priority: h.b.cfg.TCPriority, protocol: allProtocols, handle: h.b.filterHandle}
	var inTheWay []filter
	for i, e := range chain {
		f := e.filter
		switch {
		case f == nil || f.priority != next.priority:
		case e.ours && h.fits(f) && e.runs(h.want):
			return i, nil
		case e.ours && f.protocol == allProtocols:
			return i, h.writeFilter(*f, unix.NLM_F_REPLACE)
		case e.ours:
			inTheWay = append(inTheWay, *f)
		case f.kind != "bpf" || f.protocol != allProtocols:
			// The filters of one priority share their kind and protocol.
			return -1, fmt.Errorf("priority %d is taken by the %s filter %q, which cannot share it: choose another Config.TCPriority",
				f.priority, f.kind, e.program.Name)
		}
	}
	for hasFilter(chain, func(f *filter) bool { return f.priority == next.priority && f.handle == next.handle }) {
		next.handle++
	}
	if err := h.ensureQdisc(); err != nil {
		return -1, err
	}
	if len(inTheWay) > 0 {
		return -1, h.displace(chain, inTheWay, next)
	}
	return -1, h.writeFilter(next, unix.NLM_F_CREATE|unix.NLM_F_EXCL)
}

// displace puts next where filters of ours for a single protocol are. A spare
// filter runs the program in between.
func (h hook) displace(chain []tcEntry, inTheWay []filter, next filter) error {
	spare := next
	for spare.priority == 0 || hasFilter(chain, func(f *filter) bool { return f.priority == spare.priority }) {
		spare.priority++
	}
	if err := h.writeFilter(spare, unix.NLM_F_CREATE|unix.NLM_F_EXCL); err != nil {
		return err
	}
	for _, f := range inTheWay {
		if err := h.deleteFilter(f); err != nil {
			return err
		}
	}
	for i := range chain {
		if f := chain[i].filter; f != nil && slices.Contains(inTheWay, *f) {
			chain[i].ours = false // nothing is left to remove
		}
	}
	if err := h.writeFilter(next, unix.NLM_F_CREATE|unix.NLM_F_EXCL); err != nil {
		return err
	}
	return h.deleteFilter(spare)
}

func hasFilter(chain []tcEntry, match func(*filter) bool) bool {
	return slices.ContainsFunc(chain, func(e tcEntry) bool { return e.filter != nil && match(e.filter) })
}

func (h hook) writeFilter(at filter, flags int) error {
	ns, header := h.filterHeader(at)
	options := nl.NewRtAttr(nl.TCA_OPTIONS, nil)
	options.AddRtAttr(nl.TCA_BPF_FD, nl.Uint32Attr(uint32(h.want.FD())))
	options.AddRtAttr(nl.TCA_BPF_NAME, nl.ZeroTerminated(h.b.filterName))
	options.AddRtAttr(nl.TCA_BPF_FLAGS, nl.Uint32Attr(nl.TCA_BPF_FLAG_ACT_DIRECT))
	return during("write the cls_bpf filter", ns.change(unix.RTM_NEWTFILTER, flags, header, kindAttr("bpf"), options))
}

func (h hook) deleteFilter(f filter) error {
	ns, header := h.filterHeader(f)
	return during("delete the cls_bpf filter", ns.change(unix.RTM_DELTFILTER, 0, header, kindAttr("bpf")))
}

func kindAttr(kind string) *nl.RtAttr { return nl.NewRtAttr(nl.TCA_KIND, nl.ZeroTerminated(kind)) }

// ensureQdisc adds a clsact qdisc, which is never removed: others may have come
// to use it. A plain ingress qdisc does as well for ingress.
func (h hook) ensureQdisc() error {
	ns, index := h.target()
	err := ns.change(unix.RTM_NEWQDISC, unix.NLM_F_CREATE|unix.NLM_F_EXCL,
		&nl.TcMsg{Ifindex: int32(index), Parent: netlink.HANDLE_CLSACT, Handle: netlink.MakeHandle(0xffff, 0)}, kindAttr("clsact"))
	if !errors.Is(err, unix.EEXIST) {
		return during("add a clsact qdisc", err)
	}
	if !points[h.point].egress {
		return nil
	}
	kind, err := h.qdiscKind()
	if err == nil && kind != "clsact" {
		return fmt.Errorf("the interface has a plain %s qdisc, which has no egress hook: replace it with clsact, or use TCX", kind)
	}
	return err
}

func (h hook) qdiscKind() (kind string, err error) {
	ns, index := h.target()
	err = ns.exchange(request(unix.RTM_GETQDISC, unix.NLM_F_ACK|unix.NLM_F_ECHO,
		&nl.TcMsg{Ifindex: int32(index), Parent: netlink.HANDLE_CLSACT}),
		func(reply []byte) { kind = unix.ByteSliceToString(attribute(reply[nl.SizeofTcMsg:], nl.TCA_KIND)) })
	return kind, during("read the qdisc", err)
}
