package podstate

import (
	"time"

	"github.com/podenroll/podenroll/fsm/internal/callerr"
)

// Trouble is what has gone wrong for a pod. It stays through the retries. The zero
// Trouble is none.
type Trouble struct {
	// failure ended the last attempt or check that failed.
	failure *callerr.Failure
	// withdrawal is the failure of the last withdrawal, which ends no attempt.
	withdrawal *callerr.Failure
	// since is the first of either in a row.
	since time.Time
	// lostSince is since when every failure has been that of a lost sandbox, or zero.
	lostSince time.Time
}

// Failure returns why the last attempt or check failed, or nil.
func (t *Trouble) Failure() *callerr.Failure { return t.failure }

// Withdrawal returns why the last withdrawal failed, or nil.
func (t *Trouble) Withdrawal() *callerr.Failure { return t.withdrawal }

// Since returns the time of the first failure in a row, or zero.
func (t *Trouble) Since() time.Time { return t.since }

// LostSince returns since when every failure has been that of a lost sandbox, or zero.
func (t *Trouble) LostSince() time.Time { return t.lostSince }

// Overtaken reports whether the last failure was that of a sandbox which was not found, and
// another is known of.
func (t *Trouble) Overtaken() bool {
	return t.failure != nil && t.failure.NotFound() && t.lostSince.IsZero()
}

// AttemptFailed takes the failure of an attempt or a check.
func (t *Trouble) AttemptFailed(f *callerr.Failure, now time.Time) {
	t.failure = f
	t.since = earliest(t.since, now)
}

// WithdrawalEnded takes the end of a withdrawal. The failure is nil if it succeeded.
func (t *Trouble) WithdrawalEnded(f *callerr.Failure, now time.Time) {
	t.withdrawal = f
	if f != nil {
		t.since = earliest(t.since, now)
	}
}

// SandboxLost notes that the last failure was that of a lost sandbox.
func (t *Trouble) SandboxLost(now time.Time) { t.lostSince = earliest(t.lostSince, now) }

// SandboxNotLost notes that it was not, or that there is news of another.
func (t *Trouble) SandboxNotLost() { t.lostSince = time.Time{} }

// AttemptSucceeded ends the trouble, but for a withdrawal that fails.
func (t *Trouble) AttemptSucceeded() { t.failure = nil }

// End ends all of it.
func (t *Trouble) End() { *t = Trouble{} }
