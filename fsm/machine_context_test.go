package fsm

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/podenroll/podenroll/internal/bubble"
)

func TestALazyDeadlineEndsAsAnEagerOneWhetherOrNotItWasWaitedFor(t *testing.T) {
	for name, c := range map[string]struct {
		end  func(ctx *lazyDeadline, cancelParent func())
		want error
	}{
		"return":  {func(ctx *lazyDeadline, _ func()) { ctx.end() }, context.Canceled},
		"stop":    {func(_ *lazyDeadline, cancelParent func()) { cancelParent() }, context.Canceled},
		"timeout": {func(*lazyDeadline, func()) { <-time.After(time.Second) }, context.DeadlineExceeded},
	} {
		for _, waited := range []bool{false, true} {
			bubble.Test(t, func(t *testing.T) {
				parent, cancel := context.WithCancel(context.Background())
				defer cancel()
				lazy := &lazyDeadline{parent: parent, deadline: time.Now().Add(time.Second)}
				var ctx context.Context = lazy
				if waited {
					child, cancelChild := context.WithCancel(lazy)
					defer cancelChild()
					ctx = child
				}
				if ctx.Err() != nil {
					t.Fatalf("%s: it has ended early", name)
				}
				c.end(lazy, cancel)
				bubble.Wait()
				if !errors.Is(ctx.Err(), c.want) || !errors.Is(context.Cause(ctx), c.want) {
					t.Errorf("%s, waited for: %t: got %v with the cause %v", name, waited, ctx.Err(), context.Cause(ctx))
				}
				<-ctx.Done()
			})
		}
	}
}
