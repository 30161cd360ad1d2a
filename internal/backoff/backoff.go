// Package backoff counts failures, and tells how long to wait after each. It
// reads no clock and draws no random number, so a replay waits alike.
package backoff

import "time"

// Backoff is the count of an operation's failures in a row. The count is never
// negative. The zero Backoff has seen no failure.
type Backoff struct {
	failures int
}

// Failure is what is known of one failure. The zero Failure is an ordinary one.
type Failure struct {
	// Permanent skips the fast retries: the wait is the policy's Period.
	Permanent bool
	// RetryAfter is the least wait that a server asked for. Jitter does not
	// shorten it.
	RetryAfter time.Duration
}

// Restore returns a Backoff that has seen the given number of failures. A
// negative number counts as none.
func Restore(failures int) Backoff { return Backoff{failures: max(failures, 0)} }

// Failures returns the number of failures since the last [Backoff.Reset].
func (b Backoff) Failures() int { return b.failures }

// Reset forgets all failures.
func (b *Backoff) Reset() { b.failures = 0 }

// Next counts a failure, and returns the wait before the next attempt. random is
// a number in [0, 1), for the jitter.
func (b *Backoff) Next(policy Policy, failure Failure, random float64) time.Duration {
	b.failures++
	wait := Wait(policy, b.failures)
	if failure.Permanent {
		wait = policy.Period
	}
	return max(Spread(policy, wait, random), failure.RetryAfter)
}
