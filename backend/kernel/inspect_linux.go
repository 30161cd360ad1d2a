package kernel

import (
	"context"

	"github.com/podenroll/podenroll/backend"
)

// Inspect implements [backend.Backend]. A sandbox that is marked for another
// pod counts as gone. A part that has something to clear away, in this sandbox
// or in one that is gone, is at best Outdated.
func (b *Backend) Inspect(ctx context.Context, uid string, sandbox backend.Sandbox) (backend.Report, error) {
	if err := b.begin(ctx, checkUID(uid)); err != nil {
		return backend.Report{}, err
	}
	defer b.end()
	given, others, err := b.sites(uid, sandbox)
	if err != nil {
		return backend.Report{}, err
	}
	var report backend.Report
	if given != nil {
		if report, err = given.inspect(ctx, sandbox.Path); err != nil {
			return backend.Report{}, err
		}
	}
	var living []backend.Sandbox
	var owned, stale [3]bool
	for _, s := range others {
		found, err := s.inspectMarked(ctx)
		if err != nil {
			return backend.Report{}, err
		}
		if found.Running && s.hasEligibleDevice() {
			living = append(living, backend.Sandbox{Cookie: s.marker.cookie, Path: s.marker.path})
		}
		if found.Running && sandbox.Cookie == 0 {
			report = worse(report, found)
		}
		for part, finding := range found.Parts {
			owned[part] = owned[part] || finding.Owned
			stale[part] = stale[part] || finding.Owned && !found.Running
		}
	}
	for part := range report.Parts {
		finding := &report.Parts[part]
		finding.Owned = finding.Owned || owned[part]
		if stale[part] {
			finding.Condition = min(finding.Condition, backend.Outdated)
		}
	}
	report.Others = living
	return report, nil
}

// worse adds the report on one more running sandbox to that on those before it.
func worse(before, next backend.Report) backend.Report {
	if !before.Running {
		return next
	}
	for part := range before.Parts {
		before.Parts[part].Condition = min(before.Parts[part].Condition, next.Parts[part].Condition)
	}
	return before
}

// leftovers tells what is owned, without a look into the sandbox.
func (s *site) leftovers() (backend.Report, error) {
	var report backend.Report
	control, err := s.controlLeft()
	report.Parts[backend.Control].Owned = control || s.marked && len(s.entries) == 0
	report.Parts[backend.XDP].Owned = s.holds(backend.XDP)
	report.Parts[backend.TC].Owned = s.holds(backend.TC)
	return report, err
}

func (s *site) inspectMarked(ctx context.Context) (backend.Report, error) {
	report, err := s.inspect(ctx, "")
	if err == nil && !report.Running && !s.mistaken {
		report.Running, err = s.hasLiveLink()
	}
	return report, err
}

func (s *site) inspect(ctx context.Context, hint string) (backend.Report, error) {
	if err := s.enter(ctx, hint); err != nil {
		return backend.Report{}, err
	}
	defer s.leave()
	if s.ns == nil || s.mistaken {
		return s.leftovers()
	}
	if err := s.listDevices(); err != nil {
		return backend.Report{}, err
	}
	report := backend.Report{Running: true}
	for _, part := range [...]backend.Part{backend.XDP, backend.TC} {
		if err := s.inspectHooks(part, &report); err != nil {
			return backend.Report{}, err
		}
	}
	var err error
	report.Parts[backend.Control], err = s.inspectControl(report.Owned())
	return report, err
}

func (s *site) inspectHooks(part backend.Part, report *backend.Report) error {
	finding := backend.Finding{Condition: backend.Current, Owned: s.holds(part)}
	// Until the part has been attached, earlier code's programs could be anywhere.
	// An earlier daemon may also have been killed before it had removed them all.
	thorough := !s.exists || !finding.Owned && s.b.uses(part) || len(s.b.cfg.TakeOver) > 0 && !s.marker.swept[part]
	atBest := func(c backend.Condition) { finding.Condition = min(finding.Condition, c) }
	if s.nothingToAttachTo(part) != nil {
		atBest(backend.Missing)
	}
	if len(s.strays(part)) > 0 {
		atBest(backend.Outdated)
	}
	for i := range s.devices {
		d := &s.devices[i]
		if s.uncoverable(d, part) != nil {
			atBest(backend.Missing)
		}
		for _, h := range s.hooks(d, part, thorough) {
			seen, err := h.look()
			if err != nil {
				return during(d.Name, err)
			}
			finding.Owned = finding.Owned || seen.ours
			switch {
			case h.want != nil && d.eligible:
				atBest(seen.condition)
				report.Hooks = append(report.Hooks, seen.Hook)
			case h.want != nil:
				atBest(max(seen.condition, backend.Outdated))
			case seen.ours || s.has(h.pin()) || s.has(h.netlinkRecord()):
				atBest(backend.Outdated)
			}
		}
	}
	if thorough {
		s.marker.swept[part] = finding.Condition == backend.Current
	}
	report.Parts[part] = finding
	return nil
}
