package podstate

import (
	"slices"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm/internal/callerr"
	"github.com/podenroll/podenroll/fsm/internal/sched"
	"github.com/podenroll/podenroll/internal/backoff"
)

// Snapshot is all of a [Pod] that bears on a decision, laid flat for the flight
// recorder. Each field is the one of that name in the Pod's types.
type Snapshot struct {
	EverListed, Deleted, Orphan, Terminating, Objectless bool

	Goal                  Goal
	Paused, HeldByRuntime bool

	Plan                       string
	EarlierPlans, FailingParts []string
	LostParts                  []LostPart

	Shown, LastAdded Location
	Leads            []Lead
	MarkersKnown     bool

	Cookie                                                         uint64
	Report                                                         backend.Report
	Inspected, Lost, Enforced, Faulty, Witnessed, Owned, Suspected bool

	MirrorUID                                     string
	Version                                       uint64
	ObjectGone, Annotated, MaybeSet, MaybeCleared bool
	WithdrawAt, UninspectableSince, WriteAfter    time.Time

	Step             Step
	Lane             sched.Lane
	HoldsWriterSlot  bool
	Recalled, Pruned bool
	Miss             *callerr.Failure
	Began, FirstSeen time.Time

	Changed       []string
	FailedChanges []*callerr.Failure

	Failures                    int
	DueAt, SteadySince, CheckBy time.Time
	Hinted                      bool

	Failure                 *callerr.Failure
	FailingSince, LostSince time.Time

	BlocksReadiness bool
}

// Snapshot returns what [Restore] makes the Pod anew from. It shares the Pod's slices, so it holds
// only until that changes.
func (p *Pod) Snapshot() Snapshot {
	e, c, a, notes := &p.Evidence, &p.Claim, &p.Attempt, p.Plan.read()
	return Snapshot{
		EverListed: p.Presence.EverListed(), Deleted: p.Presence.Deleted(), Orphan: p.Presence.Orphan(), Terminating: p.Presence.terminating,
		Objectless: p.Presence.objectless,

		Goal: p.Desire.goal, Paused: p.Desire.basis == paused, HeldByRuntime: p.Desire.basis == heldByRuntime,

		Plan: p.Plan.name, EarlierPlans: notes.earlier, FailingParts: notes.failing, LostParts: notes.lost,

		Shown: p.Leads.shown, LastAdded: p.Leads.lastAdded, Leads: p.Leads.list, MarkersKnown: p.Leads.markersKnown,

		Cookie: e.sandbox.Cookie, Report: e.report, Inspected: e.inspected, Lost: e.lost, Enforced: e.Enforced(), Faulty: e.Faulty(),
		Witnessed: e.witnessed, Owned: e.owned, Suspected: e.suspected,

		MirrorUID: c.mirrorUID, Version: c.version,
		ObjectGone: c.objectGone, Annotated: c.annotated, MaybeSet: c.maybeSet, MaybeCleared: c.maybeCleared,
		WithdrawAt: c.withdrawAt, UninspectableSince: c.uninspectableSince, WriteAfter: c.writeAfter,

		Step: a.step, Lane: a.lane, HoldsWriterSlot: a.holdsWriterSlot, Recalled: a.recalled, Pruned: a.pruned, Miss: a.miss, Began: a.began, FirstSeen: a.firstSeen,

		Changed: p.Work.changed, FailedChanges: p.Work.failures,

		Failures: p.Timing.Failures(), DueAt: p.Timing.dueAt, SteadySince: p.Timing.steadySince, CheckBy: p.Timing.checkBy, Hinted: p.Timing.hinted,

		Failure: p.Trouble.failure, FailingSince: p.Trouble.since, LostSince: p.Trouble.lostSince,

		BlocksReadiness: p.Startup.blocksReadiness,
	}
}

// Restore returns a Pod for which the machine decides as for the one of the snapshot.
func Restore(s *Snapshot) Pod {
	return Pod{
		Presence: Presence{kind: s.presence(), terminating: s.Terminating, objectless: s.Objectless},
		Desire:   Desire{goal: s.Goal, basis: s.basis()},
		Plan:     s.plan(),
		Leads:    Leads{shown: s.Shown, lastAdded: s.LastAdded, list: slices.Clone(s.Leads), markersKnown: s.MarkersKnown},
		Evidence: Evidence{
			sandbox: backend.Sandbox{Cookie: s.Cookie}, report: s.Report, inspected: s.Inspected, lost: s.Lost, verdict: s.verdict(),
			witnessed: s.Witnessed, owned: s.Owned, suspected: s.Suspected,
		},
		Claim: Claim{
			mirrorUID: s.MirrorUID, version: s.Version,
			objectGone: s.ObjectGone, annotated: s.Annotated, maybeSet: s.MaybeSet, maybeCleared: s.MaybeCleared,
			withdrawAt: s.WithdrawAt, uninspectableSince: s.UninspectableSince, writeAfter: s.WriteAfter,
		},
		Attempt: Attempt{step: s.Step, lane: s.Lane, holdsWriterSlot: s.HoldsWriterSlot, recalled: s.Recalled, pruned: s.Pruned, miss: s.Miss, began: s.Began, firstSeen: s.FirstSeen},
		Work:    Work{changed: slices.Clone(s.Changed), failures: slices.Clone(s.FailedChanges)},
		Timing:  Timing{backoff: backoff.Restore(s.Failures), dueAt: s.DueAt, steadySince: s.SteadySince, checkBy: s.CheckBy, hinted: s.Hinted},
		Trouble: Trouble{failure: s.Failure, since: s.FailingSince, lostSince: s.LostSince},
		Startup: Startup{blocksReadiness: s.BlocksReadiness},
	}
}

func (s *Snapshot) plan() Plan {
	plan := Plan{name: s.Plan}
	if len(s.EarlierPlans)+len(s.FailingParts)+len(s.LostParts) > 0 {
		plan.notes = &planNotes{earlier: s.EarlierPlans, failing: s.FailingParts, lost: slices.Clone(s.LostParts)}
	}
	return plan
}

func (s *Snapshot) presence() presenceKind {
	switch {
	case s.Orphan:
		return orphan
	case s.Deleted && s.EverListed:
		return deleted
	case s.Deleted:
		return abandoned
	case s.EverListed:
		return listed
	}
	return runtimeOnly
}

func (s *Snapshot) basis() basis {
	switch {
	case s.Paused:
		return paused
	case s.HeldByRuntime:
		return heldByRuntime
	}
	return decided
}

func (s *Snapshot) verdict() verdict {
	switch {
	case s.Enforced:
		return enforced
	case s.Faulty:
		return faulty
	}
	return unconfirmed
}
