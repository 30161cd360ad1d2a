package fsm

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm/internal/podstate"
	"github.com/podenroll/podenroll/fsm/internal/sched"
	"github.com/podenroll/podenroll/retry"
)

// snapshot returns the entries from which restore makes a Core that decides as
// this one does.
func (c *Core) snapshot() []entry {
	s, at := c.settings, offset(c.now.Sub(c.epoch))
	core := &coreSnapshot{
		Time:    c.epoch.UTC(),
		Initial: offset(s.Retry.Initial), Factor: s.Retry.Factor, Fast: s.Retry.Fast, Period: offset(s.Retry.Period), Jitter: s.Retry.Jitter,
		Verify: offset(s.Verify), Timeout: offset(s.Timeout), Workers: s.Workers, Writers: s.Writers,
		Synced: c.synced, Uninstalling: c.uninstalling, LastCall: c.calls.lastID,
		Listed: c.listing.done, ListFailures: c.listing.failures,
		Lookups: storeAverage(c.workers.Pace.Lookup), Inspections: storeAverage(c.workers.Pace.Inspection), AllCalls: storeAverage(c.workers.Pace.Any),
		BacklogPassedOver: c.lanes.PassedOver.Backlog, RetryPassedOver: c.lanes.PassedOver.Retry,
	}
	if !c.listing.dueAt.IsZero() {
		core.ListAt = ptr.To(offset(c.listing.dueAt.Sub(c.epoch)))
	}
	if f := c.listing.call; f != nil {
		core.ListCall = ptr.To(c.storeCall(f))
	}
	entries := append(make([]entry, 0, 1+len(c.pods)), entry{At: at, Do: inputStart, Core: core})
	for _, p := range c.sortedPods() {
		entries = append(entries, entry{At: at, Do: inputPod, Pod: ptr.To(storedPod(p.Pod)), State: c.storePod(p)})
	}
	return entries
}

func (c *Core) storeCall(f *flight) storedCall {
	return storedCall{
		ID: f.id, Op: f.op, Started: offset(f.started.Sub(c.epoch)), Version: f.version, Expired: f.expired, Undone: f.undone,
		OldMirror: f.pod != nil && f.mirror != f.pod.MirrorUID,
		Check:     f.slot.Kind() == sched.ForCheck, Background: f.slot.Kind() == sched.Background,
	}
}

func (c *Core) storePod(p *tracked) *podSnapshot {
	s := &podSnapshot{
		State: p.state, Step: storeStep(p.step), Priority: storedLane(p.priority), Queued: p.place.Queued(), Times: map[string]offset{},
		Cookie: p.sandbox.Cookie, Report: storeReport(p.report), Failures: p.failures, Error: storeError(p.failure),
	}
	for name, flag := range podFlags(p) {
		if *flag {
			s.Flags = append(s.Flags, name)
		}
	}
	leads, lastAdded, markersKnown := p.leads.Stored()
	if markersKnown {
		s.Flags = append(s.Flags, "markersKnown")
	}
	slices.Sort(s.Flags)
	for name, t := range podTimes(p) {
		if !t.IsZero() {
			s.Times[name] = offset(t.Sub(c.epoch))
		}
	}
	for _, lead := range leads {
		s.Leads = append(s.Leads, storeLead(lead))
	}
	if !lastAdded.Empty() {
		s.Added = &storedPod{UID: p.UID, IPs: lastAdded.IPs, NetnsPath: lastAdded.Path}
	}
	if p.miss != nil && p.step != stepIdle {
		s.Miss, s.MissOp = storeError(p.miss), p.miss.op
	}
	if p.failure != nil {
		s.Op = p.failure.op
	}
	for _, f := range p.calls {
		if f != nil {
			s.Calls = append(s.Calls, c.storeCall(f))
		}
	}
	return s
}

