//go:build !go1.25

package proptest

// canRunShell reports whether rapid can run a property in a synctest bubble.
const canRunShell = false
