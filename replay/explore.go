package replay

import (
	"context"
	"fmt"
	"slices"
)

// ExploreOptions say how far [Explore] goes.
type ExploreOptions struct {
	// Options are those of each play.
	Options Options
	// MaxSize skips a scenario that has more steps and calls than this, together:
	// the work grows with the cube. Zero means no limit.
	MaxSize int
	// Progress, if set, is called after each variant, with the number that have
	// run and an estimate of how many will.
	Progress func(done, estimate int)
}

// Exploration tells what [Explore] did.
type Exploration struct {
	// Calls is the number of calls that the scenario makes undisturbed.
	Calls int
	// Skipped tells that it is too large, or is a recording, which has no world
	// to disturb.
	Skipped bool
	// Variants counts the plays with one or two faults.
	Variants int
	// Failure is the first guarantee that failed, if any did, and Failing the
	// scenario that shows it.
	Failure *Failure
	Failing *Scenario
}

// Explore plays a scenario again and again: with a crash before each call, with a
// crash after it, with the call failing, and with the call failing after it has
// taken effect; with a crash and a failure at each checkpoint inside a step; singly,
// and then in all pairs. After such a crash a new daemon starts at once.
//
// The scenario's expectations no longer apply, and are left out. Each variant
// must keep the guarantees, and converge at its end.
func Explore(ctx context.Context, s *Scenario, options ExploreOptions) (Exploration, error) {
	if s.recording.Len() > 0 {
		return Exploration{Skipped: true}, nil
	}
	if problem := s.validate(); problem != nil {
		problem.File = s.File
		return Exploration{}, problem
	}
	e := &explorer{ctx: ctx, base: *s, options: options}
	e.base.Steps = append(withoutExpectations(s.Steps), NewStep("converge"))
	undisturbed := e.play()
	e.result.Calls = undisturbed.calls
	if e.stopped() {
		return e.result, e.err
	}
	n := e.result.Calls
	if options.MaxSize > 0 && e.steps+n > options.MaxSize {
		e.result.Skipped = true
		return e.result, nil
	}
	kinds := len(injections)
	e.estimate = kinds*n + kinds*kinds*n*(n-1)/2

	// The singles go first, so that a failure is shown with as few faults as
	// it needs. Each tells how many calls there are for a second fault.
	type single struct {
		step Step
		course
	}
	var singles []single
	e.each(1, undisturbed, func(first Step) { singles = append(singles, single{first, e.play(first)}) })
	e.estimate = e.result.Variants
	for _, first := range singles {
		e.each(first.step.Call+1, first.course, func(Step) { e.estimate++ })
	}
	for _, first := range singles {
		e.each(first.step.Call+1, first.course, func(second Step) { e.play(first.step, second) })
	}
	return e.result, e.err
}

type explorer struct {
	ctx      context.Context
	base     Scenario
	options  ExploreOptions
	estimate int
	steps    int // of the last play, without the one that ends it
	result   Exploration
	err      error
}

func (e *explorer) stopped() bool { return e.err != nil || e.result.Failure != nil }

// course is where a play can be disturbed.
type course struct {
	// calls counts those before its last step.
	calls int
	// checkpoints has, by a call's number, how many it has reached.
	checkpoints map[int]int
}

// each visits every fault at every call of a course, from one on.
func (e *explorer) each(from int, in course, visit func(Step)) {
	for call := from; call <= in.calls; call++ {
		for at := 0; at <= in.checkpoints[call]; at++ {
			faults := injections
			if at > 0 {
				faults = []string{crashBefore, failCall}
			}
			for _, fault := range faults {
				if e.stopped() {
					return
				}
				step := NewStep("inject")
				step.Call = call
				step.What = fault
				step.At = at
				visit(step)
			}
		}
	}
}

// play runs one variant.
func (e *explorer) play(faults ...Step) course {
	variant := e.base
	variant.Steps = slices.Concat(faults, e.base.Steps)
	p, err := play(e.ctx, &variant, e.options.Options)
	if err != nil {
		e.err = err
		return course{}
	}
	if len(faults) > 0 {
		e.result.Variants++
		if e.options.Progress != nil {
			e.options.Progress(e.result.Variants, max(e.estimate, e.result.Variants))
		}
	}
	if p.result.Failure != nil {
		variant.Name = fmt.Sprintf("a variant of %s that breaks %s", e.base.File, p.result.Failure.Guarantee)
		e.result.Failure = p.result.Failure
		e.result.Failing = &variant
	}
	e.steps = p.result.Steps - 1
	return course{p.callsBeforeConverge, p.checkpoints}
}

func withoutExpectations(steps []Step) []Step {
	var kept []Step
	for _, s := range steps {
		s.Steps = withoutExpectations(s.Steps)
		if s.Verb != "expect" && (s.Verb != "repeat" || len(s.Steps) > 0) {
			kept = append(kept, s)
		}
	}
	return kept
}
