package kernel

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestBurstOfMissesSharesOneRescan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		proceed := make(chan struct{})
		scan := newSharedScan(func(scans int) (int, error) {
			<-proceed
			return scans + 1, nil
		})
		miss := func(want int) {
			if got, err := scan.get(t.Context(), true, 0); got != want || err != nil {
				t.Errorf("got scan %d and %v, want scan %d", got, err, want)
			}
		}
		go miss(1)
		synctest.Wait()
		// These come too late for the scan under way.
		for range 100 {
			go miss(2)
		}
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		if _, err := scan.get(ctx, true, 0); !errors.Is(err, context.Canceled) {
			t.Errorf("a caller whose context has ended got %v", err)
		}
		synctest.Wait()
		close(proceed)
		synctest.Wait()
		if got, _ := scan.get(t.Context(), false, 0); got != 2 {
			t.Errorf("%d scans served 101 misses, want 2", got)
		}
	})
}

// The machine's workers take a burst a few pods at a time.
func TestMissesThatQueuedTogetherShareOneRescan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		scan := newSharedScan(func(scans int) (int, error) { return scans + 1, nil })
		burst := time.Now()
		for range 100 {
			<-time.After(time.Millisecond) // of the bubble's fake time
			if got, _ := scan.get(t.Context(), true, time.Since(burst)); got != 1 {
				t.Fatalf("scan %d, want the first", got)
			}
		}
		if got, _ := scan.get(t.Context(), true, time.Millisecond); got != 2 {
			t.Errorf("a miss that came after the scan got scan %d, want a new one", got)
		}
	})
}
