// Package retry decides whether to try again, and when.
//
// A [Policy] is a backoff schedule: a few fast retries, then periodic ones. A
// [Classifier] tells the errors that waiting may cure from those that it will
// not. The state machine applies both to every pod; a [Retrier] applies them to
// any function, such as a daemon's first request to the API server.
package retry

import (
	"fmt"
	"math"
	"time"

	"github.com/podenroll/podenroll/internal/backoff"
)

// Policy is a backoff schedule. The wait after failure n is
// min(Initial × Factor^(n-1), Period) while n ≤ Fast, and Period from then on.
//
// Where a Policy is optional, the zero Policy means [DefaultPolicy]. In any
// other Policy each field means what it says, so start from DefaultPolicy to
// change one.
type Policy struct {
	// Initial is the wait after the first failure.
	Initial time.Duration
	// Factor multiplies each fast wait. It is at least 1.
	Factor float64
	// Fast is the number of fast retries. Zero means none.
	Fast int
	// Period caps the fast waits, and is every wait after them.
	Period time.Duration
	// Jitter spreads each wait by up to this fraction, either way. It is at
	// least 0 and less than 1.
	Jitter float64
}

// DefaultPolicy waits 0.1, 0.2, 0.4, 0.8, 1.6 and 3.2 s, then 10 s for ever,
// with 10% jitter.
func DefaultPolicy() Policy {
	return Policy{Initial: 100 * time.Millisecond, Factor: 2, Fast: 6, Period: 10 * time.Second, Jitter: 0.1}
}

// Validate returns an error that names the first invalid field.
func (p Policy) Validate() error {
	switch {
	case p.Initial <= 0:
		return fmt.Errorf("field Initial must be positive, not %v", p.Initial)
	case !(p.Factor >= 1) || math.IsInf(p.Factor, 1):
		return fmt.Errorf("field Factor must be a finite number of at least 1, not %v", p.Factor)
	case p.Fast < 0:
		return fmt.Errorf("field Fast must not be negative, not %d", p.Fast)
	case p.Period <= 0:
		return fmt.Errorf("field Period must be positive, not %v", p.Period)
	case !(p.Jitter >= 0 && p.Jitter < 1):
		return fmt.Errorf("field Jitter must be at least 0 and less than 1, not %v", p.Jitter)
	}
	return nil
}

// Wait returns the wait after the given number of failures, before jitter.
func (p Policy) Wait(failures int) time.Duration {
	return backoff.Wait(p, failures)
}

// Spread applies the jitter to a wait, given a random number in [0, 1). The
// result is positive.
func (p Policy) Spread(wait time.Duration, random float64) time.Duration {
	return backoff.Spread(p, wait, random)
}

// FastTime returns the sum of the fast waits, before jitter.
func (p Policy) FastTime() time.Duration {
	var sum float64
	for n := 1; n <= p.Fast; n++ {
		wait := p.Wait(n)
		// Once the waits stop growing, the rest is a product. A factor barely
		// above 1 is cut off likewise, so that a huge Fast costs no time.
		if wait == p.Period || p.Factor == 1 || n == 1<<16 {
			return backoff.Saturate(sum + float64(float64(wait)*float64(p.Fast-n+1)))
		}
		sum += float64(wait)
	}
	return backoff.Saturate(sum)
}
