package podstate

import (
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm/internal/callerr"
	"github.com/podenroll/podenroll/fsm/internal/sched"
	"github.com/podenroll/podenroll/internal/backoff"
	"github.com/podenroll/podenroll/retry"
)

var (
	t0      = time.Unix(1e9, 0)
	t1, t2  = t0.Add(time.Second), t0.Add(2 * time.Second)
	failure = &callerr.Failure{Op: backend.OpInspect, Err: errors.New("busy")}
)

// reportOf returns the inspection of a running sandbox. What is not missing is owned.
func reportOf(control, xdp, tc backend.Condition, others ...backend.Sandbox) *backend.Report {
	r := &backend.Report{Running: true, Others: others}
	for part, condition := range []backend.Condition{control, xdp, tc} {
		r.Parts[part] = backend.Finding{Condition: condition, Owned: condition != backend.Missing}
	}
	return r
}

func allCurrent(others ...backend.Sandbox) *backend.Report {
	return reportOf(backend.Current, backend.Current, backend.Current, others...)
}

func bare(others ...backend.Sandbox) *backend.Report {
	return reportOf(backend.Missing, backend.Missing, backend.Missing, others...)
}

func must(t *testing.T, holds bool, what string) {
	t.Helper()
	if !holds {
		t.Fatal("it does not hold that " + what)
	}
}

func TestPresence(t *testing.T) {
	var p Presence
	must(t, !p.Listed() && !p.EverListed() && !p.Deleted(), "a new pod is the runtime's alone")
	p.Delete()
	must(t, p.Deleted() && !p.EverListed() && !p.Orphan(), "it can be abandoned")
	p.SeenInAPI(true)
	p.SeenByRuntime(false)
	must(t, p.Listed() && p.Terminating() && !p.Deleted(), "an ADD leaves a listed pod listed")
	p.Delete()
	p.Delete()
	must(t, p.Deleted() && p.EverListed() && !p.Listed(), "a deleted pod was listed")
	p.SeenByRuntime(false)
	must(t, !p.Deleted() && !p.EverListed(), "an ADD brings it back as the runtime's")
	p.SeenByRuntime(true)
	must(t, p.Objectless(), "it may have no API object")
	p.SeenInAPI(false)
	p.SeenByRuntime(true)
	must(t, p.Listed() && !p.Objectless(), "an update outweighs that, even an earlier one")
	p.SeenOnlyByMarker()
	p.Delete()
	must(t, p.Orphan() && p.Deleted(), "an orphan is deleted")
}

func TestDesire(t *testing.T) {
	var p Pod
	must(t, !p.Wanted() && !p.Unwanted(), "a new pod has no goal")
	p.Desire.Take(GoalEnroll)
	p.Desire.Take(GoalNone)
	must(t, p.Halted() && p.Wanted() && !p.Unwanted(), "an unknown intent pauses, and keeps the goal")
	p.Desire.WantForRuntime()
	p.Desire.Take(GoalNone)
	must(t, !p.Halted() && p.Wanted(), "it does not pause what an ADD wants")
	p.Desire.Take(GoalFinish)
	p.Desire.Uninstall()
	must(t, p.Goal() == GoalFinish && p.Ended() && p.Unwanted(), "in an uninstall a finished pod stays finished")
	p.Desire.Take(GoalNone)
	p.Desire.Uninstall()
	must(t, !p.Halted() && p.Goal() == GoalRemove && !p.Ended(), "one that runs again is unpaused, and is to be removed")
	p.Desire.Take(GoalEnroll)
	p.Desire.Uninstall()
	must(t, p.Goal() == GoalRemove && !p.Ended(), "and so is any other")
	p.Desire.Take(GoalNone)
	p.Presence.Delete()
	must(t, !p.Halted() && p.Goal() == GoalForget, "a deletion outranks a pause")
}

