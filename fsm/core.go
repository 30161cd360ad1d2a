package fsm

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/clock"
	"github.com/podenroll/podenroll/fsm/internal/sched"
	"github.com/podenroll/podenroll/fsm/internal/tape"
	"github.com/podenroll/podenroll/retry"
)

// Core makes every decision, and does nothing: it has no goroutine, lock, I/O
// or clock. The same inputs always give the same outputs. It is for tests,
// simulators and hosts with an event loop of their own; a daemon wants a
// [Machine].
//
// After each input the driver takes calls from [Core.Next] until there is none,
// starts each at once, and hands every result to [Core.Done], also that of an
// expired call. It then reads [Core.Drain], and calls [Core.Advance] when
// [Core.Deadline] comes. Time must not run backwards.
type Core struct {
	settings Settings
	fastTime time.Duration
	classify retry.Classifier
	random   func() float64

	noAnnotation, observing bool

	epoch, now time.Time
	pods       map[string]*tracked
	roster     []*tracked           // the same pods, in no order: it is far quicker to go through
	names      map[podName]*tracked // of the pods that are listed
	lastSerial uint64
	census     census
	// planHolders counts the pods that hold each named plan.
	planHolders map[string]int

	synced, uninstalling bool
	listing              listing

	timers  clock.Queue[*tracked]
	lanes   sched.Lanes[*tracked]
	workers sched.Workers
	writers sched.Writers[*tracked]
	calls   inflightCalls

	// These are reused, so that a transition, a call and a result cost no allocation.
	nextCall Call
	firing   firing
	outcome  outcome

	out Output
	// transitionsUnread tells that nobody wants those of out.
	transitionsUnread bool
	counters          counters
	recorder          *recorder
	whyUnwanted       map[string]string // by UID, for the recorder alone
	err               error
}

// Output is what a [Core] has to tell.
type Output struct {
	// Transitions and Notices are in the order in which they happened.
	Transitions []Transition
	Notices     []Notice
	// Expired has the IDs of the calls that have timed out. Cancel their
	// contexts. Until such a call's result is in, its pod gets no other call to
	// the same backend or annotator.
	Expired []uint64
	// Answers end calls of [Core.Enroll].
	Answers []Answer
	// Sessions are those that [Call.DoOn] has opened, and that have ended. Close them.
	Sessions []backend.Session
}

// NewCore returns a Core that knows no pod.
func NewCore(config CoreConfig, now time.Time) (*Core, error) {
	settings := config.Settings.WithDefaults()
	if err := cmp.Or(settings.validate(), notNegative("Record", config.Record)); err != nil {
		return nil, err
	}
	c := &Core{
		settings: settings,
		fastTime: settings.Retry.FastTime(),
		classify: config.Classify,
		random:   config.Rand,
		epoch:    now,
		now:      now,
		pods:     map[string]*tracked{},
		names:    map[podName]*tracked{},
		workers:  sched.NewWorkers(settings.Workers),
		calls:    inflightCalls{byID: map[uint64]*inflightCall{}},
		writers:  sched.NewWriters[*tracked](settings.Writers),

		noAnnotation: config.NoAnnotation,
		observing:    config.Observe,
		planHolders:  map[string]int{},
	}
	if c.classify == nil {
		c.classify = retry.Classify
	}
	if c.random == nil {
		c.random = rand.New(rand.NewPCG(1, 1)).Float64
	}
	if config.Record > 0 {
		c.recorder = &recorder{size: config.Record, ring: tape.NewRing(config.Record, c.snapshot())}
	}
	return c, nil
}

// Drain returns what has happened since the last Drain. The slices are valid
// until the Core's next input.
func (c *Core) Drain() Output {
	if !c.hasOutput() {
		return Output{}
	}
	out := c.out
	c.out = Output{
		Transitions: out.Transitions[:0], Notices: out.Notices[:0], Expired: out.Expired[:0], Answers: out.Answers[:0], Sessions: out.Sessions[:0],
	}
	return out
}

func (c *Core) hasOutput() bool {
	return len(c.out.Transitions)+len(c.out.Notices)+len(c.out.Expired)+len(c.out.Answers)+len(c.out.Sessions) > 0
}

// Err returns the first illegal transition or unknown result. Either is a bug,
// in the Core or in its driver, after which the Core should be dropped.
func (c *Core) Err() error { return c.err }

// Advance tells the Core the time, and lets everything that is due happen.
func (c *Core) Advance(now time.Time) {
	c.open(now)
	fired := false
	for {
		call, pod := c.calls.timeouts.First(), c.timers.First()
		switch {
		case call != nil && c.due(call.Deadline()) && (pod == nil || !pod.Deadline().Before(call.Deadline())):
			c.expire(call.Value)
		case pod != nil && c.due(pod.Deadline()):
			c.schedule(pod.Value)
		default:
			if fired {
				c.recordEvent(tape.Tick, "")
			}
			return
		}
		fired = true
	}
}

// Deadline returns the time at which [Core.Advance] and [Core.Next] must be
// called even if nothing else happens. It is zero if there is none.
func (c *Core) Deadline() time.Time {
	var deadline time.Time
	if first := c.timers.First(); first != nil {
		deadline = first.Deadline()
	}
	if first := c.calls.timeouts.First(); first != nil {
		deadline = earliest(deadline, first.Deadline())
	}
	return earliest(deadline, c.nextBackendCall())
}

// open begins an input.
func (c *Core) open(now time.Time) {
	if now.After(c.now) {
		c.now = now
	}
	if c.recorder != nil {
		c.recorder.open(c)
	}
}

func (c *Core) broke(err error) {
	if c.err == nil {
		c.err = fmt.Errorf("fsm: %w", err)
	}
}

// draw returns a random number for the jitter.
func (c *Core) draw() float64 {
	if c.settings.Retry.Jitter == 0 {
		return 0
	}
	random := c.random()
	if !(random >= 0 && random < 1) {
		random = 0.5
	}
	if c.recorder != nil {
		c.recorder.draws = append(c.recorder.draws, random)
	}
	return random
}

// due reports whether a time is set and has come.
func (c *Core) due(t time.Time) bool { return !t.IsZero() && !t.After(c.now) }

// earliest returns the earlier of two times, where zero means never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// latest returns the later of two times, where zero means no bound.
func latest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.After(a) {
		return b
	}
	return a
}
