package replay

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
)

// expectation is the arguments of an expect step.
type expectation struct {
	wanted map[string]string // by the name of a fact
	calls  []callBounds
}

type callBounds struct {
	op          backend.Op
	least, most int
}

func (b callBounds) String() string {
	switch {
	case b.least == b.most:
		return strconv.Itoa(b.least)
	case b.most == math.MaxInt:
		return fmt.Sprintf("{min: %d}", b.least)
	}
	return fmt.Sprintf("{min: %d, max: %d}", b.least, b.most)
}

// fact is a key of expect: how its value is read, and how the truth is found.
// Both are text. The pod is nil unless ofPod is set.
type fact struct {
	name  string
	ofPod bool
	read  func(r *reader, n *yaml.Node) string
	find  func(p *player, pod *pod) string
}

func truthValue(name string, ofPod bool, find func(*player, *pod) bool) fact {
	return fact{
		name, ofPod,
		func(r *reader, n *yaml.Node) string { return strconv.FormatBool(r.bool(n)) },
		func(p *player, pod *pod) string { return strconv.FormatBool(find(p, pod)) },
	}
}

// wordSet is a fact that is a list of words, in any order.
func wordSet(name string, ofPod bool, words func(*vocabulary) []string, find func(*player, *pod) []string) fact {
	setText := func(values []string) string { return listText(slices.Compact(slices.Sorted(slices.Values(values)))) }
	return fact{
		name, ofPod,
		func(r *reader, n *yaml.Node) string {
			return setText(r.list(n, func(n *yaml.Node) string { return r.word(n, "word in "+name, words(r.words)) }))
		},
		func(p *player, pod *pod) string { return setText(find(p, pod)) },
	}
}

var facts = []fact{
	{
		"state", true,
		func(r *reader, n *yaml.Node) string { return r.word(n, "state", stateNames()) },
		func(p *player, pod *pod) string { return p.status(pod).State.String() },
	},
	{"failedAt", true, func(r *reader, n *yaml.Node) string { return r.word(n, "op", r.words.ops) }, (*player).failedAt},
	truthValue("annotated", true, func(_ *player, pod *pod) bool { return pod.Annotated() }),
	truthValue("enforced", true, func(p *player, pod *pod) bool { return p.probe(pod, pod.Object.Plan) }),
	wordSet("has", true, func(v *vocabulary) []string { return v.parts }, (*player).partsInPlace),
	wordSet("would", true, func(v *vocabulary) []string { return v.ops }, (*player).would),
	wordSet("unused", false, func(v *vocabulary) []string { return v.plans }, func(p *player, _ *pod) []string { return p.unused }),
	{"program", true, (*reader).text, (*player).programOf},
	truthValue("clean", true, func(_ *player, pod *pod) bool { return pod.Truth.Clean }),
	truthValue("foreign", true, func(_ *player, pod *pod) bool { return pod.Truth.XDP.Foreign+pod.Truth.TC.Foreign > 0 }),
	truthValue("ready", true, func(p *player, pod *pod) bool { return p.oracle.Ready(pod.Pod) }),
	truthValue("warned", true, func(p *player, pod *pod) bool { return p.oracle.Warned(pod.Pod) }),
	{"answer", true, func(r *reader, n *yaml.Node) string { return r.word(n, "answer", answers) }, func(_ *player, pod *pod) string { return pod.answer }},
	truthValue("started", true, func(_ *player, pod *pod) bool { return pod.Truth.Running && !pod.Sandbox(0).Held }),
	truthValue("running", false, func(p *player, _ *pod) bool { return p.daemon != nil }),
	{"leftovers", false, func(r *reader, n *yaml.Node) string { return strconv.Itoa(r.count(n)) }, (*player).leftovers},
	{"lateChecks", false, func(r *reader, n *yaml.Node) string { return strconv.Itoa(r.count(n)) }, (*player).countLateChecks},
}

// How a pod's last ADD stands.
const (
	answerWaiting  = "waiting"
	answerEnforced = "enforced"
	answerRefused  = "refused"
)

var answers = []string{answerWaiting, answerEnforced, answerRefused}

func stateNames() (names []string) {
	for _, state := range fsm.States() {
		names = append(names, state.String())
	}
	return names
}

func expectArguments() (args []argument) {
	ensure := func(s *Step) *expectation {
		if s.expect == nil {
			s.expect = &expectation{wanted: map[string]string{}}
		}
		return s.expect
	}
	for _, f := range facts {
		args = append(args, argument{
			name: f.name,
			read: func(r *reader, n *yaml.Node, s *Step) { ensure(s).wanted[f.name] = f.read(r, n) },
			write: func(s *Step) string {
				if s.expect == nil || s.expect.wanted[f.name] == "" {
					return ""
				}
				if f.name == "program" {
					return quote(s.expect.wanted[f.name])
				}
				return s.expect.wanted[f.name]
			},
		})
	}
	return append(args, argument{
		name: "calls",
		read: func(r *reader, n *yaml.Node, s *Step) { ensure(s).calls = r.calls(n) },
		write: func(s *Step) string {
			var pairs []string
			if s.expect != nil {
				for _, b := range s.expect.calls {
					pairs = append(pairs, fmt.Sprintf("%s: %v", b.op, b))
				}
			}
			return "{" + strings.Join(pairs, ", ") + "}"
		},
	})
}

func (r *reader) calls(n *yaml.Node) (all []callBounds) {
	keys := make([]key, len(r.words.ops))
	for i, op := range r.words.ops {
		keys[i] = key{op, func(n *yaml.Node) {
			b := callBounds{op: backend.Op(op), most: math.MaxInt}
			if n.Kind != yaml.MappingNode {
				b.least = r.count(n)
				b.most = b.least
			} else {
				r.keys(n, "bound", []key{
					{"min", func(n *yaml.Node) { b.least = r.count(n) }},
					{"max", func(n *yaml.Node) { b.most = r.count(n) }},
				})
				if len(n.Content) == 0 || b.least > b.most {
					r.fail(n, "bounds need a min, a max, or a min that is at most the max")
				}
			}
			all = append(all, b)
		}}
	}
	r.keys(n, "op", keys)
	if len(all) == 0 {
		r.fail(n, "calls names no op")
	}
	return all
}

// check returns what is wrong with an expectation, or "".
func (e *expectation) check(hasPod bool) string {
	if e == nil {
		return "expect has nothing to check"
	}
	for _, f := range facts {
		switch _, given := e.wanted[f.name]; {
		case given && f.ofPod && !hasPod:
			return fmt.Sprintf(`%q is about a pod, so expect needs "pod"`, f.name)
		case given && !f.ofPod && hasPod:
			return fmt.Sprintf(`%q is about the whole node: put it in an expect without "pod"`, f.name)
		}
	}
	return ""
}
