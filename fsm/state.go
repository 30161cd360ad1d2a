package fsm

import (
	"fmt"
	"slices"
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
	// Attached pods were seen enforced, and wait for their annotation. One that is
	// [Pod.RuntimeOnly] stays here.
	Attached
	// Annotated pods are enforced and say so. With [Config.NoAnnotation] they are only enforced.
	Annotated
	// Failed pods wait for a retry.
	Failed
	// Detaching pods are being torn down or, if deleted or finished, wait for
	// their sandbox to go.
	Detaching
	// Detached pods have no part left, and wait to lose their annotation.
	Detached
)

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
