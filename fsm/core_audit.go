package fsm

import (
	"errors"
	"fmt"

	"github.com/podenroll/podenroll/fsm/internal/podstate"
)

// Audit checks the Core's invariants and its own books, and returns what does not hold.
// That is always a bug in the Core. It takes time for each pod, and is meant for tests.
func (c *Core) Audit() error {
	if err := c.checkInvariants(); err != nil {
		return fmt.Errorf("fsm: %w", err)
	}
	return nil
}

// books is what the Core counts or indexes, beside the pods themselves.
type books struct {
	census
	pods, names, writerSlots, calls, timers, planHolds int
}

// checkInvariants has all that must hold between two inputs, and spans types.
func (c *Core) checkInvariants() error {
	counted := books{pods: len(c.roster)}
	for _, p := range c.roster {
		if err := p.checkInvariants(c.observing); err != nil {
			return fmt.Errorf("pod %q is %v, and %w", p.uid, p.state, err)
		}
		counted.add(p)
		counted.names += oneIf(p.Presence.Listed() && p.name.name != "")
		counted.writerSlots += oneIf(p.Attempt.HoldsWriterSlot())
		counted.calls += oneIf(p.backendCall != nil) + oneIf(p.writeCall != nil)
		counted.planHolds += len(p.Plan.Held())
		counted.timers += oneIf(p.timer.Queued())
	}
	counted.calls += oneIf(c.listing.call != nil)
	kept := books{census: c.census, pods: len(c.pods), names: len(c.names), writerSlots: c.writers.Taken(), calls: len(c.calls.byID), timers: c.timers.Len()}
	for _, holders := range c.planHolders {
		kept.planHolds += holders
	}
	if kept != counted {
		return fmt.Errorf("the books say %+v, and the pods %+v", kept, counted)
	}
	return nil
}

func (p *tracked) checkInvariants(observing bool) error {
	kind := p.Attempt.Step().Kind
	onItsWayIn := p.state == Pending || p.state == Attaching || p.checking()
	switch {
	case p.forgettable():
		return errors.New("it is gone and clean, and still held")
	case p.session != nil && (p.Halted() || !p.makesBackendCalls()):
		return errors.New("it keeps a session that it does not use")
	case observing && (p.state != Unmanaged || kind != podstate.Idle && kind != podstate.Observe):
		return errors.New("it is more than observed")
	case observing:
	case p.state == Unmanaged && len(p.Plan.Held()) > 0:
		return errors.New("it holds a plan")
	case p.state != Failed && onItsWayIn != p.Wanted():
		return errors.New("its goal is the other way")
	case p.checking() && kind == podstate.Setup, !p.checking() && (kind == podstate.Check || kind == podstate.LastLook):
		return errors.New("its attempt is of the wrong kind")
	case p.state == Failed && p.Trouble.Failure() == nil:
		return errors.New("it has no error")
	case p.state == Failed && p.Timing.DueAt().IsZero():
		return errors.New("no retry is due")
	case p.backendCall.awaited() && p.writeCall.awaited():
		return errors.New("two of its calls are awaited")
	}
	return p.CheckInvariants()
}

func oneIf(holds bool) int {
	if holds {
		return 1
	}
	return 0
}
