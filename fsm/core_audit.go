package fsm

import (
	"errors"
	"fmt"
)

// Audit checks the Core's own books, and returns what does not add up. That is
// always a bug in the Core. It takes time for each pod, and is meant for tests.
func (c *Core) Audit() error {
	var errs []error
	expect := func(what string, kept, counted int) {
		if kept != counted {
			errs = append(errs, fmt.Errorf("fsm: the books have %d %s, and there are %d", kept, what, counted))
		}
	}
	var named, managed, checked, turns, calls, timers int
	for _, p := range c.pods {
		named += count(p.reported && !p.deleted && p.Name != "")
		managed += count(p.state != Unmanaged)
		checked += count(p.checking())
		turns += count(p.turn)
		calls += count(p.calls[laneBackend] != nil) + count(p.calls[laneAPI] != nil)
		timers += count(p.timer.Queued())
		if p.deleted && p.state == Unmanaged && p.calls == [laneCount]*flight{} {
			errs = append(errs, fmt.Errorf("fsm: pod %q is deleted and clean, and still held", p.UID))
		}
	}
	expect("names", len(c.names), named)
	expect("managed pods", c.managed, managed)
	expect("pods to check", c.checked, checked)
	expect("turns at the API server", c.turns, turns)
	expect("calls", len(c.calls.byID), calls+count(c.listing.call != nil))
	expect("timers", c.timers.Len(), timers)
	return errors.Join(errs...)
}

func count(holds bool) int {
	if holds {
		return 1
	}
	return 0
}
