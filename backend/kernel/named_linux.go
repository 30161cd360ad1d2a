package kernel

import (
	"context"
	"slices"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/failure"
	"github.com/podenroll/podenroll/backend/kernel/internal/pins"
	"github.com/podenroll/podenroll/backend/kernel/internal/point"
	"github.com/podenroll/podenroll/internal/inflight"
)

// A named part has TC programs, a cgroup program, or both. Its TC programs go through the
// code of the built-in ones, in a copy of the sandboxSession that has the part's own set.
//
// Its cgroup link is the pod's, and not a sandbox's. Each sandbox that the link serves has a
// record of it, made before the link and removed after it. So the markers tell of every link,
// and a new sandbox needs only a new record.

// as returns the sandbox as the part with these programs sees it.
func (s *sandboxSession) as(set *programSet) *sandboxSession {
	if set == s.set {
		return s
	}
	other := *s
	other.set = set
	other.devices = slices.Clone(s.devices)
	other.assignPrograms()
	return &other
}

// namedSets returns the plan's named parts, and then the others that the ledger has.
func (s *sandboxSession) namedSets() (sets []*programSet) {
	for _, set := range s.plan.sets {
		if set.name != "" {
			sets = append(sets, set)
		}
	}
	for _, name := range s.ledger.NamedParts() {
		if set := s.plan.setOf(name); !slices.Contains(sets, set) {
			sets = append(sets, set)
		}
	}
	return sets
}

func (s *sandboxSession) inspectNamed(report *backend.Report) error {
	for _, set := range s.namedSets() {
		part := s.as(set)
		onInterfaces, err := part.inspectHooks(backend.TC, report)
		if err != nil {
			return failure.During(set.name, err)
		}
		onCgroup, err := part.inspectCgroup(report)
		if err != nil {
			return failure.During(set.name, err)
		}
		*namedFinding(report, set.name) = backend.Finding{
			Condition: worseOf(onInterfaces.Condition, onCgroup.Condition),
			Owned:     onInterfaces.Owned || onCgroup.Owned,
		}
	}
	return nil
}

// namedFinding returns a named part's place in the report, which it makes if need be.
func namedFinding(report *backend.Report, name string) *backend.Finding {
	i := slices.IndexFunc(report.Named, func(part backend.PartReport) bool { return part.Name == name })
	if i < 0 {
		i = len(report.Named)
		report.Named = append(report.Named, backend.PartReport{PartSpec: backend.PartSpec{Name: name}})
	}
	return &report.Named[i].Finding
}

// attachNamed adds before it removes, for a part that has moved between TC and the cgroup.
// Earlier has the pod's other sandboxes.
func (s *sandboxSession) attachNamed(ctx context.Context, earlier []*sandboxSession) error {
	var cgroupErr error
	if s.set.cgroup != nil {
		cgroupErr = s.attachCgroup()
	}
	if cgroupErr != nil && !s.set.uses(backend.TC) {
		return cgroupErr
	}
	if err := backend.Join(cgroupErr, s.attachHooks(ctx, backend.TC)); err != nil {
		return err
	}
	hasRecord := func(other *sandboxSession) bool { return other.ledger.Has(s.cgroupRecord()) }
	if s.set.cgroup != nil || !hasRecord(s) && !slices.ContainsFunc(earlier, hasRecord) {
		return nil
	}
	if err := inflight.Wait(); err != nil {
		return err
	}
	if err := s.b.store.ForgetCgroupLink(s.marker.UID, s.set.name); err != nil {
		return err
	}
	return s.forgetCgroupRecord()
}

func (s *sandboxSession) cgroupRecord() pins.Entry { return pins.CgroupRecord(s.set.name) }

// cgroupHookID stands for the pod's cgroup where tail calls are counted.
func (s *sandboxSession) cgroupHookID() pins.HookID {
	return pins.HookID{Cookie: s.marker.Cookie, Part: s.set.name, Point: point.Cgroup}
}

func (s *sandboxSession) forgetCgroupRecord() error {
	if !s.ledger.Has(s.cgroupRecord()) {
		return nil
	}
	if err := s.ledger.Forget(s.cgroupRecord()); err != nil {
		return err
	}
	return s.b.tailCalls.Release(func(id pins.HookID) bool { return id == s.cgroupHookID() })
}
