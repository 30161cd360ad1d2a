package oracle

import (
	"fmt"
	"math"
	"time"

	"github.com/podenroll/podenroll/retry"
)

// backoff-holds: only changed intent or Retry shortens a wait.

// waits is the retry policy, worked out from its documentation.
type waits struct {
	policy retry.Policy
	// fastTime is the sum of the fast retries' waits.
	fastTime time.Duration
}

func newWaits(policy retry.Policy, horizon time.Duration) waits {
	const mostAddedUp = 1 << 16
	w := waits{policy: policy}
	for n := 1; n <= policy.Fast && w.fastTime <= horizon; n++ {
		wait := w.after(n)
		if wait == policy.Period || policy.Factor == 1 || n == mostAddedUp {
			// The waits that are left count as equal.
			rest := float64(wait) * float64(policy.Fast-n+1)
			w.fastTime += time.Duration(min(rest, float64(2*horizon)))
			break
		}
		w.fastTime += wait
	}
	return w
}

// after returns the wait after failure n, before jitter.
func (w *waits) after(n int) time.Duration {
	if n > w.policy.Fast {
		return w.policy.Period
	}
	grown := float64(w.policy.Initial) * math.Pow(w.policy.Factor, float64(n-1))
	return time.Duration(min(grown, float64(w.policy.Period)))
}

// shortest and longest bound a wait with its jitter.
func (w *waits) shortest(wait time.Duration) time.Duration { return wait - w.spread(wait) }
func (w *waits) longest(wait time.Duration) time.Duration  { return wait + w.spread(wait) }

func (w *waits) longestPeriod() time.Duration { return w.longest(w.policy.Period) }

func (w *waits) spread(wait time.Duration) time.Duration {
	const rounding = 16 * time.Nanosecond
	if w.policy.Jitter == 0 {
		return 0
	}
	return time.Duration(float64(wait)*w.policy.Jitter) + rounding
}

// backoff is how long a pod must be left alone.
type backoff struct {
	failures int
	// exact tells that the machine's count is failures, and not just at least that.
	exact bool
	// excused tells that intent has changed since the last call began.
	excused bool

	notBefore   time.Duration
	writeAfter  time.Duration // as the API server has asked
	convergedAt time.Duration // or never
}

// fail counts a failure, and begins the shortest wait that may follow it. It returns
// the longest, before jitter.
func (b *backoff) fail(now time.Duration, w *waits, class retry.Class) time.Duration {
	b.failures++
	wait := w.after(b.failures)
	if class == retry.Permanent {
		wait = w.policy.Period
	}
	b.notBefore = now + w.shortest(wait)
	if b.exact {
		return wait
	}
	return w.policy.Period
}

// endWait is what Retry does.
func (b *backoff) endWait() {
	b.failures = 0
	b.notBefore = 0
}

// reset is what a change of intent does. The API server's wait stands.
func (b *backoff) reset() {
	*b = backoff{exact: true, excused: true, convergedAt: never, writeAfter: b.writeAfter}
}

func (b *backoff) forgetFailures() {
	b.failures = 0
	b.exact = true
}

// foundAnotherSandbox forgets the failures. The machine may keep its count if the
// sandbox can be one that lingers, which it knew.
func (b *backoff) foundAnotherSandbox(mayLinger bool) {
	b.failures = 0
	b.excused = true
	if mayLinger {
		b.exact = false
	}
}

func (b *backoff) convergedWithin(now, period time.Duration) bool {
	return b.convergedAt != never && now-b.convergedAt < period
}

func (o *Oracle) checkWaitIsOver(c *Call) {
	if left := c.pod.backoff.notBefore - o.now; left > 0 && !c.withdrawal {
		o.forbidden(c, BackoffHolds, fmt.Sprintf("%v before the pod's wait was over", left))
	}
}

func (o *Oracle) checkRetryAfterHasPassed(c *Call) {
	if o.now < c.pod.backoff.writeAfter {
		o.forbidden(c, BackoffHolds, "before the server's retry-after had passed")
	}
}
