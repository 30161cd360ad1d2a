package replay

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/fake"
	"github.com/podenroll/podenroll/fsm"
)

// Options say where and how a scenario is played. The zero Options play it on the
// simulated kernel.
type Options struct {
	// World makes the node for one play, which closes it. Nil means a
	// [fake.Kernel]. A recording needs none.
	World func() (backend.World, error)
	// OnEvent, if set, sees everything that happens, in order.
	OnEvent func(Event)
	// Record, if positive, turns on each daemon's flight recorder, with room for
	// that many inputs.
	Record int
	// Quiesce, if set, makes the play run a concurrent [fsm.Machine] and not its
	// bare core, with events sent from several goroutines. It must return once
	// every other goroutine is blocked: play in a testing/synctest bubble, and
	// pass synctest.Wait.
	Quiesce func()
}

// epoch is when virtual time begins.
var epoch = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

// Play runs a scenario until its end, or until an expectation or a guarantee
// fails, which the report tells. An error means that it could not run: it is an
// [*InputError], the world has failed, or ctx has ended.
func Play(ctx context.Context, s *Scenario, options Options) (Report, error) {
	if problem := s.validate(); problem != nil {
		problem.File = s.File
		return Report{}, problem
	}
	if s.recording.Len() > 0 {
		return playRecording(ctx, s, options)
	}
	p, err := play(ctx, s, options)
	return p.result, err
}

// play runs the steps of a valid scenario.
func play(ctx context.Context, s *Scenario, options Options) (*player, error) {
	size, _ := measure(s.Steps, 0) // it is valid
	p := &player{
		ctx: ctx, scenario: s, options: options, process: process{program: "v1", audit: size.pods <= maxAudited},
		random:  rand.New(rand.NewPCG(s.Seed, 0)),
		cluster: cluster{byName: map[string]*pod{}, byUID: map[string]*pod{}, unclean: map[*pod]bool{}},
	}
	p.addresses.holders = map[netip.Addr]int{}
	p.checker = newChecker(p)
	if options.World == nil {
		p.world = fake.NewKernel()
	} else if p.world, p.err = options.World(); p.err != nil {
		return p, p.err
	}
	p.runtime, _ = p.world.(backend.RuntimeWorld)
	p.play()
	p.result.Elapsed = p.now
	return p, p.err
}

// player is everything around the daemon: the cluster, the node, and time.
type player struct {
	ctx      context.Context
	scenario *Scenario
	options  Options
	world    backend.World
	runtime  backend.RuntimeWorld // the same, or nil if it is none
	checker  *checker
	random   *rand.Rand

	now    time.Duration
	line   int
	again  bool // a repeat has run this step before
	result Report
	err    error

	callsBeforeConverge int

	cluster
	process
	calls
	sabotage
}

func (p *player) play() {
	defer func() {
		p.stop()
		if err := p.world.Close(); err != nil {
			p.err = errors.Join(p.err, fmt.Errorf("cleaning up: %w", err))
		}
	}()
	// Calls are counted from the first step, so the list at start is none.
	p.start(true)
	p.settle()
	p.result.Calls, p.total = 0, counts{}
	if p.run(p.scenario.Steps); !p.ended() {
		p.warnOfIdleRules()
	}
}

func (p *player) ended() bool { return p.result.Failure != nil || p.err != nil }

// must ends the play if the world has failed.
func (p *player) must(err error) {
	if err != nil && !p.ended() {
		p.err = fmt.Errorf("%s%w", place(p.scenario.File, p.line), err)
	}
}

// refuse ends the play at a limit that only playing it shows to be passed.
func (p *player) refuse(cause string) {
	if !p.ended() {
		p.err = &InputError{File: p.scenario.File, Line: p.line, Cause: cause}
	}
}

func (p *player) warnOnce(cause string) {
	if warning := place(p.scenario.File, p.line) + cause; !slices.Contains(p.result.Warnings, warning) {
		p.result.Warnings = append(p.result.Warnings, warning)
	}
}

// fail ends the play with a failure. The pod may be nil.
func (p *player) fail(pod *pod, f Failure) {
	if p.ended() {
		return
	}
	f.File, f.Line, f.At = p.scenario.File, p.line, p.now
	if pod != nil {
		f.Pod, f.History = pod.name, pod.history()
	}
	p.result.Failure = &f
}

