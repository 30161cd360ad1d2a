package clsbpf

import (
	"errors"
	"fmt"
	"strings"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/hook"
	"github.com/podenroll/podenroll/backend/kernel/internal/programs"
	"github.com/podenroll/podenroll/backend/kernel/internal/rtnl"
)

// Mechanism lists, places and removes filters.
type Mechanism struct {
	// Priority, Name and Handle are those of the daemon's filters. Where the handle
	// is taken, the next free one serves.
	Priority uint16
	Name     string
	Handle   uint32
	Programs *programs.Identifier
}

// Attachment is a filter on a hook. One that is no BPF program has its kind for a
// program's name.
type Attachment struct {
	programs.Found
	Filter rtnl.Filter
}

// target returns the socket that reaches the hook, and the hook's address there.
func target(h hook.Hook) (*rtnl.Conn, rtnl.TCHook) {
	ns, index := h.Target()
	return ns.Route, rtnl.TCHook{Index: index, Egress: h.Point.Egress()}
}

// Probe leaves prog in a filter on an interface of a namespace made for the purpose.
func Probe(route *rtnl.Conn, prog *ebpf.Program, index int) error {
	on := rtnl.TCHook{Index: index}
	if err := ensureQdisc(route, on); err != nil {
		return err
	}
	return route.AddFilter(on, rtnl.Filter{Priority: 1, Protocol: rtnl.AllProtocols, Handle: 1}, prog.FD())
}

// AsConfigured reports whether f is attached as Place would do it.
func (m Mechanism) AsConfigured(f rtnl.Filter) bool {
	return f.Priority == m.Priority && f.Protocol == rtnl.AllProtocols && f.DirectAction && f.Name == m.Name
}

// List returns the hook's filters in the order in which they run.
func (m Mechanism) List(h hook.Hook) ([]Attachment, error) {
	route, on := target(h)
	filters, err := route.Filters(on)
	if len(filters) == 0 {
		return nil, err
	}
	if on.Egress {
		// A plain ingress qdisc gives its own filters when asked for egress.
		if kind, err := route.IngressQdiscKind(on.Index); kind != rtnl.KindClsact {
			return nil, err
		}
	}
	filters = mergeParts(filters)
	list := make([]Attachment, 0, len(filters))
	for _, f := range filters {
		found, err := m.identify(f)
		if err != nil {
			return nil, err
		}
		list = append(list, Attachment{Found: found, Filter: f})
	}
	return list, nil
}

// mergeParts joins the entries of a filter such as u32, which the kernel lists as several.
func mergeParts(parts []rtnl.Filter) (merged []rtnl.Filter) {
	for _, part := range parts {
		last := len(merged) - 1
		if last < 0 || part.Kind == rtnl.KindBPF || part.Priority != merged[last].Priority {
			merged = append(merged, part)
		} else if part.Redirects {
			merged[last].Redirects = true
		}
	}
	return merged
}

func (m Mechanism) identify(f rtnl.Filter) (programs.Found, error) {
	if f.Program == 0 {
		return programs.Found{Program: backend.Program{Name: f.Kind}}, nil
	}
	found, err := m.Programs.Identify(ebpf.ProgramID(f.Program))
	if f.Name == m.Name || strings.HasPrefix(f.Name, m.Name+"-") {
		found.Ours = true
	}
	return found, err
}

// Place leaves the wanted program in a filter at the configured priority. It
// returns the rest of the list: all that it has neither reused nor removed.
func (m Mechanism) Place(h hook.Hook, list []Attachment) (rest []Attachment, err error) {
	if err := h.Ledger.Record(h.Record()); err != nil {
		return nil, err
	}
	p, err := m.plan(list, h.Want)
	if err != nil {
		return nil, err
	}
	if m.mustInsert(h, list) {
		return list, m.insertBehind(h, list)
	}
	route, on := target(h)
	switch p.action {
	case keep:
	case replace:
		err = route.ReplaceFilter(on, p.filter, h.Want.FD())
	case add:
		err = addFilter(h, p)
	}
	return p.rest, err
}

func addFilter(h hook.Hook, p plan) error {
	route, on := target(h)
	programFD := h.Want.FD()
	if err := ensureQdisc(route, on); err != nil {
		return err
	}
	if len(p.inTheWay) == 0 {
		return route.AddFilter(on, p.filter, programFD)
	}
	// The priority has to be emptied first. A spare filter runs the program meanwhile.
	if err := route.AddFilter(on, p.spare, programFD); err != nil {
		return err
	}
	for _, f := range p.inTheWay {
		if err := route.DeleteFilter(on, f); err != nil {
			return err
		}
	}
	if err := route.AddFilter(on, p.filter, programFD); err != nil {
		return err
	}
	if err := h.AwaitPackets(); err != nil {
		return err
	}
	return route.DeleteFilter(on, p.spare)
}

// ensureQdisc adds a clsact qdisc, which is never removed: others may have come
// to use it. A plain ingress qdisc does as well for ingress.
func ensureQdisc(route *rtnl.Conn, on rtnl.TCHook) error {
	if err := route.AddClsact(on.Index); !errors.Is(err, unix.EEXIST) {
		return err
	}
	if !on.Egress {
		return nil
	}
	kind, err := route.IngressQdiscKind(on.Index)
	if err != nil {
		return err
	}
	return checkHasEgress(kind)
}

func checkHasEgress(qdisc string) error {
	if qdisc != "" && qdisc != rtnl.KindClsact {
		return fmt.Errorf("the interface has a plain %s qdisc, which has no egress hook: replace it with clsact, or use TCX", qdisc)
	}
	return nil
}

// Qdisc returns the kind of the qdisc that holds the hook's filters, or "" if Place
// would have to add one.
func (m Mechanism) Qdisc(h hook.Hook) (string, error) {
	route, on := target(h)
	return route.IngressQdiscKind(on.Index)
}

// Obstacle returns why Place would fail, given the results of List and Qdisc, or nil.
func (m Mechanism) Obstacle(h hook.Hook, list []Attachment, qdisc string) error {
	if _, err := m.plan(list, h.Want); err != nil || !h.Point.Egress() {
		return err
	}
	return checkHasEgress(qdisc)
}

// Remove takes a listed filter off the hook.
func (m Mechanism) Remove(h hook.Hook, a Attachment) error {
	route, on := target(h)
	return route.DeleteFilter(on, a.Filter)
}
