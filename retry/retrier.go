package retry

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/podenroll/podenroll/clock"
	"github.com/podenroll/podenroll/internal/backoff"
)

// Retrier calls a function until it succeeds. The zero Retrier follows
// [DefaultPolicy] for as long as its context lasts. It keeps no state between
// calls, so one value may serve many goroutines.
type Retrier struct {
	// Policy is the backoff. Zero means [DefaultPolicy].
	Policy Policy
	// Attempts bounds the number of calls. Zero means no bound.
	Attempts int
	// Classify tells permanent errors and a server's retry-after. Nil means
	// [Classify].
	Classify Classifier
	// OnRetry, if set, is called after each failure that will be retried, with
	// the number of the failed attempt, from 1, and the wait that follows.
	OnRetry func(attempt int, err error, wait time.Duration)
	// Clock times the waits. Nil means the real clock.
	Clock clock.Clock
	// Rand returns numbers in [0, 1) for the jitter. Nil means math/rand/v2.
	Rand func() float64
}

// Startup returns the Retrier for a daemon's start: seven attempts, with waits
// of 1, 2, 4, 8, 16 and 32 s and 10% jitter, 63 s in all.
func Startup() Retrier {
	return Retrier{
		Policy:   Policy{Initial: time.Second, Factor: 2, Fast: 6, Period: 32 * time.Second, Jitter: 0.1},
		Attempts: 7,
	}
}

// Do calls fn until it succeeds. It returns fn's error as it is when that is
// permanent or the attempts are spent. When ctx ends, Do returns at once with
// an error that matches both ctx's error and fn's last.
func (r Retrier) Do(ctx context.Context, fn func(context.Context) error) error {
	r, err := r.withDefaults()
	if err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	var failures backoff.Backoff
	for attempt := 1; ; attempt++ {
		err := fn(ctx)
		if err == nil {
			return nil
		}
		if ctx.Err() != nil {
			return interrupted(ctx, attempt, err)
		}
		class, after := r.Classify(err)
		if class == Permanent || attempt == r.Attempts {
			return err
		}
		wait := failures.Next(r.Policy, backoff.Failure{RetryAfter: after}, r.Rand())
		deadline := r.Clock.Now().Add(wait)
		if r.OnRetry != nil {
			r.OnRetry(attempt, err, wait)
		}
		if clock.SleepUntil(ctx, r.Clock, deadline) != nil {
			return interrupted(ctx, attempt, err)
		}
	}
}

func interrupted(ctx context.Context, attempt int, last error) error {
	return fmt.Errorf("%w; attempt %d failed: %w", ctx.Err(), attempt, last)
}

// Value is [Retrier.Do] for a function that returns a value. With an error it
// returns the zero value.
func Value[T any](ctx context.Context, r Retrier, fn func(context.Context) (T, error)) (T, error) {
	var result T
	err := r.Do(ctx, func(ctx context.Context) error {
		value, err := fn(ctx)
		if err == nil {
			result = value
		}
		return err
	})
	return result, err
}

func (r Retrier) withDefaults() (Retrier, error) {
	if r.Policy == (Policy{}) {
		r.Policy = DefaultPolicy()
	}
	if r.Classify == nil {
		r.Classify = Classify
	}
	if r.Clock == nil {
		r.Clock = clock.Real()
	}
	if r.Rand == nil {
		r.Rand = rand.Float64
	}
	if err := r.Policy.Validate(); err != nil {
		return r, fmt.Errorf("retry: Retrier.Policy: %w", err)
	}
	if r.Attempts < 0 {
		return r, fmt.Errorf("retry: Retrier.Attempts must not be negative, not %d", r.Attempts)
	}
	return r, nil
}
