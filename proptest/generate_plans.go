package proptest

import (
	"slices"
	"time"

	"pgregory.net/rapid"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/replay"
)

// PlanHistories is [Histories] with plans: random parts, dependencies and intervals, changes of
// plan, parts declared lost, hints, faults inside steps, and daemons without an annotation or that only
// observe. They need a [backend.PlanWorld].
//
// Each default plan has all of the named steps, which [replay.Options.Steps] should supply. Without
// any, the plans have the player's own.
func PlanHistories(settings fsm.Settings, steps ...string) *rapid.Generator[*replay.Scenario] {
	plain := Histories(settings)
	return rapid.Custom(func(t *rapid.T) *replay.Scenario {
		s := plain.Draw(t, "plain history")
		d := planDraw{t: t, verify: s.Settings.Verify, required: steps, steps: steps}
		if len(steps) == 0 {
			d.steps = []string{"ipset", "proxy", durableStep}
		}
		d.drawPlans(s)
		for i := range s.Steps {
			d.adapt(&s.Steps[i])
		}
		return s
	})
}

// durableStep is the one of the player's own steps that outlives a reboot.
const durableStep = "certs"

var (
	builtInParts = []string{"control", "xdp", "tc"}
	planNames    = oneOf("a", "default", "b", "a", "default", "b", "unknown")
	accounts     = oneOf("", "cart", "db")
	labels       = oneOf("app=other", "version=2", "version=3")
	checkpoints  = oneOf(0, 1, 2, 0, 3, 4)
	modes        = oneOf("", "", "enforce", "", "enforce", "observe")
	// intervals are in thirds of the verify interval.
	intervals = oneOf[int](0, 0, 0, 0, 1, 9)
)

// planDraw adds plans to one history.
type planDraw struct {
	t      *rapid.T
	verify time.Duration
	// steps has those to choose from, and required those that the default plan must have.
	steps, required []string
	// used has the parts of all plans, once for each plan.
	used []string
}

func (d *planDraw) drawPlans(s *replay.Scenario) {
	if len(d.required) > 0 || !rarely.Draw(d.t, "the built-in plan") {
		s.Parts = d.drawPlan(d.required)
	}
	s.Plans = map[string][]replay.Part{"a": d.drawPlan(nil), "b": d.drawPlan(nil)}
	s.NoAnnotation = sometimes.Draw(d.t, "no annotation")
	s.Observe = rarely.Draw(d.t, "observe") && coin.Draw(d.t, "really")
}

func (d *planDraw) drawPlan(required []string) (plan []replay.Part) {
	for _, name := range rapid.Permutation(slices.Concat(d.steps, builtInParts)).Draw(d.t, "order") {
		if len(plan) > 0 && !slices.Contains(required, name) && !coin.Draw(d.t, "with "+name) {
			continue
		}
		part := replay.Part{PartSpec: backend.PartSpec{Name: name}, Durable: name == durableStep && len(d.required) == 0}
		part.Every = time.Duration(intervals.Draw(d.t, "every")) * d.verify / 3
		for _, earlier := range plan {
			if sometimes.Draw(d.t, "after "+earlier.Name) {
				part.After = append(part.After, earlier.Name)
			}
		}
		plan = append(plan, part)
		d.used = append(d.used, name)
	}
	return plan
}

func (d *planDraw) drawPart() string { return rapid.SampledFrom(d.used).Draw(d.t, "part") }

// adapt turns a plain step towards the plans.
func (d *planDraw) adapt(s *replay.Step) {
	switch s.Verb {
	case "create":
		s.Account = accounts.Draw(d.t, "service account")
		if coin.Draw(d.t, "named plan") {
			s.Plan = planNames.Draw(d.t, "plan")
		}
	case "start", "restart":
		s.What = modes.Draw(d.t, "mode")
	case "fail", "hold", "slow", "crash":
		d.adaptFault(s)
	case "inject":
		if s.What == "fail" || s.What == "crash-before" {
			s.At = checkpoints.Draw(d.t, "checkpoint")
		}
	case "repeat":
		d.adaptTamper(&s.Steps[0])
	case "tamper":
		d.adaptTamper(s)
	default:
		if needsPod(s) && sometimes.Draw(d.t, "about plans instead") {
			*s = d.drawPlanStep(s.Pod)
		}
	}
}

func (d *planDraw) adaptTamper(s *replay.Step) {
	if s.What != "annotation" {
		s.What = d.drawPart()
	}
}

// adaptFault aims a fault of an attach or a detach at a part that the plans have.
func (d *planDraw) adaptFault(s *replay.Step) {
	if s.Op.Attaches() == "" && s.Op.Detaches() == "" {
		return
	}
	part := d.drawPart()
	if s.Op.Attaches() != "" {
		s.Op = backend.AttachOp(part)
	} else {
		s.Op = backend.DetachOp(part)
	}
	if part != "xdp" && part != "tc" {
		s.On = nil
	}
	if mayLandInside := s.Verb == "crash" || s.Verb == "fail" && !s.Applied; mayLandInside && !slices.Contains(builtInParts, part) {
		s.At = checkpoints.Draw(d.t, "checkpoint")
	}
}

func (d *planDraw) drawPlanStep(pod string) replay.Step {
	if sometimes.Draw(d.t, "hint") {
		s := replay.NewStep("hint")
		s.Pod = pod
		return s
	}
	if rarely.Draw(d.t, "label") {
		s := replay.NewStep("metadata")
		s.Pod = pod
		s.Label = labels.Draw(d.t, "which")
		return s
	}
	if !sometimes.Draw(d.t, "lost") {
		s := replay.NewStep("plan")
		s.Pod = pod
		s.Plan = planNames.Draw(d.t, "plan")
		return s
	}
	s := replay.NewStep("lost")
	s.What = d.drawPart()
	if coin.Draw(d.t, "of one pod") {
		s.Pod = pod
	}
	return s
}
