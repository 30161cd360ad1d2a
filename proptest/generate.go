package proptest

import (
	"math"
	"slices"
	"strings"
	"time"

	"pgregory.net/rapid"

	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/replay"
	"github.com/podenroll/podenroll/retry"
)

// maxSteps is the longest history, with the converge step that ends each.
const maxSteps = 50

// Histories returns the generator of random scenarios, of up to 50 steps. Each
// ends with a converge step. With zero settings, each draws its own.
func Histories(settings fsm.Settings) *rapid.Generator[*replay.Scenario] {
	return histories(settings, 1, 10, 25, maxSteps-1)
}

// histories draws at least one of the given numbers of episodes.
func histories(settings fsm.Settings, lengths ...int) *rapid.Generator[*replay.Scenario] {
	lists := make([]*rapid.Generator[[][]*drawn], len(lengths))
	for i, n := range lengths {
		lists[i] = rapid.SliceOfN(episodes, n, maxSteps-1)
	}
	list := rapid.OneOf(lists...)
	return rapid.Custom(func(t *rapid.T) *replay.Scenario {
		s := &replay.Scenario{Settings: settings.WithDefaults(), Seed: seeds.Draw(t, "seed")}
		if settings == (fsm.Settings{}) {
			s.Settings = randomSettings.Draw(t, "settings")
		}
		steps := slices.Concat(list.Draw(t, "episodes")...)
		if sometimes.Draw(t, "gated") {
			steps = slices.Insert(steps, 0, drawStep(t, "gate"))
		}
		s.Steps = assemble(steps[:min(len(steps), maxSteps-1)], s.Settings)
		return s
	})
}

// Each list of choices begins with the plainest, which rapid shrinks towards.
// Listing a choice twice makes it more likely.
func oneOf[T comparable](choices ...T) *rapid.Generator[T] { return rapid.SampledFrom(choices) }

const ms, sec = time.Millisecond, time.Second

var (
	seeds    = rapid.Uint64Range(1, 100)
	initials = oneOf(100*ms, 10*ms, sec, 3*sec)
	factors  = oneOf(2, 1, 1.5, 3)
	fasts    = oneOf(6, 0, 1, 3)
	periods  = oneOf(10*sec, 2*sec, 5*sec, 30*sec)
	jitters  = oneOf(0, 0.1, 0.5)
	verifies = oneOf(10*sec, 3*sec, 30*sec)
	timeouts = oneOf(10*sec, sec, 25*sec)
	workers  = oneOf(math.MaxInt32, 8, 1, 2)
	writers  = oneOf(4, 1, 2)

	randomSettings = rapid.Custom(func(t *rapid.T) fsm.Settings {
		return fsm.Settings{
			Retry: retry.Policy{
				Initial: initials.Draw(t, "initial"), Factor: factors.Draw(t, "factor"), Fast: fasts.Draw(t, "fast"),
				Period: periods.Draw(t, "period"), Jitter: jitters.Draw(t, "jitter"),
			},
			Verify: verifies.Draw(t, "verify"), Timeout: timeouts.Draw(t, "timeout"),
			Workers: workers.Draw(t, "workers"), Writers: writers.Draw(t, "writers"),
		}
	})
)

// assemble fits drawn steps together. One about a pod that was never created
// creates it, so that every list of steps is a valid history.
func assemble(list []*drawn, settings fsm.Settings) []replay.Step {
	history := make([]replay.Step, 0, len(list)+1)
	var created []string
	for i := range list {
		s := list[i].Step
		if span := list[i].span; span != nil {
			s.Duration = min(span(settings), time.Hour)
		}
		switch {
		case s.Verb == "create" && s.Count < 0:
			created = append(created, s.Pod)
		case !needsPod(&s):
		case !slices.Contains(created, s.Pod) && (s.Pod != "shop/*" || created == nil):
			name := strings.Replace(s.Pod, "*", "a", 1)
			s = replay.NewStep("create")
			s.Pod = name
			created = append(created, name)
		case s.Verb == "repeat":
			s = repeatedTampering(s)
		}
		history = append(history, s)
	}
	return append(history, replay.NewStep("converge"))
}

// needsPod reports whether a step fails unless its pod exists.
func needsPod(s *replay.Step) bool {
	return s.Pod != "" && !slices.Contains([]string{"create", "fail", "hold", "slow", "release", "crash"}, s.Verb)
}

// repeatedTampering returns a repeat in which another controller keeps removing a part.
func repeatedTampering(drawn replay.Step) replay.Step {
	repeat, tamper, advance := replay.NewStep("repeat"), replay.NewStep("tamper"), replay.NewStep("advance")
	tamper.Pod = drawn.Pod
	tamper.What = drawn.What
	advance.Duration = drawn.Duration
	repeat.Times = drawn.Times
	repeat.Steps = []replay.Step{tamper, advance}
	return repeat
}
