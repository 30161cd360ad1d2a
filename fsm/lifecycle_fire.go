package fsm

import (
	"context"
	"fmt"
	"unique"

	"github.com/qmuntal/stateless"

	"github.com/podenroll/podenroll/fsm/internal/callerr"
)

// This file runs the table and its actions on package stateless.

// firing is one cause on its way through the state machine. It is also the context in
// which guards and actions find it.
type firing struct {
	context.Context
	core *Core
	pod  *tracked
	// why is given by the caller where the cause does not tell it, and otherwise set by
	// the entry action.
	why reason
	// part is set for partFaulty.
	part string
	// failure is set for callFailed.
	failure *callerr.Failure
}

type firingKey struct{}

func (f *firing) Value(key any) any {
	if key == (firingKey{}) {
		return f
	}
	return f.Context.Value(key)
}

func firingOf(ctx context.Context) *firing { return ctx.Value(firingKey{}).(*firing) }

// stateMachine serves every pod, which stores only its State: a machine of its own
// would cost each 7 KB. It keeps no state, and never changes.
var stateMachine = newStateMachine()

func newStateMachine() *stateless.StateMachine {
	m := stateless.NewStateMachineWithExternalStorage(
		func(ctx context.Context) (stateless.State, error) { return firingOf(ctx).pod.state, nil },
		func(ctx context.Context, state stateless.State) error {
			f := firingOf(ctx)
			f.core.setState(f.pod, state.(State))
			return nil
		},
		stateless.FiringImmediate,
	)
	for _, row := range table {
		for _, from := range row.from {
			m.Configure(from).Permit(row.on, row.to, asGuards(row.guard)...)
		}
	}
	for _, entry := range onEntry {
		if entry.by == nil {
			m.Configure(entry.state).OnEntry(asAction(entry.action))
		}
		for _, on := range entry.by {
			m.Configure(entry.state).OnEntryFrom(on, asAction(entry.action))
		}
	}
	m.Configure(Attached).OnExit(asAction(leaveEnforced))
	m.Configure(Annotated).OnExit(asAction(leaveEnforced))
	return m
}

func asGuards(guard func(*tracked) bool) []stateless.GuardFunc {
	if guard == nil {
		return nil
	}
	return []stateless.GuardFunc{func(ctx context.Context, _ ...any) bool { return guard(firingOf(ctx).pod) }}
}

func asAction(do action) stateless.ActionFunc {
	return func(ctx context.Context, _ ...any) error {
		f := firingOf(ctx)
		do(f.core, f.pod, f)
		return nil
	}
}

// fire is for a cause that tells its own reason. The table must have a row for it.
func (c *Core) fire(p *tracked, on cause) { c.run(on, firing{pod: p}) }

// run takes a pod along the row of the table that a cause selects, and tells of it.
func (c *Core) run(on cause, details firing) {
	f, p := &c.firing, details.pod
	*f = details
	f.Context, f.core = context.Background(), c
	before := p.state
	if err := stateMachine.FireCtx(f, on); err != nil {
		c.broke(fmt.Errorf("pod %q: illegal transition: %w", p.uid, err))
		return
	}
	ch := change{at: c.now.Sub(c.epoch), from: before, to: p.state, why: f.why, failure: f.failure}
	if f.part != "" {
		ch.part = unique.Make(f.part)
	}
	c.tell(p, ch)
}

// setState is the one place where a pod's state changes.
func (c *Core) setState(p *tracked, state State) {
	c.census.remove(p)
	p.state = state
	p.since = c.now
	c.census.add(p)
}
