package discover

import (
	"context"
	"errors"
	"testing"
	"time"
)

// waitingContext tells when a caller has begun to wait for its turn, which is
// when it asks for Done.
type waitingContext struct {
	context.Context
	waiting chan<- struct{}
}

func (c waitingContext) Done() <-chan struct{} {
	c.waiting <- struct{}{}
	return c.Context.Done()
}

func receive[T any](t *testing.T, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(time.Minute):
		t.Fatal("nothing came within a minute")
		panic("unreachable")
	}
}

func TestBurstOfMissesSharesOneRescan(t *testing.T) {
	const burst = 100
	searching, proceed := make(chan struct{}, burst+1), make(chan struct{})
	scan := newSharedScan(func(scans int) (int, error) {
		searching <- struct{}{}
		<-proceed
		return scans + 1, nil
	})
	miss := func(ctx context.Context, results chan<- int) {
		got, err := scan.get(ctx, true, 0)
		if err != nil {
			t.Error(err)
		}
		results <- got
	}
	first, late := make(chan int, 1), make(chan int, burst)
	go miss(t.Context(), first)
	receive(t, searching)

	// These come too late for the scan under way.
	waiting := make(chan struct{}, burst)
	for range burst {
		go miss(waitingContext{t.Context(), waiting}, late)
		receive(t, waiting)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := scan.get(ctx, true, 0); !errors.Is(err, context.Canceled) {
		t.Errorf("a caller whose context has ended got %v", err)
	}

	close(proceed)
	if got := receive(t, first); got != 1 {
		t.Errorf("the first miss got scan %d, want scan 1", got)
	}
	for range burst {
		if got := receive(t, late); got != 2 {
			t.Errorf("a late miss got scan %d, want scan 2", got)
		}
	}
	if got, _ := scan.get(t.Context(), false, 0); got != 2 {
		t.Errorf("%d scans served 101 misses, want 2", got)
	}
}

// The machine's workers take a burst a few pods at a time.
func TestMissesThatQueuedTogetherShareOneRescan(t *testing.T) {
	scan := newSharedScan(func(scans int) (int, error) { return scans + 1, nil })
	burst := time.Now().Add(-time.Hour)
	for range 100 {
		if got, _ := scan.get(t.Context(), true, time.Since(burst)); got != 1 {
			t.Fatalf("scan %d, want the first", got)
		}
	}
	if got, _ := scan.get(t.Context(), true, 0); got != 2 {
		t.Errorf("a miss that came after the scan got scan %d, want a new one", got)
	}
}