func TestClaim(t *testing.T) {
	var p Pod
	c := &p.Claim
	c.Observe(true, 5)
	c.Observe(false, 4)
	must(t, c.Annotated() && c.Version() == 5 && !c.KnowsLater(5), "a late event is no news")
	c.Observe(false, 0)
	must(t, !p.Claimed() && c.Version() == 5, "one without a version is believed")
	c.WriteFailed(true)
	must(t, p.Claimed() && c.MayBeMissing(), "a failed annotate may have been applied")
	c.WriteSucceeded()
	c.Observe(true, 6)
	must(t, !c.MayBeMissing(), "a good write ends the doubt")
	c.WriteFailed(false)
	must(t, c.MayBeMissing(), "a failed removal may have been applied")

	c.WithdrawBy(t1)
	c.WithdrawBy(t2)
	c.HoldWrites(t2)
	c.CanInspect()
	must(t, c.WithdrawAt().Equal(t1), "the earlier withdrawal stands")
	c.WriteFoundNoObject()
	must(t, p.Absent() && !p.Claimed() && c.WithdrawAt().IsZero(), "nothing is due on an object that is gone")
	c.ChangeMirror("next")
	must(t, !p.Absent() && !p.Claimed() && c.Version() == 0 && c.WriteAfter().Equal(t2), "a new mirror starts from nothing, on the same server")

	c.CannotInspect(t0, time.Second)
	c.CannotInspect(t2, time.Second)
	must(t, c.WithdrawAt().Equal(t1), "the grace counts from the first failure")
	c.CanInspect()
	must(t, c.WithdrawAt().IsZero(), "an inspection ends it")
}

func TestEvidence(t *testing.T) {
	var p Pod
	e := &p.Evidence
	e.SawSandbox(allCurrent())
	must(t, e.Inspected() && e.Witnessed() && e.Owned() && !e.Enforced(), "one sandbox does not make the pod enforced")
	e.Verify()
	e.Expose(t0)
	must(t, e.Enforced() && e.ExposedSince().IsZero() && p.Protected(), "an enforced pod is not exposed")
	e.Lose()
	e.Expose(t1)
	e.Expose(t2)
	must(t, e.Lost() && !e.Enforced() && !p.Protected() && e.ExposedSince().Equal(t1), "a lost pod is not enforced")
	e.SawSandbox(bare())
	e.Doubt()
	must(t, e.Faulty() && !e.Lost() && !e.Owned(), "a failure does not end a known fault")
	e.Outdate()
	must(t, !e.Faulty() && !e.Inspected(), "a new sandbox does")

	e.Suspect()
	must(t, e.MayHaveParts(), "a suspected pod may have parts")
	e.SawRemains(&backend.Report{})
	must(t, !e.MayHaveParts() && e.Lost() && !e.Faulty(), "an inspection ends the suspicion")
	e.SawRemains(bare())
	must(t, e.Faulty(), "a sandbox that runs bare is faulty")
	e.SawRemains(allCurrent())
	must(t, e.Enforced() && p.Protected(), "one that waits for its end is enforced")
	e.BeginChange()
	must(t, !e.Enforced() && !p.Protected(), "a detach ends that")
}

func TestAMarkerCountsUntilItsSandboxIsSeenGoneOrBare(t *testing.T) {
	for report, witnessed := range map[*backend.Report]bool{
		allCurrent(sandbox(1)): false,
		bare():                 false, // it exists, and could not be entered
		bare(sandbox(1)):       true,
		{}:                     true,
	} {
		var e Evidence
		if e.Recall(report); e.Witnessed() != witnessed || e.Owned() != report.Owned() {
			t.Errorf("after %+v: %+v", report, e)
		}
	}
}

