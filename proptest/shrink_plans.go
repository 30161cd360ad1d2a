package proptest

import (
	"maps"
	"slices"

	"github.com/podenroll/podenroll/replay"
)

// shrinkPlans offers try each way to make a scenario's plans simpler. Some leave it invalid.
func shrinkPlans(s *replay.Scenario, try func(change func(*replay.Scenario))) {
	try(func(s *replay.Scenario) { s.NoAnnotation = false })
	try(func(s *replay.Scenario) { s.Observe = false })
	for _, name := range append(slices.Sorted(maps.Keys(s.Plans)), "") {
		try(func(s *replay.Scenario) { setPlan(s, name, nil) })
		for _, part := range planOf(s, name) {
			for _, simplify := range simplerPlans {
				try(func(s *replay.Scenario) {
					plan := slices.Clone(planOf(s, name))
					if i := slices.IndexFunc(plan, func(other replay.Part) bool { return other.Name == part.Name }); i >= 0 {
						setPlan(s, name, simplify(plan, i))
					}
				})
			}
		}
	}
}

// simplerPlans each change one part, in a copy of its plan.
var simplerPlans = []func(plan []replay.Part, i int) []replay.Part{
	func(plan []replay.Part, i int) []replay.Part { return slices.Delete(plan, i, i+1) },
	func(plan []replay.Part, i int) []replay.Part {
		plan[i].After = nil
		return plan
	},
	func(plan []replay.Part, i int) []replay.Part {
		plan[i].Every = 0
		return plan
	},
}

func planOf(s *replay.Scenario, name string) []replay.Part {
	if name == "" {
		return s.Parts
	}
	return s.Plans[name]
}

// setPlan takes nil to remove a plan. It leaves the map alone, which other scenarios share.
func setPlan(s *replay.Scenario, name string, plan []replay.Part) {
	if name == "" {
		s.Parts = plan
		return
	}
	s.Plans = maps.Clone(s.Plans)
	s.Plans[name] = plan
	if plan == nil {
		delete(s.Plans, name)
	}
	if len(s.Plans) == 0 {
		s.Plans = nil
	}
}

func isValid(s *replay.Scenario) bool {
	_, err := s.Marshal()
	return err == nil
}
