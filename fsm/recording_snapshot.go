package fsm

import (
	"time"

	"github.com/podenroll/podenroll/fsm/internal/podstate"
	"github.com/podenroll/podenroll/fsm/internal/sched"
	"github.com/podenroll/podenroll/fsm/internal/tape"
	"github.com/podenroll/podenroll/internal/backoff"
	"github.com/podenroll/podenroll/retry"
)

// snapshot returns the entries from which restoreCore and restorePod make a Core that
// decides as this one does. Package tape has vetted those that come from a file.
func (c *Core) snapshot() *tape.Snapshot {
	at := tape.Since(c.epoch, c.now)
	start := tape.Entry{At: at, Do: tape.Start, Core: c.storeCore(), Explained: true}
	return tape.NewSnapshot(&start, len(c.roster), func(add func(uint64, *tape.Entry)) {
		// One entry serves for every pod in turn.
		e := &tape.Entry{At: at, Do: tape.OnePod, Pod: &tape.Pod{}, State: &tape.PodState{}, Facts: make([]tape.Facts, 1)}
		for _, p := range c.roster {
			told := p.asTold()
			storePod(e.Pod, &told)
			c.storeState(e.State, p)
			e.Facts[0] = p.facts()
			e.Why = c.whyUnwanted[p.uid]
			add(p.timer.Rank, e)
		}
	})
}

func (c *Core) storeCore() *tape.Core {
	s, policy, pace := c.settings, c.settings.Retry, c.workers.Pace
	core := &tape.Core{
		// Counted back from now, in case the wall clock was set since the start.
		Time:    c.now.Add(-c.now.Sub(c.epoch)).UTC(),
		Initial: tape.Offset(policy.Initial), Factor: policy.Factor, Fast: policy.Fast, Period: tape.Offset(policy.Period), Jitter: policy.Jitter,
		Verify: tape.Offset(s.Verify), Timeout: tape.Offset(s.Timeout), Workers: s.Workers, Writers: s.Writers,
		NoAnnotation: c.noAnnotation, Observe: c.observing,
		Synced: c.synced, Uninstalling: c.uninstalling, LastCall: c.calls.lastID,
		Listed: c.listing.done, ListFailures: c.listing.backoff.Failures(),
		Lookups: storeAverage(pace.Lookup), Inspections: storeAverage(pace.Inspection), AllCalls: storeAverage(pace.Any),
		BacklogPassedOver: c.lanes.PassedOver.Backlog, RetryPassedOver: c.lanes.PassedOver.Retry,
	}
	if !c.listing.dueAt.IsZero() {
		due := tape.Since(c.epoch, c.listing.dueAt)
		core.ListAt = &due
	}
	if c.listing.call != nil {
		call := c.storeCall(c.listing.call)
		core.ListCall = &call
	}
	return core
}

// restoreCore returns the Core of a start entry, still without its pods.
func restoreCore(e *tape.Entry, random func() float64) (*Core, error) {
	s := e.Core
	c, err := NewCore(CoreConfig{Rand: random, NoAnnotation: s.NoAnnotation, Observe: s.Observe, Settings: Settings{
		Retry:  retry.Policy{Initial: time.Duration(s.Initial), Factor: s.Factor, Fast: s.Fast, Period: time.Duration(s.Period), Jitter: s.Jitter},
		Verify: time.Duration(s.Verify), Timeout: time.Duration(s.Timeout), Workers: s.Workers, Writers: s.Writers,
	}}, s.Time)
	if err != nil {
		return nil, err
	}
	c.now = e.At.From(c.epoch)
	c.synced, c.uninstalling, c.calls.lastID = s.Synced, s.Uninstalling, s.LastCall
	c.workers.Pace = sched.Pace{Lookup: loadAverage(s.Lookups), Inspection: loadAverage(s.Inspections), Any: loadAverage(s.AllCalls)}
	c.lanes.PassedOver = sched.PassedOver{Backlog: s.BacklogPassedOver, Retry: s.RetryPassedOver}
	c.listing = listing{done: s.Listed, backoff: backoff.Restore(s.ListFailures)}
	if s.ListAt != nil {
		c.listing.dueAt = s.ListAt.From(c.epoch)
	}
	if s.ListCall != nil {
		c.restoreCall(nil, s.ListCall)
	}
	return c, nil
}

