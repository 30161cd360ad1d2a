package fake

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/internal/fault"
)

var errCrashed = errors.New("the daemon has crashed")

// daemon is the Backend of one process on a Kernel.
type daemon struct {
	kernel   *Kernel
	programs *programs
	// controlSet has the sandboxes whose opaque control state it has set.
	controlSet map[uint64]bool
}

// call runs work under the kernel's lock, and under its holds and faults.
func (d *daemon) call(ctx context.Context, op backend.Op, uid string, work func(context.Context) error) error {
	k := d.kernel
	k.mu.Lock()
	defer k.mu.Unlock()
	if err := k.await(ctx, op, uid); err != nil {
		return err
	}
	if k.daemon != d {
		return errCrashed
	}
	if effect, ok := k.takeFault(op, uid); ok {
		return fault.Run(ctx, work, effect)
	}
	return work(ctx)
}

func (d *daemon) Resolve(ctx context.Context, pod backend.Pod) (sandbox backend.Sandbox, err error) {
	err = d.call(ctx, backend.OpResolve, pod.UID, func(context.Context) error {
		ns := d.kernel.find(pod)
		if ns == nil {
			return backend.ErrNoSandbox
		}
		if err := d.kernel.checkOwner(pod.UID, ns); err != nil {
			return err
		}
		sandbox = backend.Sandbox{Cookie: ns.cookie, Path: ns.path}
		return nil
	})
	return sandbox, err
}

// find tries the path, then the IPs.
func (k *Kernel) find(pod backend.Pod) *namespace {
	if ns := k.byPath[pod.NetnsPath]; ns != nil {
		if slices.ContainsFunc(pod.IPs, func(ip netip.Addr) bool { return slices.Contains(ns.ips, ip) }) {
			return ns
		}
	}
	for _, ip := range pod.IPs {
		if ns := k.byIP[ip]; ns != nil {
			return ns
		}
	}
	return nil
}

func (k *Kernel) checkOwner(uid string, ns *namespace) error {
	if owner, ok := k.owners[ns.cookie]; ok && owner != uid {
		return fmt.Errorf("%w: %q", backend.ErrConflict, owner)
	}
	return nil
}

func (d *daemon) Inspect(ctx context.Context, uid string, sandbox backend.Sandbox) (report backend.Report, err error) {
	err = d.call(ctx, backend.OpInspect, uid, func(context.Context) error {
		k := d.kernel
		ns := k.running(uid, sandbox)
		if ns != nil {
			d.inspectSandbox(&report, ns, k.marker(uid, ns))
		}
		if k.unmarkedControl(sandbox) {
			report.Parts[backend.Control].Owned = true
		}
		for _, m := range k.markers[uid] {
			own := func(part backend.Part) {
				finding := &report.Parts[part]
				finding.Owned = true
				if ns == nil || m.cookie != ns.cookie { // an Attach has this to clear away
					finding.Condition = min(finding.Condition, backend.Outdated)
				}
			}
			if k.control[m.cookie] || len(m.pins) == 0 {
				own(backend.Control)
			}
			for _, p := range m.pins {
				own(p.part)
			}
		}
		return nil
	})
	return report, err
}

// running returns the given sandbox or, for the zero one, a marked one, if it
// still exists and is not another pod's.
func (k *Kernel) running(uid string, sandbox backend.Sandbox) *namespace {
	if sandbox.Cookie != 0 {
		if owner, ok := k.owners[sandbox.Cookie]; ok && owner != uid {
			return nil
		}
		return k.byCookie[sandbox.Cookie]
	}
	for _, m := range k.markers[uid] {
		if ns := k.byCookie[m.cookie]; ns != nil {
			return ns
		}
	}
	return nil
}

// unmarkedControl reports whether the sandbox has control state and no marker.
func (k *Kernel) unmarkedControl(sandbox backend.Sandbox) bool {
	_, marked := k.owners[sandbox.Cookie]
	return !marked && k.control[sandbox.Cookie]
}

