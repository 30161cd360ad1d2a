package replay

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/replay/internal/cluster"
)

// verb is one kind of step: how it is written, and what it does.
type verb struct {
	// args are its arguments. The first may be given bare if bare is set.
	args []argument
	bare bool
	// Exactly one of these is set. each is called for every pod that matches.
	do   func(*player, *Step)
	each func(*player, *Step, *pod)
}

// The faults of an inject step.
const (
	crashBefore = "crash-before"
	crashAfter  = "crash-after"
	failCall    = "fail"
	failApplied = "fail-applied"
)

var injections = []string{crashBefore, crashAfter, failCall, failApplied}

// The modes of a daemon.
const (
	modeEnforce = "enforce"
	modeObserve = "observe"
)

var modes = []string{modeEnforce, modeObserve}

// verbs is filled in init, because repeat refers back to it.
var verbs map[string]*verb

func init() {
	optionalPod := selector("pod")
	somePod := required(optionalPod)
	onPods := func(each func(*player, *Step, *pod), more ...argument) *verb {
		return &verb{args: append([]argument{somePod}, more...), each: each, bare: !slices.ContainsFunc(more, func(a argument) bool { return a.required })}
	}
	op := choiceFrom("op", func(v *vocabulary) []string { return v.ops }, func(s *Step) *backend.Op { return &s.Op })
	whatField := func(s *Step) *string { return &s.What }
	what := func(name string, words ...string) argument { return required(choice(name, words, whatField)) }
	plan := func(name string) argument {
		return choiceFrom(name, func(v *vocabulary) []string { return v.plans }, func(s *Step) *string { return &s.Plan })
	}
	at := argument{
		name:  "at",
		read:  func(r *reader, n *yaml.Node, s *Step) { s.At = r.positive(n) },
		write: func(s *Step) string { return strconv.Itoa(s.At) },
	}
	times := count("times", func(s *Step) *int { return &s.Times })
	wait := func(s *Step) *time.Duration { return &s.Duration }
	startArgs := []argument{
		text("program", func(s *Step) *string { return &s.Program }),
		flag("synced", func(s *Step) *bool { return &s.Synced }),
		choice("mode", modes, whatField),
	}
	after := op
	after.name = "after"
	force := flag("force", func(s *Step) *bool { return &s.Force })
	linger := flag("linger", func(s *Step) *bool { return &s.Linger })
	addresses := []string{string(cluster.AddressNew), string(cluster.AddressReused), string(cluster.AddressSame)}
	address := choice("address", addresses, whatField)

	verbs = map[string]*verb{
		"create": {do: (*player).create, bare: true, args: []argument{
			somePod,
			flag("enroll", func(s *Step) *bool { return &s.Enroll }),
			flag("sandbox", func(s *Step) *bool { return &s.Sandbox }),
			flag("annotated", func(s *Step) *bool { return &s.Annotated }),
			count("interfaces", func(s *Step) *int { return &s.Interfaces }),
			count("count", func(s *Step) *int { return &s.Count }),
			flag("static", func(s *Step) *bool { return &s.Static }),
			flag("unlisted", func(s *Step) *bool { return &s.Unlisted }),
			address, plan("plan"),
			text("serviceAccount", func(s *Step) *string { return &s.Account }),
		}},
		"enroll":   onPods((*player).enroll),
		"unenroll": onPods((*player).unenroll),
		"unknown":  onPods((*player).unknown),
		"touch": onPods((*player).touch,
			flag("ips", func(s *Step) *bool { return &s.IPs }),
			flag("stale", func(s *Step) *bool { return &s.Stale })),
		"terminate": onPods((*player).terminate),
		"finish":    onPods((*player).finish, force),
		"delete":    onPods((*player).delete, force),
		"mirror":    onPods((*player).mirror),
		"sandbox":   onPods((*player).newSandbox, flag("silent", func(s *Step) *bool { return &s.Silent }), linger, address),
		"kill":      onPods((*player).kill, flag("lingering", func(s *Step) *bool { return &s.Linger })),
		"cni-add":   onPods((*player).cniAdd, linger, address),
		"late-add":  onPods((*player).lateAdd, count("age", func(s *Step) *int { return &s.Age })),
		"report":    onPods((*player).report),
		"interface": onPods((*player).addInterface),
		"claim":     onPods((*player).claim),
		"hint":      onPods((*player).hint),
		"retry":     onPods((*player).retry),
		"tamper":    onPods((*player).tamper, required(choiceFrom("remove", (*vocabulary).removable, whatField))),
		"plan":      onPods((*player).setPlan, required(plan("use"))),
		"metadata": {each: (*player).setMetadata, args: []argument{
			somePod,
			text("label", func(s *Step) *string { return &s.Label }),
			text("annotation", func(s *Step) *string { return &s.Annotation }),
		}},
		"lost": {do: (*player).declareLost, bare: true, args: []argument{
			required(choiceFrom("part", func(v *vocabulary) []string { return v.parts }, whatField)), optionalPod,
		}},
		"foreign": onPods((*player).foreign, what("hook", "xdp", "tc"), flag("remove", func(s *Step) *bool { return &s.Remove })),
		"watch":   {do: (*player).watch, bare: true, args: []argument{what("state", "paused", "live")}},
		"gate":    {do: (*player).setGate, bare: true, args: []argument{what("state", "on", "off")}},

		"fail": {do: (*player).addFault, args: []argument{
			required(op),
			required(choice("error", errorNames(), func(s *Step) *string { return &s.Error })),
			optionalPod, times,
			flag("applied", func(s *Step) *bool { return &s.Applied }),
			indexes("interfaces"),
			duration("retryAfter", wait), at,
		}},
		"heal":    {do: (*player).heal},
		"hold":    {do: (*player).addHold, args: []argument{required(op), optionalPod, flag("stubborn", func(s *Step) *bool { return &s.Stubborn })}},
		"release": {do: (*player).release, bare: true, args: []argument{optionalPod, op}},
		"slow":    {do: (*player).addSlowdown, bare: true, args: []argument{required(duration("by", wait)), op, optionalPod}},
		"inject": {do: (*player).inject, args: []argument{
			required(count("call", func(s *Step) *int { return &s.Call })), what("fault", injections...), at,
		}},

		"crash":     {do: (*player).crashStep, args: []argument{after, optionalPod, at}},
		"reboot":    {do: (*player).reboot},
		"start":     {do: (*player).startStep, args: startArgs},
		"restart":   {do: (*player).startStep, args: startArgs},
		"sync":      {do: (*player).sync},
		"uninstall": {do: (*player).uninstall},

		"advance":  {do: (*player).advanceStep, bare: true, args: []argument{required(duration("by", wait))}},
		"repeat":   {do: (*player).repeat, args: []argument{required(times), required(nestedSteps("steps"))}},
		"mark":     {do: (*player).mark},
		"expect":   {do: (*player).expect, args: append([]argument{optionalPod}, expectArguments()...)},
		"converge": {do: (*player).converge},
	}
}

// Verbs returns the name of every step, sorted.
func Verbs() []string { return slices.Sorted(maps.Keys(verbs)) }
