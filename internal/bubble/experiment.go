//go:build !go1.25 && goexperiment.synctest

package bubble

import (
	"testing"
	"testing/synctest"
)

// Available reports whether this Go has bubbles.
const Available = true

// run makes f a subtest, so that its context and its cleanups are inside the
// bubble, as they are with synctest.Test.
func run(t *testing.T, f func(*testing.T)) {
	synctest.Run(func() { t.Run("bubble", f) })
	if t.Failed() {
		t.FailNow()
	}
}

func wait() { synctest.Wait() }
