package fsm

import (
	"context"
	"fmt"
	"slices"

	"github.com/qmuntal/stateless"
)

// State is a pod's place in its lifecycle.
type State uint8

const (
	// Unmanaged pods have nothing of ours, as far as the machine knows.
	Unmanaged State = iota
	// Pending pods are wanted, and wait for a sandbox or for their attempt.
	Pending
	// Attaching pods are being inspected and set up.
	Attaching
	// Attached pods were seen enforced, and wait for their annotation.
	Attached
	// Annotated pods are enforced and say so.
	Annotated
	// Failed pods wait for a retry.
	Failed
	// Detaching pods are being torn down or, if deleted or finished, wait for
	// their sandbox to go.
	Detaching
	// Detached pods have no part left, and wait to lose their annotation.
	Detached
)

type trigger uint8

const (
	want trigger = iota
	start
	verify
	annotate
	drift
	fail
	retryDue
	unwant
	remove
	release
)

// table is the lifecycle. Every change of state is one of its rows.
var table = []struct {
	from []State
	on   trigger
	to   State
	text string
}{
	{[]State{Unmanaged, Detaching, Detached}, want, Pending, "wanted"},
	{[]State{Pending}, start, Attaching, "attempt starts"},
	{[]State{Attaching}, verify, Attached, "every part seen"},
	{[]State{Attached}, annotate, Annotated, "annotation set"},
	{[]State{Attached, Annotated}, drift, Pending, "drift"},

	{[]State{Attaching, Attached, Annotated, Detaching, Detached}, fail, Failed, "error"},
	{[]State{Failed}, retryDue, Pending, "retry"},

	{[]State{Unmanaged, Pending, Attaching, Attached, Annotated, Failed, Detached}, unwant, Detaching, "not wanted"},
	{[]State{Detaching}, remove, Detached, "every part gone"},
	{[]State{Detached}, release, Unmanaged, "annotation gone"},
}

var stateNames = [...]string{"Unmanaged", "Pending", "Attaching", "Attached", "Annotated", "Failed", "Detaching", "Detached"}

// States returns every state, in the order of the lifecycle.
func States() []State {
	return []State{Unmanaged, Pending, Attaching, Attached, Annotated, Failed, Detaching, Detached}
}

// String returns the state's name, as in its constant.
func (s State) String() string { return nameOf(stateNames[:], s) }

// MarshalText returns the state's name.
func (s State) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads a state's name.
func (s *State) UnmarshalText(text []byte) error { return parseName(stateNames[:], "state", text, s) }

func nameOf[T ~uint8](names []string, value T) string {
	if int(value) >= len(names) {
		return fmt.Sprintf("invalid(%d)", uint8(value))
	}
	return names[value]
}

func parseName[T ~uint8](names []string, kind string, text []byte, value *T) error {
	i := slices.Index(names, string(text))
	if i < 0 {
		return fmt.Errorf("unknown %s %q", kind, text)
	}
	*value = T(i)
	return nil
}

// Edge is a permitted change of state.
type Edge struct {
	From, To State
	// Trigger says in a few words what causes the change.
	Trigger string
}

// Edges returns the transition table that the machine runs on.
func Edges() []Edge {
	var edges []Edge
	for _, row := range table {
		for _, from := range row.from {
			edges = append(edges, Edge{From: from, To: row.to, Trigger: row.text})
		}
	}
	return edges
}

// stateMachine runs the table for every pod, which stores only its State: a machine of
// its own would cost each 7 KB. It keeps no state, and never changes.
var stateMachine = func() *stateless.StateMachine {
	m := stateless.NewStateMachineWithExternalStorage(
		func(ctx context.Context) (stateless.State, error) { return ctx.(*lifecycle).state, nil },
		func(ctx context.Context, state stateless.State) error {
			ctx.(*lifecycle).state = state.(State)
			return nil
		},
		stateless.FiringImmediate,
	)
	for _, row := range table {
		for _, from := range row.from {
			m.Configure(from).Permit(row.on, row.to)
		}
	}
	return m
}()

// lifecycle is the context in which the machine finds the state to work on.
type lifecycle struct {
	context.Context
	state State
}

// next returns the state that a trigger leads to.
func (l *lifecycle) next(from State, on trigger) (State, error) {
	l.state = from
	if stateMachine.FireCtx(l, on) == nil {
		return l.state, nil
	}
	text := "an unknown trigger"
	for _, row := range table {
		if row.on == on {
			text = row.text
		}
	}
	return from, fmt.Errorf("illegal transition: %q in state %v", text, from)
}
