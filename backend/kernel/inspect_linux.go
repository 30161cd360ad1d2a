package kernel

import (
	"context"
	"slices"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/failure"
	"github.com/podenroll/podenroll/backend/kernel/internal/hook"
)

// Inspect implements [backend.Backend]. A sandbox that is marked for another
// pod counts as gone. A part that has something to clear away, in this sandbox
// or in one that is gone, is at best Outdated.
func (b *Backend) Inspect(ctx context.Context, uid string, sandbox backend.Sandbox) (report backend.Report, err error) {
	err = b.call(ctx, uid, b.checkIsBackend(), func(p *podSession) (err error) {
		if err := b.store.Refresh(); err != nil {
			return err
		}
		report, err = p.Inspect(ctx, sandbox)
		return err
	})
	report.Named = nil
	return report, err
}

// Inspect implements [backend.Session].
func (p *podSession) Inspect(ctx context.Context, sandbox backend.Sandbox) (report backend.Report, err error) {
	p.forgetView()
	err = p.retrying(ctx, func() (err error) {
		report, err = p.inspect(ctx, sandbox)
		return err
	})
	return report, err
}

func (p *podSession) inspect(ctx context.Context, sandbox backend.Sandbox) (backend.Report, error) {
	unpinned := p.b.watcher.Holdings.StillUnpinned(p.uid)
	given, others, err := p.sandboxes(sandbox)
	if err != nil {
		return backend.Report{}, err
	}
	var report backend.Report
	if given != nil {
		report, err = given.inspect(ctx, sandbox.Path)
		if err != nil {
			return backend.Report{}, err
		}
	}

	var otherReports []backend.Report
	var living []backend.Sandbox
	othersInOrder := true
	for _, s := range others {
		other, err := s.inspectMarked(ctx)
		if err != nil {
			return backend.Report{}, err
		}
		otherReports = append(otherReports, other)
		if other.Running && s.hasEligibleDevice() {
			living = append(living, backend.Sandbox{Cookie: s.marker.Cookie, Path: s.marker.Path()})
		}
		// A sandbox that could not be entered has no list of devices, and may well need its links.
		if other.Running && (s.devices == nil || s.hasEligibleDevice()) && !isInOrder(other) {
			othersInOrder = false
		}
	}
	if sandbox.Cookie == 0 {
		report = worstOfRunning(otherReports)
	}
	for _, other := range otherReports {
		addOwnership(&report, other)
	}
	report.Others = living
	if othersInOrder && isInOrder(report) {
		unpinned.Dismiss()
	}
	return report, nil
}

// isInOrder is Report.Enforced for a report of this package's, whose Named does not yet have
// the built-in parts.
func isInOrder(report backend.Report) bool {
	return report.Running &&
		!slices.ContainsFunc(report.Parts[:], func(part backend.Finding) bool { return part.Condition != backend.Current }) &&
		!slices.ContainsFunc(report.Named, func(part backend.PartReport) bool { return part.Condition != backend.Current })
}

// worstOfRunning returns the report on the first running sandbox, with each
// part's worst condition in any of them.
func worstOfRunning(reports []backend.Report) backend.Report {
	var worst backend.Report
	for _, next := range reports {
		if !next.Running {
			continue
		}
		if !worst.Running {
			worst = next
			worst.Named = slices.Clone(next.Named)
			continue
		}
		for _, part := range allParts {
			worst.Parts[part].Condition = worseOf(worst.Parts[part].Condition, next.Parts[part].Condition)
		}
		for _, part := range next.Named {
			finding := namedFinding(&worst, part.Name)
			finding.Condition = worseOf(finding.Condition, part.Condition)
		}
	}
	return worst
}

// addOwnership adds what the pod owns in another of its sandboxes to the report.
func addOwnership(report *backend.Report, other backend.Report) {
	own := func(finding *backend.Finding) {
		finding.Owned = true
		if !other.Running { // so it has to be cleared away
			finding.Condition = worseOf(finding.Condition, backend.Outdated)
		}
	}
	for _, part := range allParts {
		if other.Parts[part].Owned {
			own(&report.Parts[part])
		}
	}
	for _, part := range other.Named {
		if part.Owned {
			own(namedFinding(report, part.Name))
		}
	}
}

func worseOf(a, b backend.Condition) backend.Condition {
	switch {
	case a == backend.Missing || b == backend.Missing:
		return backend.Missing
	case a == backend.Outdated || b == backend.Outdated:
		return backend.Outdated
	}
	return backend.Current
}

// inspectMarked is inspect for a sandbox that only its marker tells of.
func (s *sandboxSession) inspectMarked(ctx context.Context) (backend.Report, error) {
	report, err := s.inspect(ctx, "")
	if err != nil || report.Running || s.ownedByOtherPod {
		return report, err
	}
	report.Running, err = s.hasLiveLink()
	return report, err
}

