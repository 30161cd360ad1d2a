// Package clock is how podenroll tells time.
//
// Everything that waits takes a [Clock], the interface of k8s.io/utils/clock,
// so a host can pass [Real], a fake that it already has, or [Fake]. Unlike the
// Kubernetes fake, a Fake moves from deadline to deadline: timers fire in the
// order of their deadlines and each sees its own time.
//
// [Queue] is the ordered set of deadlines under both the Fake and the state
// machine.
package clock

import (
	"context"
	"time"

	k8sclock "k8s.io/utils/clock"
)

// Clock tells the time and makes timers.
type Clock = k8sclock.Clock

// Real returns the wall clock.
func Real() Clock { return k8sclock.RealClock{} }

// armSlack is how late a timer may be because the clock moved while it was
// being set. A clock that always moves more gets armTries tries.
const armSlack, armTries = time.Millisecond, 100

// TimerAt returns a timer that fires at the deadline, or nil if the deadline
// has already come.
//
// Timers take a duration, so on a fake clock a plain one can be late:
//  1. Now says 0 s, and the deadline is at 10 s.
//  2. Another goroutine moves the clock to 4 s.
//  3. NewTimer is given 10 s, and would fire at 14 s.
//
// TimerAt reads the clock once more, and sets the timer again if it has moved.
func TimerAt(c Clock, deadline time.Time) k8sclock.Timer {
	now := c.Now()
	for tries := 1; now.Before(deadline); tries++ {
		before := now
		timer := c.NewTimer(deadline.Sub(before))
		now = c.Now()
		onTime := now.Sub(before) < armSlack
		if now.Before(deadline) && (onTime || tries == armTries) {
			return timer
		}
		timer.Stop()
	}
	return nil
}

// SleepUntil waits for the deadline. If ctx ends first, it returns ctx's error.
func SleepUntil(ctx context.Context, c Clock, deadline time.Time) error {
	if timer := TimerAt(c, deadline); timer != nil {
		defer timer.Stop()
		select {
		case <-timer.C():
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}
