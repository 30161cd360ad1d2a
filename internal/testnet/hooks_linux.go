package testnet

import (
	"errors"
	"runtime"
	"sync"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

var haveTCX = sync.OnceValue(func() bool {
	_, err := link.QueryPrograms(link.QueryOptions{Target: 1, Attach: ebpf.AttachTCXIngress})
	return err == nil
})

// HaveTCX reports whether the kernel has TCX.
func HaveTCX() bool { return haveTCX() }

// XDP returns the program on the XDP hook of an interface of the pod, or zero.
func (p *Pod) XDP(v Veth) (ebpf.ProgramID, error) {
	l, err := p.Netlink.LinkByIndex(v.Index)
	if err != nil || l.Attrs().Xdp == nil {
		return 0, err
	}
	return ebpf.ProgramID(l.Attrs().Xdp.ProgId), nil
}

// SetXDP attaches prog by netlink, or with nil detaches what was so attached.
func (p *Pod) SetXDP(v Veth, prog *ebpf.Program, mode link.XDPAttachFlags) error {
	fd := -1
	if prog != nil {
		fd = prog.FD()
	}
	return p.Do(func() error { return netlink.LinkSetXdpFdWithFlags(Link(v.Index), fd, int(mode)) })
}

// TCHook is one direction of one interface, read and changed without any of
// the backend's code.
type TCHook struct {
	handle *netlink.Handle
	do     func(func() error) error
	index  int
	attach ebpf.AttachType
	parent uint32
}

// TCProgram is a program on a TCHook: in a link, in a filter, or in neither if
// it was attached to TCX directly.
type TCProgram struct {
	ID     ebpf.ProgramID
	Link   link.ID
	Filter *netlink.BpfFilter
}

// HostHook returns the ingress hook of an interface on the host.
func (n *Node) HostHook(index int) TCHook {
	return TCHook{n.Netlink, func(fn func() error) error { return fn() }, index, ebpf.AttachTCXIngress, netlink.HANDLE_MIN_INGRESS}
}

// Hook returns the ingress hook of an interface in the pod.
func (p *Pod) Hook(index int) TCHook {
	return TCHook{p.Netlink, p.Do, index, ebpf.AttachTCXIngress, netlink.HANDLE_MIN_INGRESS}
}

// Egress returns the same interface's egress hook.
func (h TCHook) Egress() TCHook {
	h.attach = ebpf.AttachTCXEgress
	h.parent = netlink.HANDLE_MIN_EGRESS
	return h
}

// Programs lists the hook's programs in the order in which they run.
func (h TCHook) Programs() ([]TCProgram, error) {
	var programs []TCProgram
	if HaveTCX() {
		var result *link.QueryResult
		err := h.do(func() (err error) {
			result, err = link.QueryPrograms(link.QueryOptions{Target: h.index, Attach: h.attach})
			return err
		})
		if err != nil {
			return nil, err
		}
		for _, attached := range result.Programs {
			id, _ := attached.LinkID()
			programs = append(programs, TCProgram{ID: attached.ID, Link: id})
		}
	}
	filters, err := h.handle.FilterList(Link(h.index), h.parent)
	for _, f := range filters {
		if bpf, ok := f.(*netlink.BpfFilter); ok {
			programs = append(programs, TCProgram{ID: ebpf.ProgramID(bpf.Id), Filter: bpf})
		}
	}
	return programs, err
}

// AddTCX attaches prog to TCX without a link, ahead of all others.
func (h TCHook) AddTCX(prog *ebpf.Program) error {
	return h.do(func() error {
		return link.RawAttachProgram(link.RawAttachProgramOptions{Target: h.index, Program: prog, Attach: h.attach, Anchor: link.Head()})
	})
}

// AddFilter attaches prog as a cls_bpf filter with handle 1, for a protocol such
// as ETH_P_ALL. It adds a clsact qdisc if need be.
func (h TCHook) AddFilter(prog *ebpf.Program, priority, protocol uint16) error {
	err := h.handle.QdiscAdd(&netlink.Clsact{QdiscAttrs: netlink.QdiscAttrs{
		LinkIndex: h.index, Parent: netlink.HANDLE_CLSACT, Handle: netlink.MakeHandle(0xffff, 0),
	}})
	if err != nil && !errors.Is(err, unix.EEXIST) {
		return err
	}
	return h.handle.FilterAdd(&netlink.BpfFilter{
		FilterAttrs: netlink.FilterAttrs{LinkIndex: h.index, Parent: h.parent, Handle: 1, Priority: priority, Protocol: protocol},
		Fd:          prog.FD(), Name: "filter", DirectAction: true,
	})
}

// Remove takes a program off the hook. A pin of its link stays.
func (h TCHook) Remove(p TCProgram) error {
	if p.Filter != nil {
		return h.handle.FilterDel(p.Filter)
	}
	if p.Link != 0 {
		return detach(link.NewFromID(p.Link))
	}
	prog, err := ebpf.NewProgramFromID(p.ID)
	if err != nil {
		return err
	}
	return errors.Join(h.do(func() error {
		return link.RawDetachProgram(link.RawDetachProgramOptions{Target: h.index, Program: prog, Attach: h.attach})
	}), prog.Close())
}

// detach takes the result of opening a link.
func detach(l link.Link, err error) error {
	if err != nil {
		return err
	}
	return errors.Join(DetachLink(l), l.Close())
}

// DetachLink takes a link off its hook, whoever else holds or has pinned it.
// Older versions of package link cannot.
func DetachLink(l link.Link) error {
	file, ok := l.(interface{ FD() int })
	if !ok {
		return errors.New("the link has no descriptor")
	}
	attr := struct{ linkFD uint32 }{uint32(file.FD())}
	_, _, errno := unix.Syscall(unix.SYS_BPF, unix.BPF_LINK_DETACH, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr))
	runtime.KeepAlive(l)
	if errno != 0 {
		return errno
	}
	return nil
}
