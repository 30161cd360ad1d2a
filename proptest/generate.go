package proptest

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"pgregory.net/rapid"

	"github.com/podenroll/podenroll/backend"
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

// histories draws at least one of the given numbers of steps.
func histories(settings fsm.Settings, lengths ...int) *rapid.Generator[*replay.Scenario] {
	lists := make([]*rapid.Generator[[]drawn], len(lengths))
	for i, n := range lengths {
		lists[i] = rapid.SliceOfN(steps, n, maxSteps-1)
	}
	list := rapid.OneOf(lists...)
	return rapid.Custom(func(t *rapid.T) *replay.Scenario {
		s := &replay.Scenario{Settings: withDefaults(settings), Seed: seeds.Draw(t, "seed")}
		if settings == (fsm.Settings{}) {
			s.Settings = randomSettings.Draw(t, "settings")
		}
		s.Steps = assemble(list.Draw(t, "steps"), s.Settings)
		return s
	})
}

func withDefaults(s fsm.Settings) fsm.Settings {
	d := fsm.DefaultSettings()
	return fsm.Settings{
		Retry: cmp.Or(s.Retry, d.Retry), Verify: cmp.Or(s.Verify, d.Verify), Timeout: cmp.Or(s.Timeout, d.Timeout),
		Workers: cmp.Or(s.Workers, d.Workers), Writers: cmp.Or(s.Writers, d.Writers),
	}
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

	names     = oneOf("shop/a", "shop/b", "shop/c")
	selectors = oneOf("shop/a", "shop/*", "shop/b", "shop/a", "shop/c")
	scopes    = oneOf("", "shop/a", "", "shop/b")
	calls     = oneOf(
		backend.OpXDPAttach, fsm.OpAnnotate, backend.OpTCAttach, backend.OpInspect, fsm.OpUnannotate, backend.OpResolve,
		backend.OpControlSet, backend.OpXDPDetach, backend.OpTCDetach, backend.OpControlClear, backend.OpList)
	errorsByName = oneOf("EBUSY", "Unavailable", "EPERM", "Forbidden", "ENOENT", "TooManyRequests", "Conflict", "Timeout")
	times        = oneOf(-1, 1, -1, 2, 5, 8)
	interfaces   = oneOf(1, 2, 1, 3, 1, 2, 2, 0)
	subsets      = rapid.SampledFrom([][]int{nil, {0, 1}, {0}, nil, {1}, {0, 2}})
	retryAfters  = oneOf(0, 0, 0, 0, 500*ms, 15*sec)
	parts        = oneOf("xdp", "annotation", "tc", "control")
	hooks        = oneOf("xdp", "tc")
	programs     = oneOf("", "v2", "v1", "v3")
	injections   = oneOf("fail", "crash-after", "crash-before", "fail-applied")
	callNumbers  = rapid.IntRange(1, 120)
	repeats      = rapid.IntRange(2, 5)
	sometimes    = oneOf(false, false, false, true)
	coin         = rapid.Bool()

	// spans give the time of an advance. They land on, between and well past the
	// machine's deadlines, whatever its settings.
	spans = rapid.SampledFrom([]func(fsm.Settings) time.Duration{
		func(s fsm.Settings) time.Duration { return s.Retry.Initial },
		func(s fsm.Settings) time.Duration { return s.Verify },
		func(s fsm.Settings) time.Duration { return s.Retry.Period },
		func(s fsm.Settings) time.Duration { return s.Retry.Initial / 2 },
		func(s fsm.Settings) time.Duration { return s.Timeout },
		func(s fsm.Settings) time.Duration { return min(s.Retry.FastTime(), 10*s.Retry.Period) },
		func(s fsm.Settings) time.Duration { return s.Retry.Period / 3 },
		func(s fsm.Settings) time.Duration { return 2*s.Timeout + s.Retry.Period },
	})
)

// drawn is a step before it is fitted to its history.
type drawn struct {
	replay.Step
	span func(fsm.Settings) time.Duration
}

// vocabulary is every step but expect and mark, which do nothing to the world.
var vocabulary = oneOf(strings.Fields(`
	create advance fail restart advance tamper unenroll hold enroll fail release sandbox delete touch advance heal
	crash start watch reboot create sync foreign cni-add advance finish unknown interface claim retry kill report
	repeat inject watch release fail restart advance enroll delete unenroll uninstall converge`)...)

