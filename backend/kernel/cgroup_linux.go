package kernel

import (
	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/cgroup"
	"github.com/podenroll/podenroll/backend/kernel/internal/failure"
)

func (s *sandboxSession) cgroupHook() cgroup.Hook {
	return cgroup.Hook{UID: s.marker.UID, Part: s.set.name, Want: s.set.cgroup, Attach: s.set.cgroupAttach}
}

// inspectCgroup judges a named part's cgroup program, and adds its hook to the report.
func (s *sandboxSession) inspectCgroup(report *backend.Report) (backend.Finding, error) {
	recorded := s.ledger.Has(s.cgroupRecord())
	finding := backend.Finding{Condition: backend.Current, Owned: recorded}
	if s.set.cgroup == nil {
		if recorded {
			finding.Condition = backend.Outdated
		}
		return finding, nil
	}
	seen, condition, err := s.b.cgroups.Look(s.cgroupHook())
	if err != nil {
		return finding, failure.During("cgroup", err)
	}
	report.Hooks = append(report.Hooks, seen)
	finding.Condition = condition
	switch {
	case condition != backend.Current || s.b.cfg.Observe:
		return finding, nil
	case !recorded:
		finding.Condition = backend.Outdated
		return finding, nil
	}
	return finding, s.b.tailCalls.Confirm(s.cgroupHookID(), s.set.cgroup.ID)
}

func (s *sandboxSession) attachCgroup() error {
	if err := s.ledger.Record(s.cgroupRecord()); err != nil {
		return err
	}
	if err := s.b.tailCalls.Prepare(s.cgroupHookID(), s.set.cgroup.ID); err != nil {
		return err
	}
	if err := s.b.cgroups.Ensure(s.cgroupHook()); err != nil {
		return failure.During("cgroup", err)
	}
	return s.b.tailCalls.Confirm(s.cgroupHookID(), s.set.cgroup.ID)
}
