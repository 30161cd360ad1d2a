package backoff

import (
	"math"
	"time"
)

// Policy is the underlying type of retry.Policy, which documents the fields. So
// a retry.Policy can be passed as it is, and package retry can import this one.
type Policy = struct {
	Initial time.Duration
	Factor  float64
	Fast    int
	Period  time.Duration
	Jitter  float64
}

// Wait returns the wait after the given number of failures, before jitter.
func Wait(p Policy, failures int) time.Duration {
	if failures > p.Fast {
		return p.Period
	}
	growth := math.Pow(p.Factor, float64(max(failures, 1)-1))
	return min(Saturate(float64(p.Initial)*growth), p.Period)
}

// Spread applies the jitter to a wait, given a random number in [0, 1).
func Spread(p Policy, wait time.Duration, random float64) time.Duration {
	if p.Jitter == 0 {
		return wait
	}
	// The conversion rounds the product, so that no architecture fuses it with
	// the sum and a recording replays alike everywhere.
	return max(Saturate(float64(wait)*(1+float64(p.Jitter*(2*random-1)))), 1)
}

// Saturate converts nanoseconds to a duration, or to the longest if they overflow.
func Saturate(nanoseconds float64) time.Duration {
	if nanoseconds >= math.MaxInt64 {
		return math.MaxInt64
	}
	return time.Duration(nanoseconds)
}
