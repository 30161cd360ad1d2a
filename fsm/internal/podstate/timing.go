package podstate

import (
	"time"

	"github.com/podenroll/podenroll/internal/backoff"
	"github.com/podenroll/podenroll/retry"
)

// Timing is when a pod's next attempt or check begins.
type Timing struct {
	backoff backoff.Backoff
	// dueAt is zero while one is under way, and if none is to come.
	dueAt time.Time
	// steadySince is when the pod was last seen to reach its goal. It is zero if it has
	// not since the goal changed.
	steadySince time.Time
	// checkBy is the deadline of the next check. It is zero once that has been missed.
	checkBy time.Time
	// hinted tells that something may have changed since the last pass began.
	hinted bool
}

// Failures returns the count that the backoff goes by.
func (t *Timing) Failures() int { return t.backoff.Failures() }

// DueAt returns the time of the next attempt or check, or zero.
func (t *Timing) DueAt() time.Time { return t.dueAt }

// CheckBy returns the deadline of the next check, or zero.
func (t *Timing) CheckBy() time.Time { return t.checkBy }

// SettledWithin reports whether the pod reached its goal less than a period ago.
func (t *Timing) SettledWithin(now time.Time, period time.Duration) bool {
	return !t.steadySince.IsZero() && now.Sub(t.steadySince) < period
}

// SetDue sets the time of the next attempt or check.
func (t *Timing) SetDue(at time.Time) { t.dueAt = at }

// ClearDue is for when that begins, or none is needed.
func (t *Timing) ClearDue() { t.dueAt = time.Time{} }

// SetCheck sets the time of the next check, and its deadline.
func (t *Timing) SetCheck(at, deadline time.Time) {
	t.dueAt = at
	t.checkBy = deadline
}

// Hint notes that something may have changed.
func (t *Timing) Hint() { t.hinted = true }

// Hinted reports whether that has happened since the last pass began.
func (t *Timing) Hinted() bool { return t.hinted }

// BeginPass takes up any hint.
func (t *Timing) BeginPass() { t.hinted = false }

// MissDeadline is for a check that has been counted as late.
func (t *Timing) MissDeadline() { t.checkBy = time.Time{} }

// Fail counts a failure, and returns the wait after it.
func (t *Timing) Fail(policy retry.Policy, failure backoff.Failure, random float64) time.Duration {
	return t.backoff.Next(policy, failure, random)
}

// ForgetFailures starts the backoff anew.
func (t *Timing) ForgetFailures() { t.backoff.Reset() }

// ForgetFailuresIfSteady does so if the pod has stayed at its goal for a period.
func (t *Timing) ForgetFailuresIfSteady(now time.Time, period time.Duration) {
	if !t.steadySince.IsZero() && !t.SettledWithin(now, period) {
		t.ForgetFailures()
	}
}

// Settle notes that the pod has reached its goal, or is enforced on the way there.
func (t *Timing) Settle(now time.Time) { t.steadySince = now }

// Restart forgets the past, and makes an attempt due now.
func (t *Timing) Restart(now time.Time) {
	t.ForgetFailures()
	t.dueAt = now
	t.steadySince = time.Time{}
}
