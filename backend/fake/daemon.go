package fake

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/internal/fault"
)

var errCrashed = errors.New("the daemon has crashed")

// daemon is the Backend of one process on a Kernel.
type daemon struct {
	kernel   *Kernel
	programs *programs
	config   Config
	// controlSet has the sandboxes whose opaque control state it has set.
	controlSet map[uint64]bool
}

// call runs work under the kernel's lock, and under its holds and faults.
func (d *daemon) call(ctx context.Context, op backend.Op, uid string, work func(context.Context) error) error {
	k := d.kernel
	k.mu.Lock()
	defer k.mu.Unlock()
	if err := k.waitWhileHeld(ctx, op, uid); err != nil {
		return err
	}
	if k.daemon != d {
		return errCrashed
	}
	effect, faulty := k.takeFault(op, uid)
	if faulty {
		return fault.Run(ctx, work, effect)
	}
	return work(ctx)
}

func (k *Kernel) checkOwner(uid string, ns *namespace) error {
	if owner, ok := k.owners[ns.cookie]; ok && owner != uid {
		return fmt.Errorf("%w: %q", backend.ErrConflict, owner)
	}
	return nil
}

func (d *daemon) Attach(ctx context.Context, uid string, sandbox backend.Sandbox, part backend.Part) error {
	return d.call(ctx, part.AttachOp(), uid, func(ctx context.Context) error {
		k := d.kernel
		ns := k.byCookie.get(sandbox.Cookie)
		if ns == nil {
			return backend.ErrNoSandbox
		}
		if err := k.checkOwner(uid, ns); err != nil {
			return err
		}
		k.sweep(uid, part, k.exists)
		m := k.mark(uid, ns)
		if part == backend.Control {
			return d.setControl(ns)
		}
		if k.unused == part {
			return nil
		}
		if len(ns.interfaces) == 0 {
			return backend.ErrNoInterface
		}
		return k.eachInterface(ctx, ns, func(iface *netInterface) error {
			if err := d.attachHook(m, iface, part); err != nil {
				return err
			}
			return d.checkVerdict(iface.hook(part), part)
		})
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
	if l := m.pinned(part, iface.name); l != nil && l.hook == h && d.config.accepts(l, part) {
		l.program = d.programs.of(part)
		return nil
	}
	m.unpin(func(p pin) bool { return p.part == part && p.iface == iface.name })
	h.detachAll(func(l *link) bool { return l.ours() && !d.config.accepts(l, part) })
	if i := slices.IndexFunc(h.links, (*link).ours); i >= 0 {
		h.links[i].program = d.programs.of(part)
		m.pins = append(m.pins, pin{part: part, iface: iface.name, link: h.links[i]})
		return nil
	}
	if part == backend.XDP && len(h.links) > 0 {
		return fmt.Errorf("%w: %q", backend.ErrOccupied, h.links[0].program.Name)
	}
	m.pins = append(m.pins, pin{part: part, iface: iface.name, link: h.attach(d.programs.of(part), d.config.modeOf(part))})
	return nil
}

func (d *daemon) Detach(ctx context.Context, uid string, sandbox backend.Sandbox, part backend.Part) error {
	return d.call(ctx, part.DetachOp(), uid, func(ctx context.Context) error {
		k := d.kernel
		if part == backend.Control {
			if k.unmarkedControl(sandbox) {
				delete(k.control, sandbox.Cookie)
			}
			k.sweep(uid, part, func(*marker) bool { return false })
			return nil
		}
		var errs []error
		if ns := k.namedSandbox(uid, sandbox); ns != nil && k.marker(uid, ns) == nil {
			errs = append(errs, k.detachHooks(ctx, ns, &marker{}, part))
		}
		for _, m := range k.markers[uid] {
			if k.exists(m) {
				errs = append(errs, k.detachHooks(ctx, k.byCookie.get(m.cookie), m, part))
			}
		}
		// What a failing interface still has stays.
		k.sweep(uid, part, func(m *marker) bool { return k.exists(m) && m.holds(part) })
		return backend.Join(errs...)
	})
}

func (k *Kernel) detachHooks(ctx context.Context, ns *namespace, m *marker, part backend.Part) error {
	return k.eachInterface(ctx, ns, func(iface *netInterface) error {
		m.unpin(func(p pin) bool { return p.part == part && p.iface == iface.name })
		iface.hook(part).detachAll((*link).ours)
		return nil
	})
}

// exists reports whether a marker's sandbox is still there.
func (k *Kernel) exists(m *marker) bool { return k.byCookie.get(m.cookie) != nil }

// mark returns the pod's marker of a sandbox, which it makes if need be.
func (k *Kernel) mark(uid string, ns *namespace) *marker {
	m := k.marker(uid, ns)
	if m == nil {
		m = &marker{cookie: ns.cookie}
		k.markers[uid] = append(k.markers[uid], m)
		k.owners[ns.cookie] = uid
		slices.SortFunc(k.markers[uid], func(a, b *marker) int { return cmp.Compare(a.cookie, b.cookie) })
	}
	return m
}

// isBare reports whether a marker is all that is left of its sandbox's parts.
func (k *Kernel) isBare(uid string, m *marker) bool {
	return len(m.pins) == 0 && !k.control[m.cookie] && !k.hasNote(uid, m.cookie)
}

// sweep removes a part from each of the pod's marked sandboxes that is not
// spared, and then those of their markers that have nothing left.
func (k *Kernel) sweep(uid string, part backend.Part, spared func(*marker) bool) {
	k.dropMarkers(uid, func(m *marker) bool {
		if spared(m) {
			return false
		}
		if part == backend.Control {
			delete(k.control, m.cookie)
			delete(k.daemon.controlSet, m.cookie)
		}
		m.unpin(func(p pin) bool { return p.part == part })
		return k.isBare(uid, m)
	})
}

// dropMarkers calls drop once for each of the pod's markers, and removes those for which it is true.
func (k *Kernel) dropMarkers(uid string, drop func(*marker) bool) {
	kept := k.markers[uid][:0]
	for _, m := range k.markers[uid] {
		if drop(m) {
			delete(k.owners, m.cookie)
		} else {
			kept = append(kept, m)
		}
	}
	k.markers[uid] = kept
	if len(kept) == 0 {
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
