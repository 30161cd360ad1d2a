package replay

import (
	"errors"
	"fmt"
	"slices"

	"github.com/podenroll/podenroll/internal/fault"
	"github.com/podenroll/podenroll/retry"
)

// sabotage is what a scenario does to the daemon's calls.
type sabotage struct {
	faults, holds []*rule
	slowdowns     []*rule
	traps         []*rule // crashes that wait for a call
	injections    map[int]*Step

	rules     int
	selectors []*Step // of the rules that name a pod, each once
}

// rule is a fail, hold, slow, release or crash step in force.
type rule struct {
	step   *Step
	number int
	pods   int // how many there had been when it was made

	// Of a fail step.
	effect fault.Effect
	left   int
}

func (p *player) newRule(s *Step) *rule {
	p.rules++
	if s.Pod != "" && !p.again {
		p.selectors = append(p.selectors, s)
	}
	return &rule{step: s, number: p.rules, pods: p.cluster.Len()}
}

// matches reports whether a rule is about the call. A name in it means the pod
// that had it then, and any that gets it later.
func (c *call) matches(r *rule) bool {
	s := r.step
	if s.Op != "" && s.Op != c.Op {
		return false
	}
	if s.Pod == "" {
		return true
	}
	if c.For == nil {
		return false
	}
	hadLostName := c.For.Successor != nil && c.For.Successor.Number <= r.pods
	return !hadLostName && matches(s.Pod, c.For.Name)
}

// matchesWhole and matchesInside tell the rules about a call from those about a checkpoint in it.
func (c *call) matchesWhole(r *rule) bool  { return r.step.At == 0 && c.matches(r) }
func (c *call) matchesInside(r *rule) bool { return r.step.At > 0 && c.matches(r) }

// warnOfIdleRules tells of the rules whose pod never came: likely a misspelling.
func (p *player) warnOfIdleRules() {
	for _, s := range p.selectors {
		if !p.anyMatches(s.Pod) {
			p.result.Warnings = append(p.result.Warnings, fmt.Sprintf("%s%s did nothing: %s", place(p.scenario.File, s.Line), s.Verb, p.noMatch(s.Pod)))
		}
	}
}

func (p *player) addFault(s *Step) {
	err := namedErrors[s.Error]
	if s.Duration > 0 {
		class, _ := retry.Classify(err)
		err = retry.Mark(err, class, s.Duration)
	}
	r := p.newRule(s)
	r.left = s.Times
	r.effect = fault.Effect{Err: err, Applied: s.Applied, Interfaces: s.On}
	if r.left != 0 {
		p.faults = append(p.faults, r)
	}
}

// takeFaults returns what the faults do to a call: the oldest that matches or, if
// that is for single interfaces, each that spoils one more of the pod's. The
// number stands for that set of faults, and is not zero.
func (p *player) takeFaults(c *call) (effects []fault.Effect, cause int) {
	var spoiled []int
	for _, r := range p.faults {
		on := r.effect.Interfaces
		adds := func(i int) bool { return i < c.For.Truth.Interfaces && !slices.Contains(spoiled, i) }
		if !c.matchesWhole(r) || (on != nil || effects != nil) && !slices.ContainsFunc(on, adds) {
			continue
		}
		r.left--
		effects = append(effects, r.effect)
		spoiled = append(spoiled, on...)
		cause = cause*1_000_003 + r.number // a hash
		if on == nil {
			break
		}
	}
	if effects != nil {
		p.faults = slices.DeleteFunc(p.faults, func(r *rule) bool { return r.left == 0 })
	}
	return effects, cause
}

// useFault counts one use of a fault at a checkpoint.
func (p *player) useFault(used *rule) {
	used.left--
	p.faults = slices.DeleteFunc(p.faults, func(r *rule) bool { return r.left == 0 })
}

func (p *player) heal(*Step) { p.faults = nil }

func (p *player) addHold(s *Step) { p.holds = append(p.holds, p.newRule(s)) }

func (p *player) addSlowdown(s *Step) { p.slowdowns = append(p.slowdowns, p.newRule(s)) }

// endSlowdowns lets every call take no time, also those under way.
func (p *player) endSlowdowns() {
	p.slowdowns = nil
	for p.slow.Len() > 0 {
		p.resume(p.slow.First().Value)
	}
}

func (p *player) release(s *Step) {
	if s.Op == "" && s.Pod == "" {
		p.holds = nil
	}
	r := p.newRule(s)
	for _, c := range p.hanging {
		if c.matches(r) && !c.end.Queued() {
			p.resume(c)
		}
	}
	slices.SortFunc(p.ready, func(a, b *call) int { return a.number - b.number })
}

var errInjected = errors.New("injected failure")

func (p *player) inject(s *Step) {
	if p.injections == nil {
		p.injections = map[int]*Step{}
	}
	p.injections[s.Call] = s
}
