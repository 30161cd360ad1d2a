package plans

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/podenroll/podenroll/backend"
)

// inspection is one call of Inspect.
type inspection struct {
	*session
	plan   []backend.PartSpec
	report backend.Report
	// errs has, by name, why a step could not be inspected.
	errs map[string]error
}

func (s *session) Inspect(ctx context.Context, sandbox backend.Sandbox) (backend.Report, error) {
	plan, planErr := s.plan(ctx)
	if err := s.runner.notes.refresh(s.target.UID); err != nil {
		return backend.Report{}, err
	}
	own, err := s.Base.Inspect(ctx, sandbox)
	if err != nil || planErr != nil && own.Running {
		return backend.Report{}, cmp.Or(planErr, err)
	}
	if planErr != nil {
		plan = []backend.PartSpec{} // that the sandbox is gone needs no plan to tell
	}
	in := inspection{session: s, report: own}
	in.adoptAll(ctx, plan)
	if plan == nil {
		if len(s.runner.notes.of(s.target.UID)) == 0 && len(own.Named) == 0 && in.errs == nil {
			return own, nil
		}
		plan = builtInPlan // what an earlier daemon's plan has left is surplus
	}
	in.plan = plan
	in.listParts(plan, &own)
	if err := in.inspectSandboxes(ctx, sandbox); err != nil {
		return backend.Report{}, err
	}
	if err := in.settleErrors(); err != nil {
		return backend.Report{}, err
	}
	in.fillViews()
	return in.report, nil
}

// builtInPlan is the plan of a [backend.Backend].
var builtInPlan = []backend.PartSpec{{Name: "control"}, {Name: "xdp", After: []string{"control"}}, {Name: "tc", After: []string{"control", "xdp"}}}

func (in *inspection) fail(step string, err error) {
	if in.errs == nil {
		in.errs = map[string]error{}
	}
	in.errs[step] = err
}

// adoptAll makes sure that what the steps hold from before a reboot has notes. A step that
// cannot tell fails only the pods that have it, or are leaving.
func (in *inspection) adoptAll(ctx context.Context, plan []backend.PartSpec) {
	for _, name := range in.runner.names {
		ctx, cancel := withHalfTheTime(ctx)
		err := in.runner.adopt(ctx, in.runner.steps[name])
		cancel()
		if err != nil && (has(plan, name) || in.target.Leaving) {
			in.fail(name, err)
		}
	}
}

// withHalfTheTime keeps a step that hangs from using up the time of the whole inspection.
func withHalfTheTime(ctx context.Context) (context.Context, context.CancelFunc) {
	deadline, limited := ctx.Deadline()
	if !limited {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, time.Until(deadline)/2)
}

// listParts fills in Named. The plan's steps begin as Current, for each sandbox to worsen.
func (in *inspection) listParts(plan []backend.PartSpec, own *backend.Report) {
	named := make([]backend.PartReport, 0, len(plan))
	for _, spec := range plan {
		part := backend.PartReport{PartSpec: spec, Finding: findingIn(own, spec.Name), Step: in.runner.steps[spec.Name] != nil}
		if part.Step {
			part.Finding = backend.Finding{Condition: backend.Current, Owned: len(in.notesOn(spec.Name)) > 0}
		}
		named = append(named, part)
	}
	notes := in.runner.notes.of(in.target.UID)
	if in.target.Leaving {
		recallDependents(named, plan, notes)
	}
	in.report.Named = slices.Concat(named, surplusParts(plan, own, notes))
}

func findingIn(own *backend.Report, name string) backend.Finding {
	if part, builtIn := backend.BuiltIn(name); builtIn {
		return own.Parts[part]
	}
	if i := indexOf(own.Named, name); i >= 0 {
		return own.Named[i].Finding
	}
	return backend.Finding{}
}

