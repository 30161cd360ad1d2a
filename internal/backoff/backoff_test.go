package backoff_test

import (
	"slices"
	"testing"
	"time"

	"github.com/podenroll/podenroll/internal/backoff"
	"github.com/podenroll/podenroll/retry"
)

var policy = retry.Policy{Initial: time.Second, Factor: 2, Fast: 3, Period: time.Minute, Jitter: 0.5}

// noJitter is the random number that leaves a wait as it is.
const noJitter = 0.5

func TestWaitsGrowAndThenStayAtThePeriod(t *testing.T) {
	var b backoff.Backoff
	var got []time.Duration
	for range 5 {
		got = append(got, b.Next(policy, backoff.Failure{}, noJitter))
	}
	want := []time.Duration{time.Second, 2 * time.Second, 4 * time.Second, time.Minute, time.Minute}
	if !slices.Equal(got, want) || b.Failures() != 5 {
		t.Errorf("waits %v and %d failures, want %v and 5", got, b.Failures(), want)
	}
}

func TestNext(t *testing.T) {
	for _, test := range []struct {
		name    string
		failure backoff.Failure
		random  float64
		want    time.Duration
	}{
		{"the least jitter", backoff.Failure{}, 0, 500 * time.Millisecond},
		{"more jitter", backoff.Failure{}, 0.75, 1250 * time.Millisecond},
		{"permanent", backoff.Failure{Permanent: true}, noJitter, time.Minute},
		{"permanent, with jitter", backoff.Failure{Permanent: true}, 0, 30 * time.Second},
		{"jitter does not shorten a retry-after", backoff.Failure{RetryAfter: 5 * time.Second}, 0, 5 * time.Second},
		{"a retry-after does not shorten the wait", backoff.Failure{RetryAfter: time.Millisecond}, noJitter, time.Second},
		{"a retry-after beyond the period", backoff.Failure{Permanent: true, RetryAfter: time.Hour}, noJitter, time.Hour},
	} {
		var b backoff.Backoff
		if got := b.Next(policy, test.failure, test.random); got != test.want || b.Failures() != 1 {
			t.Errorf("%s: a wait of %v and %d failures, want %v and 1", test.name, got, b.Failures(), test.want)
		}
	}
}

func TestRestoreGoesOnAndResetStartsOver(t *testing.T) {
	b := backoff.Restore(2)
	if got := b.Next(policy, backoff.Failure{}, noJitter); got != 4*time.Second {
		t.Errorf("the third wait is %v, want 4s", got)
	}
	b.Reset()
	if got := b.Next(policy, backoff.Failure{}, noJitter); got != time.Second {
		t.Errorf("the wait after a reset is %v, want 1s", got)
	}
	if got := backoff.Restore(-1).Failures(); got != 0 {
		t.Errorf("a negative count is restored as %d", got)
	}
}
