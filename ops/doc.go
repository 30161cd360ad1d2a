// Package ops gives a daemon what its operators need, with one call each. [Mount] serves
// metrics, readiness, the status and the flight recorder, as "podenroll status" and
// "podenroll record" expect them. [SaveRecordings] keeps the recording on disk, for after a crash.
//
// docs/reference/operations.md and recordings.md are the manual. For a single handler or collector, see package metrics.
package ops
