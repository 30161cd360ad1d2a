// Package callerr turns the error of a call into what the machine decides by.
package callerr

import (
	"cmp"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/retry"
)

// ErrPodGone is exported by package fsm.
var ErrPodGone = errors.New("the pod no longer exists")

// Failure is a call's error, classified. It never changes once it is made.
type Failure struct {
	Op    backend.Op
	Err   error
	Class retry.Class
	// After is the wait that a server has asked for, or zero.
	After time.Duration
}

// Classify returns nil for a nil error. The classifier and the error's methods are
// the host's code, so a panic in them becomes the error.
func Classify(classify retry.Classifier, op backend.Op, err error) (f *Failure) {
	if err == nil {
		return nil
	}
	defer func() {
		if value := recover(); value != nil {
			f = &Failure{Op: op, Err: NewPanic(fmt.Sprint(value)), Class: retry.Unclassified}
		}
	}()
	_ = err.Error() // so that it panics here, if it does
	if sorted := backend.Join(err); sorted != nil {
		err = sorted
	}
	class, after := classify(err)
	return &Failure{Op: op, Err: err, Class: class, After: after}
}

// NotFound reports whether the call has shown that the pod has no such sandbox.
func (f *Failure) NotFound() bool {
	return errors.Is(f.Err, backend.ErrNoSandbox) || errors.Is(f.Err, backend.ErrConflict)
}

// PodGone reports whether a write has shown that the pod has no API object.
func (f *Failure) PodGone() bool { return errors.Is(f.Err, ErrPodGone) }

// Part returns the name of the part whose attach or detach has failed, or "".
func (f *Failure) Part() string { return cmp.Or(f.Op.Attaches(), f.Op.Detaches()) }

// Permanent reports whether fast retries are of no use.
func (f *Failure) Permanent() bool { return f.Class == retry.Permanent }

// Panic is a recovered panic. The stack is not in its text, which must not vary.
type Panic struct {
	text  string
	Stack string
}

// NewPanic must be called on the goroutine that has recovered.
func NewPanic(value string) *Panic {
	return &Panic{text: "panic: " + value, Stack: string(debug.Stack())}
}

func (p *Panic) Error() string { return p.text }