// restoreCore returns the Core of a start entry, still without its pods.
func restoreCore(e entry, random func() float64) (*Core, error) {
	s := e.Core
	c, err := NewCore(CoreConfig{Rand: random, Settings: Settings{
		Retry:  retry.Policy{Initial: time.Duration(s.Initial), Factor: s.Factor, Fast: s.Fast, Period: time.Duration(s.Period), Jitter: s.Jitter},
		Verify: time.Duration(s.Verify), Timeout: time.Duration(s.Timeout), Workers: s.Workers, Writers: s.Writers,
	}}, s.Time)
	if err != nil {
		return nil, err
	}
	c.now = c.at(e.At)
	c.synced, c.uninstalling, c.calls.lastID = s.Synced, s.Uninstalling, s.LastCall
	c.workers.Pace = sched.Pace{Lookup: s.Lookups.load(), Inspection: s.Inspections.load(), Any: s.AllCalls.load()}
	c.lanes.PassedOver = sched.PassedOver{Backlog: s.BacklogPassedOver, Retry: s.RetryPassedOver}
	c.listing = listing{done: s.Listed, failures: s.ListFailures}
	if s.ListAt != nil {
		c.listing.dueAt = c.at(*s.ListAt)
	}
	if s.ListCall != nil {
		return c, c.restoreCall(nil, *s.ListCall)
	}
	return c, nil
}

func (c *Core) at(o offset) time.Time { return c.epoch.Add(time.Duration(o)) }

func (c *Core) restoreCall(p *tracked, s storedCall) error {
	switch {
	case !slices.Contains(allOps[:], s.Op) || (s.Op == backend.OpList) != (p == nil):
		return fmt.Errorf("call %d cannot have the op %q", s.ID, s.Op)
	case s.ID == 0 || s.ID > c.calls.lastID || c.calls.byID[s.ID] != nil || p != nil && p.calls[laneOf(s.Op)] != nil:
		return fmt.Errorf("call %d cannot be in flight", s.ID)
	}
	f := &flight{id: s.ID, op: s.Op, pod: p, started: c.at(s.Started), version: s.Version, expired: s.Expired, undone: s.Undone}
	if p != nil {
		if f.mirror = p.MirrorUID; s.OldMirror {
			f.mirror += " before"
		}
	}
	kind := sched.Plain
	if s.Check {
		kind = sched.ForCheck
	} else if s.Background {
		kind = sched.Background
	}
	c.board(f, kind)
	return nil
}

func (c *Core) restorePod(pod Pod, s *podSnapshot) error {
	if c.pods[pod.UID] != nil {
		return fmt.Errorf("the snapshot has pod %q twice", pod.UID)
	}
	p := c.track(pod.UID)
	p.Pod, p.state, p.step, p.failures = pod, s.State, storedSteps[s.Step], s.Failures
	p.sandbox.Cookie, p.report, p.failure = s.Cookie, s.Report.load(), c.failureOf(s.Op, s.Error.load())
	p.priority, p.miss = sched.Lane(s.Priority), c.failureOf(s.MissOp, s.Miss.load())
	p.leads = restoreLeads(&pod, s)
	var errs []error
	// A name that only an earlier release used is passed over.
	for name, flag := range podFlags(p) {
		*flag = slices.Contains(s.Flags, name)
	}
	for name, t := range podTimes(p) {
		if at, ok := s.Times[name]; ok {
			*t = c.at(at)
		}
	}
	for _, call := range s.Calls {
		errs = append(errs, c.restoreCall(p, call))
	}
	if p.reported && !p.deleted && p.Name != "" {
		c.names[podName{p.Namespace, p.Name}] = p
	}
	if p.state != Unmanaged {
		c.managed++
	}
	c.checked += count(p.checking())
	if p.turn {
		c.turns++
	}
	c.arrange(p)
	if !s.Queued && p.step == stepIdle && p.place.Queued() {
		// Its write is due, but its timer had not fired yet.
		p.place.Remove()
		c.timers.Set(&p.timer, earliest(c.startAt(p), c.writeAt(p)))
	}
	return errors.Join(errs...)
}

func restoreLeads(pod *Pod, s *podSnapshot) podstate.Leads {
	var lastAdded podstate.Location
	if s.Added != nil {
		lastAdded = podstate.Location{IPs: s.Added.IPs, Path: s.Added.NetnsPath}
	}
	var list []podstate.Lead
	for _, stored := range s.Leads {
		list = append(list, stored.load())
	}
	if list == nil && len(pod.IPs) > 0 {
		// Version 0.1.0 stored no leads, and had one at a time.
		lead := podstate.Lead{Location: locationOf(pod), Reported: true, Sandbox: backend.Sandbox{Cookie: s.Cookie}, Progress: podstate.Visiting}
		list = append(list, lead)
	}
	return podstate.RestoreLeads(list, lastAdded, slices.Contains(s.Flags, "markersKnown"))
}
