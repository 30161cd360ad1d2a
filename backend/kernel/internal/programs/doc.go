// Package programs holds the daemon's BPF programs, and tells whether one that
// was found on a hook is the daemon's.
package programs
