package fsm

import (
	"time"

	"github.com/podenroll/podenroll/fsm/internal/tape"
)

const (
	// hintSpacing is the least time from the start of a pod's attempt or check to a check that
	// a hint brings forward. Our own changes echo as hints, and so would a storm.
	hintSpacing = 250 * time.Millisecond
	// hintSlack is how long such a check may wait for a worker.
	hintSlack = 500 * time.Millisecond
	// hintPause is the least time from the end of a check to one that was hinted at meanwhile.
	// Only a pod at rest gets a turn to write, so slow checks must not follow without a break.
	hintPause = 50 * time.Millisecond
)

// Hint is [Machine.Hint].
func (c *Core) Hint(now time.Time, uid string) {
	p := c.pods[uid]
	if p == nil || p.Timing.Hinted() || !p.checking() && p.state != Attaching {
		return // any other pod's next attempt will tell, and its wait must stand
	}
	c.open(now)
	// An inspection that is under way may have looked already, so the hint stays until a
	// pass begins after it.
	p.Timing.Hint()
	if p.checking() && !p.Timing.DueAt().IsZero() {
		c.bringCheckForward(p, c.now)
	}
	c.schedule(p)
	c.recordEvent(tape.Hint, uid)
}

func (c *Core) bringCheckForward(p *tracked, notBefore time.Time) {
	if p.Leads.FewestMisses() > 0 {
		return // the next check is a fast retry of an ADD, which has only so many
	}
	at := latest(notBefore, p.Attempt.Began().Add(hintSpacing))
	p.Timing.SetCheck(earliest(p.Timing.DueAt(), at), earliest(p.Timing.CheckBy(), at.Add(hintSlack)))
}
