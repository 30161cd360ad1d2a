package podstate

import (
	"slices"
	"testing"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm/internal/callerr"
)

func podThatSaw(goal Goal, report *backend.Report) *Pod {
	p := &Pod{}
	p.Desire.Take(goal)
	p.Evidence.SawSandbox(report)
	return p
}

// changes plays one attempt's changes, of which those of some parts fail.
func changes(p *Pod, attach bool, failing ...string) (tried []string) {
	p.Work.Inspected()
	for {
		name, ok := p.NextDetach()
		op := backend.DetachOp(name)
		if attach {
			var part backend.PartReport
			part, ok = p.NextAttach()
			name, op = part.Name, backend.AttachOp(part.Name)
		}
		if !ok {
			return tried
		}
		tried = append(tried, name)
		if slices.Contains(failing, name) {
			p.Work.Failed(&callerr.Failure{Op: op})
			p.Plan.Failed(name)
		} else {
			p.Work.Changed(name)
		}
	}
}

func wantOrder(t *testing.T, what string, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s: %v, want %v", what, got, want)
	}
}

func TestABackendsPartsGoInOrderAndStopAtAFailure(t *testing.T) {
	report := reportOf(backend.Missing, backend.Current, backend.Outdated)
	wantOrder(t, "set-up", changes(podThatSaw(GoalEnroll, report), true), "control", "tc")
	wantOrder(t, "failing set-up", changes(podThatSaw(GoalEnroll, report), true, "control"), "control")
	wantOrder(t, "teardown", changes(podThatSaw(GoalRemove, report), false), "tc", "xdp")
	wantOrder(t, "failing teardown", changes(podThatSaw(GoalRemove, report), false, "tc"), "tc")
}

func namedReport() *backend.Report {
	owned := backend.Finding{Owned: true}
	return &backend.Report{Running: true, Named: []backend.PartReport{
		{PartSpec: backend.PartSpec{Name: "rules"}, Finding: owned},
		{PartSpec: backend.PartSpec{Name: "proxy", After: []string{"rules"}, Every: time.Minute}, Finding: owned},
		{PartSpec: backend.PartSpec{Name: "ipset", Every: time.Second}, Finding: owned},
		{PartSpec: backend.PartSpec{Name: "old", Every: time.Millisecond}, Finding: owned, Surplus: true},
	}}
}

func TestAFailureHoldsUpOnlyWhatDependsOnIt(t *testing.T) {
	p := podThatSaw(GoalEnroll, namedReport())
	wantOrder(t, "set-up", changes(p, true, "rules"), "rules", "ipset")
	wantOrder(t, "its retry", changes(p, true), "ipset", "rules", "proxy")
	wantOrder(t, "pruning", changes(p, false), "old")
	wantOrder(t, "teardown", changes(podThatSaw(GoalRemove, namedReport()), false, "proxy"), "old", "ipset", "proxy")
}

func TestAPartIsTrustedUntilTheNextCheckWouldBeLate(t *testing.T) {
	var plan Plan
	report := namedReport()
	must(t, Interval(report, 10*time.Second) == time.Second, "the shortest interval of the plan's own parts counts")
	plan.Saw(report, t0)
	for after, want := range map[time.Duration][]string{9 * time.Second: {"rules", "proxy"}, 10 * time.Second: {"proxy"}, time.Minute: nil} {
		plan.Trust(report, t0.Add(after), 10*time.Second)
		wantOrder(t, "trusted after "+after.String(), plan.Trusted(), want...)
	}
	plan.ForgetLooks()
	plan.Trust(report, t0, 10*time.Second)
	wantOrder(t, "trusted after a change", plan.Trusted())
}

func TestALostPartIsMissingUntilItsAttachInThatSandbox(t *testing.T) {
	var plan Plan
	enforcedIn := func(cookie uint64) bool {
		report := allCurrent()
		plan.ApplyLosses(report, cookie)
		return report.Enforced()
	}
	plan.Lose("xdp")
	plan.Attached("xdp", 1)
	must(t, enforcedIn(1) && !enforcedIn(2), "each sandbox needs its own attach")
	plan.Lose("xdp")
	must(t, !enforcedIn(1), "a second loss needs another")
}

func TestAPlanIsHeldUntilItsSuccessorIsInPlace(t *testing.T) {
	var plan Plan
	for _, name := range []string{"a", "b", "", "a"} {
		plan.Change(name)
	}
	wantOrder(t, "held", plan.Held(), "b", "a")
	plan.Fulfil()
	wantOrder(t, "held once it is in place", plan.Held(), "a")
	plan.End()
	wantOrder(t, "held after a teardown", plan.Held())
}
