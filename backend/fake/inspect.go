package fake

import (
	"context"
	"slices"

	"github.com/podenroll/podenroll/backend"
)

func (d *daemon) Inspect(ctx context.Context, uid string, sandbox backend.Sandbox) (report backend.Report, err error) {
	err = d.call(ctx, backend.OpInspect, uid, func(context.Context) error {
		k := d.kernel
		if sandbox.Cookie == 0 {
			d.inspectMarked(&report, uid)
		} else if ns := k.namedSandbox(uid, sandbox); ns != nil {
			d.inspectSandbox(&report, ns, k.marker(uid, ns))
		}
		if k.unmarkedControl(sandbox) {
			report.Parts[backend.Control].Owned = true
		}
		for _, m := range k.markers[uid] {
			k.reportMarker(&report, uid, m)
			if ns := k.byCookie.get(m.cookie); ns != nil && ns.cookie != sandbox.Cookie && len(ns.interfaces) > 0 {
				report.Others = append(report.Others, ns.sandbox())
			}
		}
		return nil
	})
	return report, err
}

// inspectMarked reports the worst of the marked sandboxes that still exist.
func (d *daemon) inspectMarked(report *backend.Report, uid string) {
	for _, m := range d.kernel.markers[uid] {
		ns := d.kernel.byCookie.get(m.cookie)
		if ns == nil {
			continue
		}
		if !report.Running {
			d.inspectSandbox(report, ns, m)
			continue
		}
		var next backend.Report
		d.inspectSandbox(&next, ns, m)
		for part := range report.Parts {
			report.Parts[part].Condition = worse(report.Parts[part].Condition, next.Parts[part].Condition)
		}
	}
}

// reportMarker adds what a marker holds.
func (k *Kernel) reportMarker(report *backend.Report, uid string, m *marker) {
	own := func(part backend.Part) {
		finding := &report.Parts[part]
		finding.Owned = true
		if !k.exists(m) { // an Attach has this to clear away
			finding.Condition = worse(finding.Condition, backend.Outdated)
		}
	}
	if k.control[m.cookie] || k.isBare(uid, m) {
		own(backend.Control)
	}
	for _, p := range m.pins {
		own(p.part)
	}
}

// namedSandbox returns the sandbox that a call names, if it still exists and is not
// another pod's.
func (k *Kernel) namedSandbox(uid string, sandbox backend.Sandbox) *namespace {
	if owner, ok := k.owners[sandbox.Cookie]; ok && owner != uid {
		return nil
	}
	return k.byCookie.get(sandbox.Cookie)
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
	for _, part := range hookParts {
		if len(ns.interfaces) > 0 || d.kernel.unused == part {
			report.Parts[part].Condition = backend.Current
		}
	}
	hooks := d.kernel.scratch[:0]
	for _, iface := range ns.interfaces {
		for _, part := range hookParts {
			if d.kernel.unused == part {
				continue
			}
			detail, condition := d.inspectHook(iface, part, m.pinned(part, iface.name))
			report.Parts[part].Owned = report.Parts[part].Owned || condition != backend.Missing
			hooks = append(hooks, detail)
			if d.config.refuses(detail.Verdict) {
				condition = backend.Missing
			}
			report.Parts[part].Condition = worse(report.Parts[part].Condition, condition)
		}
	}
	// Most inspections find what the last one did, and share its slice.
	d.kernel.scratch = hooks
	if !slices.EqualFunc(hooks, ns.reported, sameHook) {
		ns.reported = slices.Clone(hooks)
	}
	report.Hooks = ns.reported
}

func sameHook(a, b backend.Hook) bool {
	return a.Want == b.Want && a.Found == b.Found && a.Interface == b.Interface && a.Point == b.Point && a.Mode == b.Mode &&
		a.Verdict == b.Verdict && a.Cause == b.Cause && slices.Equal(a.Ahead, b.Ahead) && slices.Equal(a.Skipped, b.Skipped)
}

func (d *daemon) inspectHook(iface *netInterface, part backend.Part, pinned *link) (backend.Hook, backend.Condition) {
	detail := backend.Hook{Interface: iface.name, Point: "xdp", Want: d.programs.of(part).Program}
	if part == backend.TC {
		detail.Point = "peer-tc-ingress"
	}
	links := iface.hook(part).links
	position := slices.IndexFunc(links, (*link).ours)
	if position < 0 {
		if part == backend.XDP && len(links) > 0 {
			detail.Found, detail.Mode = links[0].program.Program, links[0].mode
		}
		return detail, backend.Missing
	}
	detail.Found, detail.Mode = links[position].program.Program, links[position].mode
	detail.Verdict, detail.Cause = d.kernel.judge(iface.hook(part), part)
	for _, l := range links[:position] {
		detail.Ahead = append(detail.Ahead, l.program.Program)
	}
	if d.config.EndsChain && detail.Found == detail.Want {
		for _, l := range links[position+1:] {
			detail.Skipped = append(detail.Skipped, l.program.Program)
		}
	}
	if detail.Found != detail.Want || links[position] != pinned || !d.config.accepts(pinned, part) {
		return detail, backend.Outdated
	}
	return detail, backend.Current
}

// worse returns the condition of a part that has both in some place.
func worse(a, b backend.Condition) backend.Condition {
	if a == backend.Current || b == backend.Missing {
		return b
	}
	return a
}