var steps = rapid.Custom(func(t *rapid.T) drawn {
	d := drawn{Step: replay.NewStep(vocabulary.Draw(t, "verb"))}
	switch s := &d.Step; s.Verb {
	case "create":
		s.Pod, s.Interfaces = names.Draw(t, "pod"), interfaces.Draw(t, "interfaces")
		s.Enroll, s.Sandbox, s.Annotated = !sometimes.Draw(t, "unwanted"), !sometimes.Draw(t, "no sandbox"), sometimes.Draw(t, "annotated")
		if sometimes.Draw(t, "several") && sometimes.Draw(t, "really") {
			s.Count = 3
		}
	case "advance":
		d.span = spans.Draw(t, "span")
	case "repeat":
		s.Times, s.Pod, d.span = repeats.Draw(t, "times"), selectors.Draw(t, "pod"), spans.Draw(t, "span")
		s.What = parts.Draw(t, "part")
	case "fail", "hold", "release", "crash", "inject":
		drawFault(t, s)
	case "start", "restart":
		s.Program, s.Synced = programs.Draw(t, "program"), !sometimes.Draw(t, "not synced")
	case "watch":
		if s.What = "paused"; coin.Draw(t, "live") {
			s.What = "live"
		}
	case "heal", "reboot", "sync", "uninstall", "converge":
	default:
		drawForPod(t, s)
	}
	return d
})

func drawFault(t *rapid.T, s *replay.Step) {
	switch s.Verb {
	case "inject":
		s.Call, s.What = callNumbers.Draw(t, "call"), injections.Draw(t, "fault")
		return
	case "release":
		s.Pod = scopes.Draw(t, "pod")
		return
	case "crash":
		if !coin.Draw(t, "after a call") {
			return
		}
	}
	if s.Op = calls.Draw(t, "op"); s.Op != backend.OpList {
		s.Pod = scopes.Draw(t, "pod")
	}
	switch s.Verb {
	case "hold":
		s.Stubborn = sometimes.Draw(t, "stubborn")
	case "fail":
		s.Error, s.Times = errorsByName.Draw(t, "error"), times.Draw(t, "times")
		s.Applied, s.Duration = sometimes.Draw(t, "applied"), retryAfters.Draw(t, "retry after")
		if strings.HasSuffix(string(s.Op), "tach") {
			s.On = subsets.Draw(t, "interfaces")
		}
	}
}

func drawForPod(t *rapid.T, s *replay.Step) {
	switch s.Pod = selectors.Draw(t, "pod"); s.Verb {
	case "touch":
		s.IPs, s.Stale = !sometimes.Draw(t, "no IPs"), coin.Draw(t, "stale")
	case "delete":
		s.Force = coin.Draw(t, "force")
	case "sandbox":
		s.Silent = coin.Draw(t, "silent")
	case "tamper":
		s.What = parts.Draw(t, "part")
	case "foreign":
		s.What, s.Remove = hooks.Draw(t, "hook"), sometimes.Draw(t, "remove")
	}
}

// assemble fits drawn steps together. One about a pod that was never created
// creates it, so that every list of steps is a valid history.
func assemble(list []drawn, settings fsm.Settings) []replay.Step {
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
			s.Pod, created = name, append(created, name)
		case s.Verb == "repeat":
			s = fight(s)
		}
		history = append(history, s)
	}
	return append(history, replay.NewStep("converge"))
}

// needsPod reports whether a step fails unless its pod exists.
func needsPod(s *replay.Step) bool {
	return s.Pod != "" && !slices.Contains([]string{"create", "fail", "hold", "release", "crash"}, s.Verb)
}

// fight returns a repeat in which another controller keeps removing a part.
func fight(drawn replay.Step) replay.Step {
	repeat, tamper, advance := replay.NewStep("repeat"), replay.NewStep("tamper"), replay.NewStep("advance")
	tamper.Pod, tamper.What, advance.Duration = drawn.Pod, drawn.What, drawn.Duration
	repeat.Times, repeat.Steps = drawn.Times, []replay.Step{tamper, advance}
	return repeat
}
