//go:build go1.25

package bubble

import (
	"testing"
	"testing/synctest"
)

// Available reports whether this Go has bubbles.
const Available = true

func run(t *testing.T, f func(*testing.T)) {
	t.Helper()
	synctest.Test(t, f)
}

func wait() { synctest.Wait() }