// emit tells of an event. The pod may be nil.
func (p *player) emit(pod *pod, e Event) {
	e.At = p.now
	p.options.emit(pod, &e)
}

func (o *Options) emit(pod *pod, e *Event) {
	if pod != nil {
		e.Pod, e.UID = pod.name, pod.uid
		if !e.Routine() {
			pod.recent.add(e)
		}
	}
	if o.OnEvent != nil {
		o.OnEvent(*e)
	}
}

func (p *player) run(steps []Step) {
	for i := range steps {
		if p.must(p.ctx.Err()); p.ended() {
			return
		}
		s := &steps[i]
		p.line = s.Line
		p.emit(nil, Event{Kind: EventStep, Step: s, Again: p.again})
		if s.Verb != "repeat" {
			p.result.Steps++
		}
		if v := verbs[s.Verb]; v.do != nil {
			v.do(p, s)
		} else {
			for _, pod := range p.selected(s.Pod) {
				v.each(p, s, pod)
			}
		}
		p.settle()
	}
}

func (p *player) repeat(s *Step) {
	outer := p.again
	for i := 0; i < s.Times && !p.ended(); i++ {
		p.again = outer || i > 0
		p.run(s.Steps)
	}
	p.again = outer
}

func (p *player) advanceStep(s *Step) { p.advance(s.Duration) }

// advance moves time from deadline to deadline.
func (p *player) advance(by time.Duration) {
	// Only converge steps can get here: the others are added up before the play.
	if p.now+by > 2*maxVirtualTime {
		p.refuse("this takes virtual time far past the limit of 366 days")
	}
	for end := p.now + by; p.now < end && !p.ended(); {
		next := end
		if p.daemon != nil {
			if deadline := p.daemon.deadline(); !deadline.IsZero() {
				next = min(next, deadline.Sub(epoch))
			}
		}
		if next <= p.now {
			p.checker.violated(nil, "convergence", "the machine has a deadline that is due, and does nothing about it")
			return
		}
		// The checker has deadlines too: the times by which the machine must act.
		p.now = p.checker.nextDeadline(p.nextSlowEnd(next))
		if p.daemon != nil {
			p.daemon.advance(epoch.Add(p.now))
			p.absorb()
			p.collect()
			p.endSlowCalls()
		}
		p.settle()
		p.must(p.ctx.Err())
	}
}

// settle runs all the work that is due at this instant.
func (p *player) settle() {
	p.deliver()
	for start := p.result.Calls; p.daemon != nil && !p.ended(); {
		if !p.proceed() {
			break
		}
		if p.result.Calls-start > 100*(len(p.pods)+1) {
			p.checker.violated(nil, "backoff-holds", "the machine calls without end while no time passes")
		}
	}
	p.checker.atRest()
}

// absorb takes in what the daemon has to tell.
func (p *player) absorb() {
	out, err := p.daemon.drain()
	if err != nil {
		p.checker.violated(nil, "lifecycle", err.Error())
	}
	for _, id := range out.Expired {
		p.expire(id)
	}
	for i := range out.Transitions {
		t := &out.Transitions[i]
		if pod := p.known(t.Pod.UID); pod != nil {
			p.emit(pod, transitionEvent(t, epoch))
			p.checker.transition(pod, t)
		}
	}
	for i := range out.Notices {
		if pod := p.byUID[out.Notices[i].Pod.UID]; pod != nil {
			p.checker.notice(pod, &out.Notices[i])
		}
	}
	for i := range out.Answers {
		if pod := p.known(out.Answers[i].Pod.UID); pod != nil {
			p.checker.answered(pod, &out.Answers[i])
		}
	}
	p.checker.absorbed()
}

// known returns the pod that the daemon speaks of.
func (p *player) known(uid string) *pod {
	pod := p.byUID[uid]
	if pod == nil {
		p.checker.violated(nil, "not-ours-untouched", fmt.Sprintf("the machine acts on %q, which is the UID of no pod", uid))
	}
	return pod
}

// status returns the machine's opinion of a pod.
func (p *player) status(pod *pod) fsm.Status {
	if p.daemon == nil {
		return fsm.Status{}
	}
	return p.daemon.status(pod.uid)
}