func TestFoundBare(t *testing.T) {
	const missing, outdated, current = backend.Missing, backend.Outdated, backend.Current
	noPrograms := &backend.Report{Running: true, Parts: [3]backend.Finding{{}, {Condition: current}, {Condition: current}}}
	for report, want := range map[*backend.Report]bool{
		bare():                                true,
		reportOf(current, missing, missing):   true,
		noPrograms:                            true,
		reportOf(current, current, missing):   false,
		reportOf(missing, missing, outdated):  false,
		reportOf(missing, outdated, outdated): false,
		allCurrent():                          false,
		reportOf(missing, current, current):   false,
		{Running: true, Parts: [3]backend.Finding{{Condition: current, Owned: true}, {Condition: current}, {}}}: true, // it uses no XDP
		{Running: true, Parts: [3]backend.Finding{{Condition: current, Owned: true}, {}, {Condition: current}}}: true, // it uses no TC
	} {
		var e Evidence
		e.TurnTo(sandbox(1))
		e.SawFirst(report)
		e.SawSandbox(allCurrent())
		if e.FoundBare() != want {
			t.Errorf("%+v: found bare is %v", report.Parts, !want)
		}
		e.TurnTo(sandbox(2))
		must(t, !e.FoundBare(), "it says nothing of the next sandbox")
	}
}

func TestAttempt(t *testing.T) {
	var a Attempt
	other := &callerr.Failure{}
	a.Begin(Setup, t0)
	a.Missed(failure, false)
	a.Missed(other, false)
	a.SawAllParts(t1)
	a.SawAllParts(t2)
	must(t, a.Miss() == failure && a.FirstSeen().Equal(t1) && !a.HoldsWriterSlot(), "the first of each is kept")
	a.Missed(other, true)
	must(t, a.Miss() == other, "a decisive miss replaces it")
	a.Begin(LastLook, t2)
	must(t, a.Miss() == nil && a.FirstSeen().IsZero() && a.Began().Equal(t2), "the next attempt starts afresh")
	a.End()
	must(t, a.Idle() && a.HoldsWriterSlot(), "the slot outlasts the attempt")
}

func TestOnlySetupAndTeardownChangeAPart(t *testing.T) {
	for kind, may := range map[Kind]bool{Setup: true, Teardown: true, Check: false, LastLook: false} {
		var a Attempt
		a.Begin(kind, t0)
		a.GoTo(Inspect)
		a.GoTo(Change)
		if (a.illegal == nil) != may {
			t.Errorf("kind %d: %v", kind, a.illegal)
		}
	}
}

func TestTiming(t *testing.T) {
	var m Timing
	m.Fail(retry.DefaultPolicy(), backoff.Failure{}, 0.5)
	m.ForgetFailuresIfSteady(t2, time.Second)
	must(t, m.Failures() == 1 && !m.SettledWithin(t0, time.Hour), "a pod that has never settled is not steady")
	m.Settle(t0)
	m.ForgetFailuresIfSteady(t1.Add(-1), time.Second)
	must(t, m.Failures() == 1 && m.SettledWithin(t1.Add(-1), time.Second), "nor is one that has just")
	m.ForgetFailuresIfSteady(t1, time.Second)
	must(t, m.Failures() == 0, "a period of peace forgets the failures")
	m.Fail(retry.DefaultPolicy(), backoff.Failure{}, 0.5)
	m.Restart(t1)
	must(t, m.Failures() == 0 && m.DueAt().Equal(t1) && !m.SettledWithin(t1, time.Hour), "a restart forgets all")
}

func TestStartup(t *testing.T) {
	var newcomer Startup
	inherited := Inherited()
	must(t, !newcomer.BlocksReadiness() && inherited.BlocksReadiness(), "only a pod found at the start holds readiness up")
	inherited.HadItsTurn()
	must(t, !inherited.BlocksReadiness(), "and only until its turn")
}

