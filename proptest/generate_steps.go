package proptest

import (
	"cmp"
	"strings"
	"time"

	"pgregory.net/rapid"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/replay"
)

var (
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
	addresses    = oneOf("", "new", "reused", "", "same")
	ages         = oneOf(1, 0, 1, 2)
	delays       = oneOf(50*ms, 30*ms, 90*ms, 50*ms, 400*ms, 0, 3*sec)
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
	repeat inject watch release fail restart advance enroll delete unenroll uninstall converge
	cni-add late-add slow sandbox kill late-add mirror terminate finish advance slow report gate mirror`)...)

// An episode is one step or, now and then, a race or a crowd. Single steps would
// seldom line up so.
var episodes = rapid.Custom(func(t *rapid.T) []*drawn {
	switch {
	case !rarely.Draw(t, "several steps"):
		return []*drawn{drawStep(t, vocabulary.Draw(t, "verb"))}
	case rarely.Draw(t, "crowd"):
		return drawCrowd(t)
	}
	return drawRace(t)
})

// drawCrowd makes more work than a few workers can do, some of it failing, and then
// lets something happen.
func drawCrowd(t *rapid.T) []*drawn {
	crowd := &drawn{Step: replay.NewStep("create")}
	crowd.Pod = "shop/crowd"
	crowd.Count = 12
	slow := &drawn{Step: replay.NewStep("slow")}
	slow.Duration = 90 * ms
	fail := &drawn{Step: replay.NewStep("fail")}
	fail.Op = backend.OpInspect
	fail.Error = "EBUSY"
	fail.Pod = "shop/crowd-1*"
	wait := &drawn{Step: replay.NewStep("advance"), span: func(s fsm.Settings) time.Duration { return s.Verify + 200*ms }}
	return []*drawn{fail, crowd, slow, wait, drawStep(t, interruptions.Draw(t, "interruption"))}
}

// drawRace lets a call hang, and something happen to its pod meanwhile.
func drawRace(t *rapid.T) []*drawn {
	hold := drawStep(t, "hold")
	cause := "sandbox"
	if hold.Op == fsm.OpUnannotate || hold.Op == backend.OpControlClear || strings.HasSuffix(string(hold.Op), "detach") {
		cause = "unenroll"
	} else if hold.Op == fsm.OpAnnotate {
		cause = "create"
	}
	race := []*drawn{hold, drawStep(t, cause), drawStep(t, interruptions.Draw(t, "interruption"))}
	for _, s := range race[1:] {
		if s.Pod != "" {
			s.Pod = cmp.Or(hold.Pod, "shop/a")
		}
	}
	return race
}

var (
	rarely        = oneOf(false, false, false, false, false, false, false, true)
	interruptions = oneOf("enroll", "unenroll", "advance", "sandbox", "tamper", "delete", "unknown", "cni-add", "claim", "create", "late-add", "mirror", "kill")
)

func drawStep(t *rapid.T, verb string) *drawn {
	d := &drawn{Step: replay.NewStep(verb)}
	switch s := &d.Step; s.Verb {
	case "create":
		s.Pod = names.Draw(t, "pod")
		s.Interfaces = interfaces.Draw(t, "interfaces")
		s.Enroll = !sometimes.Draw(t, "unwanted")
		s.Sandbox = !sometimes.Draw(t, "no sandbox")
		s.Annotated = sometimes.Draw(t, "annotated")
		if sometimes.Draw(t, "several") && sometimes.Draw(t, "really") {
			s.Count = 3
		}
		s.Static = sometimes.Draw(t, "static")
		s.Unlisted = s.Static && coin.Draw(t, "unlisted")
		s.What = addresses.Draw(t, "address")
	case "slow":
		s.Duration = delays.Draw(t, "delay")
		if sometimes.Draw(t, "one op") {
			s.Op = calls.Draw(t, "op")
		}
	case "advance":
		d.span = spans.Draw(t, "span")
	case "repeat":
		s.Times = repeats.Draw(t, "times")
		s.Pod = selectors.Draw(t, "pod")
		d.span = spans.Draw(t, "span")
		s.What = parts.Draw(t, "part")
	case "fail", "hold", "release", "crash", "inject":
		drawFault(t, s)
	case "start", "restart":
		s.Program = programs.Draw(t, "program")
		s.Synced = !sometimes.Draw(t, "not synced")
	case "watch":
		s.What = "paused"
		if coin.Draw(t, "live") {
			s.What = "live"
		}
	case "gate":
		s.What = "on"
		if sometimes.Draw(t, "off") {
			s.What = "off"
		}
	case "heal", "reboot", "sync", "uninstall", "converge":
	default:
		drawForPod(t, s)
	}
	return d
}

func drawFault(t *rapid.T, s *replay.Step) {
	switch s.Verb {
	case "inject":
		s.Call = callNumbers.Draw(t, "call")
		s.What = injections.Draw(t, "fault")
		return
	case "release":
		s.Pod = scopes.Draw(t, "pod")
		return
	case "crash":
		if !coin.Draw(t, "after a call") {
			return
		}
	}
	s.Op = calls.Draw(t, "op")
	if s.Op != backend.OpList {
		s.Pod = scopes.Draw(t, "pod")
	}
	switch s.Verb {
	case "hold":
		s.Stubborn = sometimes.Draw(t, "stubborn")
	case "fail":
		s.Error = errorsByName.Draw(t, "error")
		s.Times = times.Draw(t, "times")
		s.Applied = sometimes.Draw(t, "applied")
		s.Duration = retryAfters.Draw(t, "retry after")
		if strings.HasSuffix(string(s.Op), "tach") {
			s.On = subsets.Draw(t, "interfaces")
		}
	}
}

func drawForPod(t *rapid.T, s *replay.Step) {
	s.Pod = selectors.Draw(t, "pod")
	switch s.Verb {
	case "touch":
		s.IPs = !sometimes.Draw(t, "no IPs")
		s.Stale = coin.Draw(t, "stale")
	case "delete", "finish":
		s.Force = coin.Draw(t, "force")
	case "sandbox", "cni-add":
		s.Linger = coin.Draw(t, "linger")
		s.What = addresses.Draw(t, "address")
		s.Silent = s.Verb == "sandbox" && coin.Draw(t, "silent")
	case "kill":
		s.Linger = sometimes.Draw(t, "lingering")
	case "late-add":
		s.Age = ages.Draw(t, "age")
	case "tamper":
		s.What = parts.Draw(t, "part")
	case "foreign":
		s.What = hooks.Draw(t, "hook")
		s.Remove = sometimes.Draw(t, "remove")
	}
}
