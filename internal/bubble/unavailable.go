//go:build !go1.25 && !goexperiment.synctest

package bubble

import "testing"

// Available reports whether this Go has bubbles.
const Available = false

func run(*testing.T, func(*testing.T)) { panic(ErrUnavailable) }

func wait() { panic(ErrUnavailable) }
