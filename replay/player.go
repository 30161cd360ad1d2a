package replay

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/fake"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/replay/internal/cluster"
	"github.com/podenroll/podenroll/replay/internal/oracle"
)

// Options say where and how a scenario is played. The zero Options play it on the
// simulated kernel.
type Options struct {
	// World makes the node for one play, which closes it. Nil means a
	// [fake.Kernel]. A recording needs none.
	World func() (backend.World, error)
	// Steps puts steps of your own behind names in the scenario's plans. Each function is
	// called once for a play.
	Steps map[string]func() backend.StepKit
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

func (o *Options) newWorld() (backend.World, error) {
	if o.World == nil {
		return fake.NewKernel(), nil
	}
	return o.World()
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
	size, _ := measure(s.Steps, s.vocabulary(), 0) // it is valid
	p := &player{
		ctx: ctx, scenario: s, options: options, cluster: cluster.New(), random: rand.New(rand.NewPCG(s.Seed, 0)),
		process: process{program: "v1", observing: s.Observe, selfCheck: size.pods <= maxSelfChecked},
	}
	var err error
	p.world, err = options.newWorld()
	if err != nil {
		return p, err
	}
	p.runtime, _ = p.world.(backend.RuntimeWorld)
	if err := p.preparePlans(); err != nil {
		return p, errors.Join(fmt.Errorf("%s%w", place(s.File, 0), err), p.world.Close())
	}
	p.oracle = oracle.New(oracle.Config{
		Plans: p.plans, NoAnnotation: s.NoAnnotation,
		Cluster: p.cluster, Settings: s.Settings, Horizon: maxVirtualTime, RuntimeWorld: p.runtime != nil, Report: p.failGuarantee,
	})
	p.play()
	p.result.Elapsed = p.now
	return p, p.err
}

// player carries out the steps. It drives the daemon, the cluster, the world and time,
// and tells the oracle of all that happens.
type player struct {
	ctx      context.Context
	scenario *Scenario
	options  Options
	world    backend.World
	runtime  backend.RuntimeWorld // the same, or nil if it is none
	cluster  *cluster.Cluster
	pods     []*pod // by their number in the cluster, less one
	oracle   *oracle.Oracle
	random   *rand.Rand

	now    time.Duration
	line   int
	again  bool // a repeat has run this step before
	result Report
	err    error

	callsBeforeConverge int

	host
	gatekeeping
	planning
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
	p.result.Calls = 0
	p.total = counts{}
	p.run(p.scenario.Steps)
	if !p.ended() {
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
	f.File = p.scenario.File
	f.Line = p.line
	f.At = p.now
	if pod != nil {
		f.Pod = pod.Name
		f.History = pod.log.history()
	}
	p.result.Failure = &f
}

// lifecycle stands as the guarantee for an error of the machine itself.
const lifecycle oracle.Guarantee = "lifecycle"

func (p *player) failGuarantee(v oracle.Violation) {
	f := Failure{Guarantee: string(v.Guarantee), Message: v.Message}
	if v.Wanted != nil {
		f.Diff = diff(v.Wanted, v.Found)
	}
	p.fail(p.pod(v.Pod), f)
}

// violated is for a daemon that cannot be driven any further.
func (p *player) violated(guarantee oracle.Guarantee, message string) {
	p.failGuarantee(oracle.Violation{Guarantee: guarantee, Message: message})
}

// emit tells of an event. The pod may be nil.
func (p *player) emit(pod *pod, e Event) {
	e.At = p.now
	var log *podLog
	if pod != nil {
		log = &pod.log
	}
	p.options.emit(log, &e)
}

func (o *Options) emit(log *podLog, e *Event) {
	if log != nil {
		e.Pod = log.name
		e.UID = log.uid
		if !e.Routine() {
			log.add(e)
		}
	}
	if o.OnEvent != nil {
		o.OnEvent(*e)
	}
}

func (p *player) run(steps []Step) {
	for i := range steps {
		p.must(p.ctx.Err())
		if p.ended() {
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
			for _, pod := range p.selectPods(s.Pod) {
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

// status returns the machine's opinion of a pod.
func (p *player) status(pod *pod) fsm.Status {
	if p.daemon == nil {
		return fsm.Status{}
	}
	return p.daemon.Status(pod.UID)
}
