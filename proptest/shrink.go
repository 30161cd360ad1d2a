package proptest

import (
	"reflect"
	"slices"

	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/replay"
)

// shrink returns a scenario that still fails, and from which no step, pair of
// steps, argument or setting can be taken. rapid shrinks the random numbers
// behind a history; this works on the steps, and so gets further.
func shrink(s *replay.Scenario, fails func(*replay.Scenario) bool) *replay.Scenario {
	best := *s
	for progress := true; progress; {
		progress = false
		try := func(change func(*replay.Scenario)) {
			candidate := best
			candidate.Steps = slices.Clone(best.Steps)
			change(&candidate)
			if !reflect.DeepEqual(candidate, best) && isValid(&candidate) && fails(&candidate) {
				best = candidate
				progress = true
			}
		}
		for size := len(best.Steps) / 2; size >= 1; size /= 2 {
			for i := len(best.Steps) - size; i >= 0; i = min(i, len(best.Steps)) - size {
				try(func(s *replay.Scenario) { s.Steps = slices.Delete(s.Steps, i, i+size) })
			}
		}
		for _, simplify := range simplerSettings {
			try(func(s *replay.Scenario) { simplify(&s.Settings, replay.DefaultSettings()) })
		}
		try(func(s *replay.Scenario) { s.Seed = 1 })
		shrinkPlans(&best, try)
		for i := range best.Steps {
			for _, simplify := range simplerSteps {
				try(func(s *replay.Scenario) { simplify(&s.Steps[i]) })
			}
		}
		for i := 0; i < len(best.Steps) && !progress; i++ {
			for j := i + 1; j < len(best.Steps) && !progress; j++ {
				try(func(s *replay.Scenario) { s.Steps = slices.Delete(slices.Delete(s.Steps, j, j+1), i, i+1) })
			}
			try(func(s *replay.Scenario) { s.Steps = mergeAdvances(s.Steps, i) })
			try(func(s *replay.Scenario) {
				if s.Steps[i].Verb == "repeat" {
					s.Steps = slices.Replace(s.Steps, i, i+1, s.Steps[i].Steps...)
				}
			})
		}
	}
	return &best
}

// mergeAdvances joins step i with the next, if both are advances.
func mergeAdvances(steps []replay.Step, i int) []replay.Step {
	if i+1 >= len(steps) || steps[i].Verb != "advance" || steps[i+1].Verb != "advance" {
		return steps
	}
	steps[i].Duration += steps[i+1].Duration
	return slices.Delete(steps, i+1, i+2)
}

var simplerSettings = []func(s *fsm.Settings, plain fsm.Settings){
	func(s *fsm.Settings, plain fsm.Settings) { s.Retry = plain.Retry },
	func(s *fsm.Settings, _ fsm.Settings) { s.Retry.Jitter = 0 },
	func(s *fsm.Settings, plain fsm.Settings) { s.Verify = plain.Verify },
	func(s *fsm.Settings, plain fsm.Settings) { s.Timeout = plain.Timeout },
	func(s *fsm.Settings, plain fsm.Settings) { s.Workers = plain.Workers },
	func(s *fsm.Settings, plain fsm.Settings) { s.Writers = plain.Writers },
}

var simplerSteps = []func(*replay.Step){
	func(s *replay.Step) { s.Enroll = true },
	func(s *replay.Step) { s.Sandbox = true },
	func(s *replay.Step) { s.Annotated = false },
	func(s *replay.Step) { s.Interfaces = 1 },
	func(s *replay.Step) { s.Count = -1 },
	func(s *replay.Step) {
		s.IPs = true
		s.Stale = false
		s.Force = false
		s.Silent = false
		s.Stubborn = false
	},
	func(s *replay.Step) { s.Applied = false },
	func(s *replay.Step) { s.Unlisted = false },
	func(s *replay.Step) { s.Static = false },
	func(s *replay.Step) { s.Linger = false },
	func(s *replay.Step) {
		if s.Verb == "create" || s.Verb == "sandbox" || s.Verb == "cni-add" || s.Verb == "start" || s.Verb == "restart" {
			s.What = ""
		}
	},
	func(s *replay.Step) { s.On = nil },
	func(s *replay.Step) { s.At = 0 },
	func(s *replay.Step) { s.Account = "" },
	func(s *replay.Step) { s.Plan = "" },
	func(s *replay.Step) { s.Program = "" },
	func(s *replay.Step) { s.Synced = true },
	func(s *replay.Step) {
		if s.Verb == "fail" {
			s.Duration = 0
		}
	},
	func(s *replay.Step) {
		if s.Verb == "fail" {
			s.Times = -1
		}
	},
}