func (k *Kernel) marker(uid string, ns *namespace) *marker {
	for _, m := range k.markers[uid] {
		if m.cookie == ns.cookie {
			return m
		}
	}
	return nil
}

func (d *daemon) inspectSandbox(report *backend.Report, ns *namespace, m *marker) {
	report.Running = true
	set := d.kernel.control[ns.cookie]
	if d.kernel.opaque {
		set = d.controlSet[ns.cookie]
	}
	if set && m != nil {
		report.Parts[backend.Control].Condition = backend.Current
	} else if set {
		report.Parts[backend.Control].Condition = backend.Outdated
	}
	for part := backend.XDP; part <= backend.TC; part++ {
		if len(ns.interfaces) > 0 || d.kernel.unused == part {
			report.Parts[part].Condition = backend.Current
		}
	}
	hooks := d.kernel.scratch[:0]
	for _, iface := range ns.interfaces {
		for part := backend.XDP; part <= backend.TC; part++ {
			if d.kernel.unused == part {
				continue
			}
			detail, condition := d.inspectHook(iface, part, m.pinned(part, iface.name))
			report.Parts[part].Owned = report.Parts[part].Owned || condition != backend.Missing
			hooks = append(hooks, detail)
			report.Parts[part].Condition = min(report.Parts[part].Condition, condition)
		}
	}
	// Most inspections find what the last one did, and share its slice.
	if d.kernel.scratch = hooks; !slices.EqualFunc(hooks, ns.reported, sameHook) {
		ns.reported = slices.Clone(hooks)
	}
	report.Hooks = ns.reported
}

func sameHook(a, b backend.Hook) bool {
	return a.Want == b.Want && a.Found == b.Found && a.Interface == b.Interface && a.Point == b.Point && a.Mode == b.Mode && slices.Equal(a.Ahead, b.Ahead)
}

func (d *daemon) inspectHook(iface *netInterface, part backend.Part, pinned *link) (backend.Hook, backend.Condition) {
	detail, mode := backend.Hook{Interface: iface.name, Point: "xdp", Want: d.programs.of(part).Program}, "driver"
	if part == backend.TC {
		detail.Point, mode = "peer-tc-ingress", "tcx"
	}
	links := iface.hook(part).links
	position := slices.IndexFunc(links, (*link).ours)
	if position < 0 {
		if part == backend.XDP && len(links) > 0 {
			detail.Found, detail.Mode = links[0].program.Program, mode
		}
		return detail, backend.Missing
	}
	detail.Found, detail.Mode = links[position].program.Program, mode
	for _, l := range links[:position] {
		detail.Ahead = append(detail.Ahead, l.program.Program)
	}
	if detail.Found != detail.Want || links[position] != pinned {
		return detail, backend.Outdated
	}
	return detail, backend.Current
}

func (d *daemon) Attach(ctx context.Context, uid string, sandbox backend.Sandbox, part backend.Part) error {
	return d.call(ctx, part.AttachOp(), uid, func(ctx context.Context) error {
		k := d.kernel
		ns := k.byCookie[sandbox.Cookie]
		if ns == nil {
			return backend.ErrNoSandbox
		}
		if err := k.checkOwner(uid, ns); err != nil {
			return err
		}
		k.sweep(uid, part, ns)
		m := k.marker(uid, ns)
		if m == nil {
			m = &marker{cookie: ns.cookie}
			k.markers[uid], k.owners[ns.cookie] = append(k.markers[uid], m), uid
		}
		if part == backend.Control {
			return d.setControl(ns)
		}
		if k.unused == part {
			return nil
		}
		if len(ns.interfaces) == 0 {
			return backend.ErrNoInterface
		}
		return k.eachInterface(ctx, ns, func(iface *netInterface) error { return d.attachHook(m, iface, part) })
	})
}

