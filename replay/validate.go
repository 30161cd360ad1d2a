package replay

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/replay/internal/cluster"
)

// The format's version and limits.
const (
	formatVersion  = 1
	maxRepeatDepth = 8
	maxSteps       = 10_000_000
	maxPods        = 100_000
	maxInterfaces  = 256
	maxVirtualTime = 366 * 24 * time.Hour

	tooDeep = "repeat is nested deeper than the limit of 8 levels"
)

// validate vets what the reader cannot see in a single value, and everything
// about a scenario that was built in Go.
func (s *Scenario) validate() *InputError {
	if s.recording.Len() > 0 {
		return nil
	}
	set := s.Settings
	if err := set.Retry.Validate(); err != nil {
		return invalid(0, "Settings.Retry: "+err.Error())
	}
	if set.Verify <= 0 || set.Timeout <= 0 || set.Workers <= 0 || set.Writers <= 0 {
		return invalid(0, "Settings: Verify, Timeout, Workers and Writers must be positive; start from DefaultSettings")
	}
	if len(s.Steps) == 0 {
		return invalid(0, "there are no steps")
	}
	if cause := s.checkPlans(); cause != "" {
		return invalid(0, cause)
	}
	_, problem := measure(s.Steps, s.vocabulary(), 0)
	return problem
}

// size is what some steps come to when every repeat is expanded. Its numbers are
// floats so that a product cannot wrap around.
type size struct{ steps, pods, time float64 }

func measure(steps []Step, words *vocabulary, depth int) (total size, problem *InputError) {
	for i := range steps {
		s := &steps[i]
		if cause := s.check(words); cause != "" {
			return total, invalid(s.Line, cause)
		}
		one := size{steps: 1}
		switch {
		case s.Verb == "create" && s.Count < 0:
			one.pods = 1
		case s.Verb == "create":
			one.pods = float64(s.Count)
		case s.Verb == "advance":
			one.time = float64(s.Duration)
		case s.Verb == "repeat" && depth == maxRepeatDepth:
			return total, invalid(s.Line, tooDeep)
		case s.Verb == "repeat":
			body, problem := measure(s.Steps, words, depth+1)
			if problem != nil {
				return total, problem
			}
			// A body that never runs counts once, which also bounds this walk.
			times := float64(s.Times)
			one = size{body.steps * max(times, 1), body.pods * times, body.time * times}
		}
		total = size{total.steps + one.steps, total.pods + one.pods, total.time + one.time}
		switch {
		case total.steps > maxSteps:
			return total, invalid(s.Line, "this makes more steps than the limit of 10 million")
		case total.pods > maxPods:
			return total, invalid(s.Line, "this makes more pods than the limit of 100,000")
		case total.time > float64(maxVirtualTime):
			return total, invalid(s.Line, "this takes virtual time past the limit of 366 days")
		}
	}
	return total, nil
}

// check returns what is wrong with a step, or "".
func (s *Step) check(words *vocabulary) string {
	v := verbs[s.Verb]
	if v == nil {
		return unknown("step", s.Verb, Verbs())
	}
	for i := range v.args {
		if a := &v.args[i]; a.required && a.valid != nil && !a.valid(s, words) {
			return fmt.Sprintf("%s needs a valid %q", s.Verb, a.name)
		}
	}
	namespace, name, _ := strings.Cut(s.Pod, "/")
	pattern := strings.Contains(s.Pod, "*")
	switch {
	case s.Pod != "" && !pattern && (namespace == "" || name == "" || strings.Contains(name, "/")):
		return fmt.Sprintf("a pod is written namespace/name, not %q", s.Pod)
	case s.Verb == "create" && pattern:
		return fmt.Sprintf("create needs a name without *, not %q; use count for several pods", s.Pod)
	case s.Verb == "create" && (s.Interfaces < 0 || s.Interfaces > maxInterfaces):
		return fmt.Sprintf("a pod has from 0 to %d interfaces, not %d", maxInterfaces, s.Interfaces)
	case s.Verb == "repeat" && s.Times < 0:
		return `repeat needs "times"`
	case s.Verb == "crash" && s.Pod != "" && s.Op == "":
		return `crash takes "pod" only with "after"`
	case s.Verb == "late-add" && (s.Age < 0 || s.Age > cluster.MaxAge):
		return fmt.Sprintf("a late ADD reaches back 0 to %d sandboxes, not %d", cluster.MaxAge, s.Age)
	case s.Verb == "inject" && s.Call < 1:
		return "calls are counted from 1"
	case s.Op == backend.OpList && s.Pod != "":
		return "a list is for no one pod"
	case len(s.On) > 0 && !perInterface(s.Op):
		return fmt.Sprintf("%s does not go by interface: only xdp and tc calls do", s.Op)
	case s.Plan != "" && !slices.Contains(words.plans, s.Plan):
		return unknown("plan", s.Plan, words.plans)
	case s.Verb == "metadata" && (s.Label+s.Annotation == "" || !isPairOrEmpty(s.Label) || !isPairOrEmpty(s.Annotation)):
		return `metadata needs a "label" or an "annotation", each written key=value`
	case s.At != 0:
		return s.checkAt()
	case s.Verb == "expect":
		return s.expect.check(s.Pod != "")
	}
	return ""
}

// checkAt returns what is wrong with a step that names a checkpoint, or "".
func (s *Step) checkAt() string {
	switch {
	case s.At < 0:
		return "checkpoints are counted from 1"
	case s.Verb == "inject" && s.What != crashBefore && s.What != failCall:
		return `at a checkpoint, the fault is crash-before or fail`
	case s.Verb != "inject" && !isStep(s.Op.Attaches()) && !isStep(s.Op.Detaches()):
		return `"at" needs the op of a step: only steps have checkpoints`
	case s.Applied:
		return `"at" and "applied" exclude each other: what comes before the checkpoint takes effect`
	}
	return ""
}

func isPairOrEmpty(text string) bool { return text == "" || strings.Index(text, "=") > 0 }

func perInterface(op backend.Op) bool {
	return op == backend.OpXDPAttach || op == backend.OpXDPDetach || op == backend.OpTCAttach || op == backend.OpTCDetach
}