func storeAverage(a sched.Average) tape.Average {
	return tape.Average{Mean: tape.Offset(a.Mean), Samples: a.Samples}
}

func loadAverage(s tape.Average) sched.Average {
	return sched.Average{Mean: time.Duration(s.Mean), Samples: max(s.Samples, 0)}
}

func (c *Core) storeCall(call *inflightCall) tape.Call {
	return tape.Call{
		ID: call.id, Op: call.op, Started: tape.Since(c.epoch, call.started), Expired: call.expired,
		Version: call.version, Undone: call.undone, OldMirror: call.pod != nil && call.mirrorUID != call.pod.Claim.MirrorUID(),
		Check: call.slot.Kind() == sched.ForCheck, Background: call.slot.Kind() == sched.Background,
	}
}

// restoreCall takes nil for the pod of a list.
func (c *Core) restoreCall(p *tracked, s *tape.Call) {
	call := &inflightCall{id: s.ID, op: s.Op, pod: p, started: s.Started.From(c.epoch), expired: s.Expired, version: s.Version, undone: s.Undone}
	if p != nil {
		call.mirrorUID = p.Claim.MirrorUID()
	}
	if s.OldMirror {
		call.mirrorUID += " before"
	}
	switch {
	case s.Check:
		c.register(call, sched.ForCheck)
	case s.Background:
		c.register(call, sched.Background)
	default:
		c.register(call, sched.Plain)
	}
}

func (c *Core) storeState(s *tape.PodState, p *tracked) {
	s.Store(p.uid, &tape.Tracked{Snapshot: p.Snapshot(), Since: p.since}, c.epoch)
	s.State = tape.State(p.state)
	s.Queued = p.place.Queued()
	for _, call := range [...]*inflightCall{p.backendCall, p.writeCall} {
		if call != nil {
			s.Calls = append(s.Calls, c.storeCall(call))
		}
	}
}

func (c *Core) restorePod(stored *tape.Pod, s *tape.PodState) {
	told, loaded := loadPod(stored), s.Load(stored, c.epoch)
	p := c.track(told.UID)
	c.setState(p, State(s.State))
	loaded.Goal = goalOf(&told)
	if loaded.Step.Kind == podstate.Setup {
		loaded.Step.Kind = c.kindIn(p.state, loaded.HoldsWriterSlot)
	}
	p.Pod = podstate.Restore(&loaded.Snapshot)
	if c.noAnnotation {
		p.Claim.Disuse()
	}
	c.holdPlans(p)
	p.since = loaded.Since
	p.name = nameOfPod(&told)
	if p.Presence.Listed() {
		c.rename(p, p.name)
	}
	if p.Attempt.HoldsWriterSlot() {
		c.writers.Take()
	}
	for i := range s.Calls {
		c.restoreCall(p, &s.Calls[i])
	}
	c.enqueue(p)
	if !s.Queued && p.Attempt.Idle() && p.place.Queued() {
		// Its write is due, but its timer had not fired yet.
		p.place.Remove()
		c.timers.Set(&p.timer, earliest(c.startAt(p), c.writeAt(p)))
	}
}

// kindIn returns the kind of an attempt that makes backend calls in a state.
func (c *Core) kindIn(state State, holdsWriterSlot bool) podstate.Kind {
	switch {
	case c.observing:
		return podstate.Observe
	case state == Detaching:
		return podstate.Teardown
	case holdsWriterSlot:
		return podstate.LastLook
	case state == Attached || state == Annotated:
		return podstate.Check
	}
	return podstate.Setup
}