func (d *daemon) setControl(ns *namespace) error {
	k := d.kernel
	if k.opaque {
		if d.controlSet == nil {
			d.controlSet = map[uint64]bool{}
		}
		d.controlSet[ns.cookie] = true
	} else if k.capacity > 0 && len(k.control) >= k.capacity && !k.control[ns.cookie] {
		return fmt.Errorf("%w: it has room for %d entries", backend.ErrMapFull, k.capacity)
	}
	k.control[ns.cookie] = true
	return nil
}

func (d *daemon) attachHook(m *marker, iface *netInterface, part backend.Part) error {
	h := iface.hook(part)
	if l := m.pinned(part, iface.name); l != nil && l.hook == h {
		l.program = d.programs.of(part)
		return nil
	}
	m.unpin(func(p pin) bool { return p.part == part && p.iface == iface.name })
	if i := slices.IndexFunc(h.links, (*link).ours); i >= 0 {
		h.links[i].program = d.programs.of(part)
		m.pins = append(m.pins, pin{part: part, iface: iface.name, link: h.links[i]})
		return nil
	}
	if part == backend.XDP && len(h.links) > 0 {
		return fmt.Errorf("%w: %q", backend.ErrOccupied, h.links[0].program.Name)
	}
	m.pins = append(m.pins, pin{part: part, iface: iface.name, link: h.attach(d.programs.of(part))})
	return nil
}

func (d *daemon) Detach(ctx context.Context, uid string, sandbox backend.Sandbox, part backend.Part) error {
	return d.call(ctx, part.DetachOp(), uid, func(ctx context.Context) error {
		k := d.kernel
		if ns := k.running(uid, sandbox); ns != nil && part != backend.Control {
			m := k.marker(uid, ns)
			err := k.eachInterface(ctx, ns, func(iface *netInterface) error {
				if m != nil {
					m.unpin(func(p pin) bool { return p.part == part && p.iface == iface.name })
				}
				iface.hook(part).detachAll((*link).ours)
				return nil
			})
			if err != nil {
				k.sweep(uid, part, ns)
				return err
			}
		}
		if part == backend.Control && k.unmarkedControl(sandbox) {
			delete(k.control, sandbox.Cookie)
		}
		k.sweep(uid, part, nil)
		return nil
	})
}

// sweep removes a part from each of the pod's marked sandboxes but one, and the
// markers that have nothing left.
func (k *Kernel) sweep(uid string, part backend.Part, except *namespace) {
	kept := slices.DeleteFunc(k.markers[uid], func(m *marker) bool {
		if except == nil || m.cookie != except.cookie {
			if part == backend.Control {
				delete(k.control, m.cookie)
				delete(k.daemon.controlSet, m.cookie)
			}
			m.unpin(func(p pin) bool { return p.part == part })
		}
		if len(m.pins) > 0 || k.control[m.cookie] {
			return false
		}
		delete(k.owners, m.cookie)
		return true
	})
	if k.markers[uid] = kept; len(kept) == 0 {
		delete(k.markers, uid)
	}
}

// eachInterface starts at another interface on every call, as concurrent work
// would finish in any order.
func (k *Kernel) eachInterface(ctx context.Context, ns *namespace, fn func(*netInterface) error) error {
	k.calls++
	at := func(i int) *netInterface { return ns.interfaces[(uint64(i)+k.calls)%uint64(len(ns.interfaces))] }
	names := make([]string, len(ns.interfaces))
	for i := range names {
		names[i] = at(i).name
	}
	return backend.EachInterface(ctx, names, func(i int) error { return fn(at(i)) })
}

func (d *daemon) List(ctx context.Context) (uids []string, err error) {
	err = d.call(ctx, backend.OpList, "", func(context.Context) error {
		uids = slices.Sorted(maps.Keys(d.kernel.markers))
		return nil
	})
	return uids, err
}
