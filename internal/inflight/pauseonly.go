//go:build podenroll_pause_only

package inflight

// This sets PauseOnly in the commands that this project's tests build.
func init() { PauseOnly.Store(true) }