func TestTrouble(t *testing.T) {
	var tr Trouble
	tr.WithdrawalEnded(nil, t0)
	must(t, tr.Since().IsZero(), "a good withdrawal is no trouble")
	tr.WithdrawalEnded(failure, t1)
	tr.AttemptFailed(failure, t2)
	tr.SandboxLost(t1)
	tr.SandboxLost(t2)
	must(t, tr.Since().Equal(t1) && tr.LostSince().Equal(t1) && tr.Failure() == failure, "times are those of the first in a row")
	tr.AttemptSucceeded()
	must(t, tr.Failure() == nil && tr.Withdrawal() == failure, "the withdrawal's error is its own")
	tr.End()
	must(t, tr == Trouble{}, "End ends all")
}

func TestInvariantsCanFail(t *testing.T) {
	for want, spoil := range map[string]func(*Pod){
		"without an inspection": func(p *Pod) { p.Evidence.Verify() },
		"sandbox is lost":       func(p *Pod) { p.Evidence.Lose(); p.Evidence.Verify() },
		"an ADD waits":          func(p *Pod) { p.Leads.Add(at(1)) },
		"set up or checked":     func(p *Pod) { p.Attempt.Begin(Check, t0) },
		"being torn down":       func(p *Pod) { p.Attempt.Begin(Teardown, t0) },
		"no writer's slot":      func(p *Pod) { p.Attempt.Begin(Write, t0); p.Attempt.ReleaseWriterSlot() },
		"has no API object":     func(p *Pod) { p.Presence.SeenByRuntime(true); p.Attempt.Begin(Write, t0) },
		"still looked for":      func(p *Pod) { p.Desire.Take(GoalFinish); p.Leads.Show(at(1), false) },
		"contradicts itself":    func(p *Pod) { p.Leads.list = []Lead{{Waiting: true}} },
		"leads are reported":    func(p *Pod) { p.Leads.shown = at(1) },
	} {
		var p Pod
		must(t, p.CheckInvariants() == nil, "a new pod is sound")
		spoil(&p)
		if err := p.CheckInvariants(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// A new field fails this test until someone has decided whether a snapshot needs it.
func TestEveryFieldSurvivesASnapshotOrDecidesNothing(t *testing.T) {
	p := Pod{
		Presence: Presence{orphan, true, true},
		Desire:   Desire{GoalFinish, paused},
		Leads:    Leads{[]Lead{{Misses: 1}}, at(1), at(2), true},
		Evidence: Evidence{backend.Sandbox{Cookie: 1}, *bare(), true, true, faulty, true, true, true, t0, 1},
		Claim:    Claim{true, "mirror", true, true, 1, true, true, t0, t1, t2},
		Attempt:  Attempt{Step{Check, Lookup}, sched.Retry, t0, true, true, true, failure, t1, errors.New("illegal")},
		Plan:     Plan{"b", &planNotes{[]string{"a"}, []LostPart{{"proxy", []uint64{1}}}, []string{"ipset"}, nil, nil}},
		Work:     Work{[]string{"xdp"}, []*callerr.Failure{failure}},
		Timing:   Timing{backoff.Restore(3), t0, t1, t2, true},
		Trouble:  Trouble{failure, failure, t0, t1},
	}
	s := p.Snapshot()
	p.Evidence.exposedSince, p.Attempt.illegal, p.Trouble.withdrawal = time.Time{}, nil, nil
	p.Evidence.foundBare = 0
	p.Claim.unused = false // it is the same for every pod of a machine
	if got := Restore(&s); !reflect.DeepEqual(got, p) {
		t.Errorf("got  %+v\nwant %+v", got, p)
	}
	for _, kind := range []presenceKind{runtimeOnly, listed, deleted, abandoned} {
		p := Pod{Presence: Presence{kind: kind}, Desire: Desire{basis: heldByRuntime}, Evidence: Evidence{verdict: enforced}}
		s := p.Snapshot()
		if got := Restore(&s); !reflect.DeepEqual(got, p) {
			t.Errorf("got  %+v\nwant %+v", got, p)
		}
	}
}
