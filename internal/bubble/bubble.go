// Package bubble is testing/synctest for every Go that the module supports.
//
// Go 1.25 has the package. Go 1.24 has an earlier form of it, and only with
// GOEXPERIMENT=synctest. No other package imports testing/synctest.
package bubble

import (
	"errors"
	"testing"
)

// ErrUnavailable says what a Go without bubbles lacks.
var ErrUnavailable = errors.New("testing/synctest needs Go 1.25 or later, or Go 1.24 with GOEXPERIMENT=synctest")

// Test runs f in a new bubble, and waits for the bubble's goroutines to end. It
// skips the test unless bubbles are [Available].
func Test(t *testing.T, f func(*testing.T)) {
	t.Helper()
	SkipIfUnavailable(t)
	run(t, f)
}

// SkipIfUnavailable skips the test unless bubbles are [Available].
func SkipIfUnavailable(t testing.TB) {
	t.Helper()
	if !Available {
		t.Skip(ErrUnavailable)
	}
}

// Wait blocks until every other goroutine of the caller's bubble is durably
// blocked.
func Wait() { wait() }