// inspectSandboxes asks the steps about the given sandbox or, if that is zero, each marked one.
func (in *inspection) inspectSandboxes(ctx context.Context, given backend.Sandbox) error {
	sandboxes := []backend.Sandbox{given}
	if given.Cookie == 0 {
		sandboxes = in.report.Others
	}
	if !in.report.Running || len(sandboxes) == 0 {
		in.allMissing()
		return nil
	}
	for _, sandbox := range sandboxes {
		err := in.visitIfThere(ctx, sandbox, func(place *Place) error {
			if place == nil && given.Cookie != 0 {
				in.report.Running = false
			}
			if place == nil || !place.HasInterface {
				in.allMissing()
				return nil
			}
			return in.inspectSteps(ctx, place)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (in *inspection) allMissing() {
	for i := range in.report.Named {
		in.report.Named[i].Condition = backend.Missing
	}
}

func (in *inspection) inspectSteps(ctx context.Context, place *Place) error {
	for i := range in.report.Named {
		part := &in.report.Named[i]
		step := in.runner.steps[part.Name]
		if step == nil || part.Surplus {
			continue
		}
		v := in.view(step.name, place)
		_, gone, err := in.sortOut(ctx, v.elsewhere, place.Sandbox.Cookie)
		if err != nil {
			return err
		}
		noted := v.noted(v.note(step.name, in.plan))
		// An observer asks what is set, and not who has set it.
		needsNote := !noted && !in.runner.notes.shared
		if needsNote || len(gone) > 0 { // an Attach has a note to make, or something to clear away
			part.Condition = min(part.Condition, backend.Outdated)
		}
		if noted && slices.Contains(in.target.Trusted, step.name) {
			continue
		}
		finding, err := askInspect(ctx, step, v.pod)
		if err != nil {
			in.fail(step.name, fmt.Errorf("%s: %w", step.name, err))
			continue
		}
		part.Condition = min(part.Condition, finding.Condition)
		part.Owned = part.Owned || finding.Owned
	}
	return nil
}

func askInspect(ctx context.Context, s *step, pod backend.StepPod) (finding backend.Finding, err error) {
	ctx, cancel := withHalfTheTime(ctx)
	defer cancel()
	defer panicAsError(&err)
	finding, err = s.Inspect(ctx, pod)
	if err == nil && finding.Condition > backend.Current {
		return backend.Finding{}, fmt.Errorf("its Inspect has returned the condition %d, which there is not", finding.Condition)
	}
	return finding, err
}

// panicAsError is deferred around a step's part in an inspection, which the others share.
func panicAsError(err *error) {
	if value := recover(); value != nil {
		*err = fmt.Errorf("panic: %v", value)
	}
}

// settleErrors decides what a step's failure to answer means. If no other part needs a call,
// the inspection fails, and the pod is one that cannot be inspected. Otherwise that would
// withhold those calls, so the step counts as needing one too, and fails there.
func (in *inspection) settleErrors() error {
	if in.errs == nil {
		return nil
	}
	worst, otherOwned := backend.Current, false
	for _, part := range in.report.Named {
		if in.errs[part.Name] == nil {
			otherOwned = otherOwned || part.Owned
			if !part.Surplus {
				worst = min(worst, part.Condition)
			}
		}
	}
	if in.target.Leaving && !otherOwned || !in.target.Leaving && worst == backend.Current {
		return in.joinedErrors()
	}
	for i := range in.report.Named {
		if part := &in.report.Named[i]; in.errs[part.Name] != nil {
			part.Condition = min(part.Condition, worst, backend.Outdated)
		}
	}
	return nil
}

func (in *inspection) joinedErrors() error {
	var errs []error
	for _, err := range in.errs {
		errs = append(errs, err)
	}
	return backend.Join(errs...)
}

// fillViews brings Parts and Hooks into line with Named.
func (in *inspection) fillViews() {
	report := &in.report
	inPlan := func(name string) bool {
		return slices.ContainsFunc(report.Named, func(p backend.PartReport) bool { return p.Name == name && !p.Surplus })
	}
	hasPlan := len(report.Named) > 0 && !report.Named[0].Surplus
	for part := range report.Parts {
		switch {
		case !report.Running || !hasPlan:
			report.Parts[part].Condition = backend.Missing
		case !inPlan(backend.Part(part).String()):
			report.Parts[part].Condition = backend.Current // as for any part that the daemon does not use
		}
	}
	unwanted := func(hook backend.Hook) bool { return !inPlan(partOf(&hook)) }
	if slices.ContainsFunc(report.Hooks, unwanted) {
		report.Hooks = slices.DeleteFunc(slices.Clone(report.Hooks), unwanted)
	}
}

func partOf(hook *backend.Hook) string {
	if hook.Point == "xdp" {
		return cmp.Or(hook.Part, "xdp")
	}
	return cmp.Or(hook.Part, "tc")
}
