package fake

import (
	"net/netip"
	"slices"

	"github.com/podenroll/podenroll/backend"
)

// namespace is a pod's network namespace.
type namespace struct {
	uid        string // of the pod that it was made for
	hasProcess bool   // of that pod; without one, a Backend cannot know whose it is
	cookie     uint64
	path       string
	ips        []netip.Addr
	interfaces []*netInterface
	reported   []backend.Hook // by the last inspection
}

func (ns *namespace) sandbox() backend.Sandbox {
	return backend.Sandbox{Cookie: ns.cookie, Path: ns.path}
}

func (ns *namespace) holdsAny(ips []netip.Addr) bool {
	return slices.ContainsFunc(ips, func(ip netip.Addr) bool { return slices.Contains(ns.ips, ip) })
}

// hookParts are the parts that are programs on an interface's hooks.
var hookParts = [...]backend.Part{backend.XDP, backend.TC}

// netInterface is a veth pair: XDP on the pod's end, TC on the host's.
type netInterface struct {
	name    string
	xdp, tc hook
}

func (i *netInterface) hook(part backend.Part) *hook {
	if part == backend.XDP {
		return &i.xdp
	}
	return &i.tc
}

// hook holds links in the order in which they run. An XDP hook has room for one.
type hook struct {
	links []*link
	// bypass is why packets get past the hook, or "".
	bypass string
}

// attach puts a program first on the hook, or a filter first among the filters.
func (h *hook) attach(p *program, mode string) *link {
	l := &link{program: p, hook: h, mode: mode}
	position := 0
	for mode == modeClsBPF && position < len(h.links) && h.links[position].mode != modeClsBPF {
		position++
	}
	h.links = slices.Insert(h.links, position, l)
	return l
}

// detachAll detaches the links that match.
func (h *hook) detachAll(match func(*link) bool) {
	for i := len(h.links) - 1; i >= 0; i-- {
		if match(h.links[i]) {
			h.links[i].detach()
		}
	}
}

// link ties a program to a hook. As in a real kernel, a link that has lost its
// hook lives on behind its pin, and still names its program.
type link struct {
	program *program
	hook    *hook
	mode    string
}

func (l *link) detach() {
	if l.hook != nil {
		l.hook.links = slices.DeleteFunc(l.hook.links, func(other *link) bool { return other == l })
		l.hook = nil
	}
}

func (l *link) foreign() bool { return l.program.foreign }
func (l *link) ours() bool    { return !l.program.foreign }

// program is one load of some code.
type program struct {
	backend.Program
	foreign bool
}

// marker is the folder on bpffs for one sandbox of one pod.
type marker struct {
	cookie uint64
	pins   []pin
}

type pin struct {
	part  backend.Part
	iface string
	link  *link
}

func (m *marker) pinned(part backend.Part, iface string) *link {
	if m != nil {
		for _, p := range m.pins {
			if p.part == part && p.iface == iface {
				return p.link
			}
		}
	}
	return nil
}

func (m *marker) holds(part backend.Part) bool {
	return slices.ContainsFunc(m.pins, func(p pin) bool { return p.part == part })
}

// unpin removes the pins that match. A link dies with its pin.
func (m *marker) unpin(match func(pin) bool) {
	for _, p := range m.pins {
		if match(p) {
			p.link.detach()
		}
	}
	m.pins = slices.DeleteFunc(m.pins, match)
}
