package retry_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/podenroll/podenroll/clock"
	"github.com/podenroll/podenroll/internal/bubble"
	"github.com/podenroll/podenroll/retry"
)

func ExampleValue() {
	retrier := retry.Retrier{
		Policy:   retry.Policy{Initial: time.Millisecond, Factor: 2, Fast: 3, Period: time.Second},
		Attempts: 5,
		OnRetry:  func(n int, err error, wait time.Duration) { fmt.Printf("attempt %d: %v; again in %v\n", n, err, wait) },
	}
	calls := 0
	version, err := retry.Value(context.Background(), retrier, func(context.Context) (string, error) {
		calls++
		if calls < 3 {
			return "", io.ErrUnexpectedEOF
		}
		return "v1.34", nil
	})
	fmt.Println(version, err)
	// Output:
	// attempt 1: unexpected EOF; again in 1ms
	// attempt 2: unexpected EOF; again in 2ms
	// v1.34 <nil>
}

// attempts runs a Retrier on a fake clock, and returns the second of each call.
func attempts(t *testing.T, r retry.Retrier, fn func(n int) error) (seconds []float64, err error) {
	t.Helper()
	fake := clock.NewFake(time.Unix(0, 0))
	r.Clock = fake
	ctx, done := context.WithCancel(t.Context())
	go func() {
		defer done()
		err = r.Do(t.Context(), func(context.Context) error {
			seconds = append(seconds, fake.Since(time.Unix(0, 0)).Seconds())
			return fn(len(seconds))
		})
	}()
	for fake.WaitForTimers(ctx, 1) == nil {
		fake.Step()
	}
	return seconds, err
}

func TestStartupMakesSevenAttemptsIn63Seconds(t *testing.T) {
	r := retry.Startup()
	r.Rand = func() float64 { return 0.5 }
	seconds, err := attempts(t, r, func(n int) error { return fmt.Errorf("failure %d", n) })
	if !slices.Equal(seconds, []float64{0, 1, 3, 7, 15, 31, 63}) || err.Error() != "failure 7" {
		t.Errorf("attempts at %v, error %v", seconds, err)
	}
	r.Rand = func() float64 { return 0 }
	if seconds, _ := attempts(t, r, func(int) error { return io.EOF }); seconds[6] != 56.7 {
		t.Errorf("with the least jitter the last attempt is at %v s, want 56.7", seconds[6])
	}
}

func TestUnboundedGoesOnPeriodically(t *testing.T) {
	seconds, err := attempts(t, retry.Retrier{Rand: func() float64 { return 0.5 }}, func(n int) error {
		if n < 100 {
			return io.EOF
		}
		return nil
	})
	if err != nil || seconds[99] != 936.3 {
		t.Errorf("attempt 100 at %v s, error %v", seconds[99], err)
	}
}

func TestPermanentErrorAfterOneCall(t *testing.T) {
	r := retry.Retrier{Classify: func(error) (retry.Class, time.Duration) { return retry.Permanent, 0 }}
	if seconds, err := attempts(t, r, func(int) error { return io.EOF }); len(seconds) != 1 || !errors.Is(err, io.EOF) {
		t.Errorf("%d calls, error %v", len(seconds), err)
	}
}

func TestRetryAfterLengthensTheWait(t *testing.T) {
	seconds, _ := attempts(t, retry.Retrier{Attempts: 2}, func(int) error { return retry.Mark(io.EOF, retry.Transient, time.Minute) })
	if !slices.Equal(seconds, []float64{0, 60}) {
		t.Errorf("attempts at %v", seconds)
	}
}

func TestEndsWithItsContext(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 1500*time.Millisecond)
		defer cancel()
		start, calls := time.Now(), 0
		fail := func(context.Context) (int, error) { calls++; return 7, io.EOF }
		value, err := retry.Value(ctx, retry.Startup(), fail)
		if value != 0 || !errors.Is(err, context.DeadlineExceeded) || !errors.Is(err, io.EOF) || time.Since(start) != 1500*time.Millisecond {
			t.Errorf("%d, %v after %v", value, err, time.Since(start))
		}
		if _, err := retry.Value(ctx, retry.Startup(), fail); calls != 2 || !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("with an ended context: %d calls in all, error %v", calls, err)
		}
	})
}

func TestInvalidRetrier(t *testing.T) {
	for field, r := range map[string]retry.Retrier{"Attempts": {Attempts: -1}, "Factor": {Policy: retry.Policy{Initial: 1}}} {
		if err := r.Do(t.Context(), nil); err == nil || !strings.Contains(err.Error(), field) {
			t.Errorf("%v, want an error about %s", err, field)
		}
	}
}
