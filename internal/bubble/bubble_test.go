package bubble

import (
	"testing"
	"time"
)

// Our tests stop their goroutines by the test's context and in its cleanups, and
// hang if those are outside the bubble.
func TestTheContextAndCleanupsAreInsideTheBubble(t *testing.T) {
	Test(t, func(t *testing.T) {
		stopped := make(chan struct{})
		go func() {
			<-t.Context().Done()
			close(stopped)
		}()
		Wait()
		t.Cleanup(func() {
			<-stopped
			if year := time.Now().UTC().Year(); year != 2000 {
				t.Errorf("the cleanup runs in %d, and not on the bubble's clock", year)
			}
		})
	})
}