func (s *sandboxSession) inspect(ctx context.Context, hint string) (backend.Report, error) {
	if err := s.enter(ctx, hint); err != nil {
		return backend.Report{}, err
	}
	defer s.leave()
	if !s.running() {
		return s.leftovers()
	}
	if err := s.listDevices(ctx); err != nil {
		return backend.Report{}, err
	}
	s.keepInSight()
	report := backend.Report{Running: true}
	for _, part := range [...]backend.Part{backend.XDP, backend.TC} {
		finding, err := s.inspectHooks(part, &report)
		if err != nil {
			return backend.Report{}, err
		}
		report.Parts[part] = finding
	}
	if err := s.inspectNamed(&report); err != nil {
		return backend.Report{}, err
	}
	control, err := s.inspectControl(report.Owned())
	report.Parts[backend.Control] = control
	return report, err
}

// leftovers tells what is owned, without a look into the sandbox. A marker that
// holds nothing counts as control state, so that a teardown removes it.
func (s *sandboxSession) leftovers() (backend.Report, error) {
	hasControl, err := s.hasControlState()
	bareMarker := s.ledger.Marked() && len(s.ledger.Entries()) == 0 && !s.holdsMoreThanBuiltIns()
	var report backend.Report
	report.Parts[backend.Control].Owned = hasControl || bareMarker
	report.Parts[backend.XDP].Owned = s.ledger.HasPart(backend.XDP, "")
	report.Parts[backend.TC].Owned = s.ledger.HasPart(backend.TC, "")
	for _, name := range s.ledger.NamedParts() {
		namedFinding(&report, name).Owned = true
	}
	return report, err
}

// inspectHooks judges part, and adds its hooks to the report.
func (s *sandboxSession) inspectHooks(part backend.Part, report *backend.Report) (backend.Finding, error) {
	finding := backend.Finding{Condition: s.conditionOfDevices(part), Owned: s.ledger.HasPart(part, s.set.name)}
	scope := s.scopeOfInspection(part)
	for i := range s.devices {
		d := &s.devices[i]
		for _, h := range s.hooks(d, part, scope) {
			seen, err := s.b.look(h)
			if err == nil {
				err = s.b.confirmTailCalls(h, seen)
			}
			reported := h.Want != nil && d.eligible
			if err == nil && seen.Ours && reported {
				err = s.judge(d, h.Point, &seen)
			}
			if err != nil {
				return backend.Finding{}, failure.During(d.Name, err)
			}
			d.filterless[h.Point] = seen.Filterless
			if s.b.refuses(seen.Verdict) {
				seen.Condition = backend.Missing
			}
			finding.Condition = worseOf(finding.Condition, conditionOfHook(d, h, seen))
			if seen.Ours {
				finding.Owned = true
			}
			if reported {
				report.Hooks = append(report.Hooks, seen.Hook)
			}
		}
	}
	if scope == allHooks {
		s.noteSearch(part, finding.Condition == backend.Current)
	}
	return finding, nil
}

// scopeOfInspection keeps the routine check cheap: it looks everywhere only while
// a program of ours could be where the ledger does not expect one.
func (s *sandboxSession) scopeOfInspection(part backend.Part) hookScope {
	switch {
	case !s.ledger.OnDisk():
		return allHooks // there is no ledger to go by
	case s.uses(part) && !s.ledger.HasPart(part, s.set.name):
		return allHooks // until the part is attached, earlier code's programs could be anywhere
	case s.expectsStrays() && !s.marker.Memo.SearchedAllHooks[part]:
		return allHooks // an earlier daemon may have been killed before it had removed them all
	}
	return expectedHooks
}

// conditionOfDevices is the best that part can be, given the pod's interfaces.
func (s *sandboxSession) conditionOfDevices(part backend.Part) backend.Condition {
	if s.checkHasInterface(part) != nil {
		return backend.Missing
	}
	for i := range s.devices {
		if s.checkCoverable(&s.devices[i], part) != nil {
			return backend.Missing
		}
	}
	if len(s.staleEntries(part)) > 0 {
		return backend.Outdated
	}
	return backend.Current
}

// conditionOfHook is the best that a part can be, given one of its hooks.
func conditionOfHook(d *device, h hook.Hook, seen hook.Observation) backend.Condition {
	if h.Want == nil {
		if seen.Ours || h.InLedger() {
			return backend.Outdated // there is something to clear away
		}
		return backend.Current
	}
	if !d.eligible && seen.Condition == backend.Missing {
		return backend.Outdated // no packet passes an interface that is down
	}
	return seen.Condition
}
