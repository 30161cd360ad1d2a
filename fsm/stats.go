package fsm

import (
	"maps"
	"slices"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm/internal/callerr"
	"github.com/podenroll/podenroll/retry"
)

// Stats sums up all pods. Counts of events run from the machine's start.
type Stats struct {
	// Time is the machine's clock.
	Time time.Time
	// Synced tells that the pod list was declared complete.
	Synced bool
	// Ready tells that the machine is synced, and that every pod known by then
	// has had an attempt, or needs none. It does not go back to false.
	Ready bool
	// Observing is [Config.Observe].
	Observing bool
	// ListErr tells why leftovers cannot be listed, and so are not pruned yet.
	ListErr error

	// Pods counts the pods in each state, and has every state.
	Pods map[State]int
	// Wanted counts the wanted pods.
	Wanted int
	// Unenforced counts the wanted pods that have a sandbox and are not enforced.
	// A pod without one has no traffic: it has no IP yet, or it is ending.
	Unenforced int
	// Doubtful counts the pods that are [Status.Doubtful].
	Doubtful int
	// FalseClaims counts the annotated pods that are not known to be enforced,
	// leaving out those of unknown intent.
	FalseClaims int
	// WouldChange counts the pods that have a [Status.Would].
	WouldChange int
	// FailingSince is when the longest-failing pod began to fail, or zero.
	FailingSince time.Time
	// Behind is how late the latest work is that waits for a worker: an attempt
	// counts from when it was due, and a check from its deadline.
	Behind time.Duration

	// Retries counts the failures, each of which is retried.
	Retries map[FailureKind]uint64
	// Repairs counts the times that a pod was found to have drifted.
	Repairs uint64
	// LateChecks counts the drift checks that came after their deadline: the pod's interval, or
	// half a second after a hint had made them due.
	LateChecks uint64
	// Pruned counts the orphans whose leftovers were removed.
	Pruned uint64
	// Dropped counts what slow observers and loggers have missed.
	Dropped uint64

	// Calls has the duration of the calls, by operation: all of [Ops], and those of named parts
	// that have been called.
	Calls map[backend.Op]Histogram
	// Enforcement has the times from learning that a wanted pod's sandbox may be
	// unenforced to seeing it enforced.
	Enforcement Histogram
}

// FailureKind is what failures are counted by.
type FailureKind struct {
	Op    backend.Op
	Class retry.Class
}

// Histogram is a distribution of durations.
type Histogram struct {
	Count uint64
	Sum   time.Duration
	// Buckets has, for each bound, how many durations were at most that long.
	Buckets map[time.Duration]uint64
}

var bucketBounds = [...]time.Duration{
	100 * time.Microsecond, 500 * time.Microsecond,
	time.Millisecond, 5 * time.Millisecond, 10 * time.Millisecond, 50 * time.Millisecond,
	100 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 5 * time.Second, 10 * time.Second, time.Minute, 10 * time.Minute,
}

type histogram struct {
	counts [len(bucketBounds) + 1]uint64
	sum    time.Duration
}

func (h *histogram) add(d time.Duration) {
	i := 0
	for i < len(bucketBounds) && d > bucketBounds[i] {
		i++
	}
	h.counts[i]++
	h.sum += d
}

func (h *histogram) export() Histogram {
	out := Histogram{Sum: h.sum, Buckets: make(map[time.Duration]uint64, len(bucketBounds))}
	for i, count := range h.counts {
		out.Count += count
		if i < len(bucketBounds) {
			out.Buckets[bucketBounds[i]] = out.Count
		}
	}
	return out
}

var allOps = [...]backend.Op{
	backend.OpInspect, backend.OpResolve, backend.OpControlSet, backend.OpXDPAttach, backend.OpTCAttach, OpAnnotate,
	backend.OpTCDetach, backend.OpXDPDetach, backend.OpControlClear, OpUnannotate, backend.OpList,
}

// Ops returns every operation that the machine calls, but for those of named parts: see
// [backend.AttachOp].
func Ops() []backend.Op { return slices.Clone(allOps[:]) }

type counters struct {
	retries         map[FailureKind]uint64
	repairs, pruned uint64
	lateChecks      uint64
	calls           [len(allOps)]histogram
	namedCalls      map[backend.Op]*histogram
	enforcement     histogram
}

func (c *counters) timeCall(op backend.Op, d time.Duration) {
	if i := slices.Index(allOps[:], op); i >= 0 {
		c.calls[i].add(d)
		return
	}
	if c.namedCalls == nil {
		c.namedCalls = map[backend.Op]*histogram{}
	}
	if c.namedCalls[op] == nil {
		c.namedCalls[op] = &histogram{}
	}
	c.namedCalls[op].add(d)
}

func (c *counters) countFailure(f *callerr.Failure) {
	if c.retries == nil {
		c.retries = map[FailureKind]uint64{}
	}
	c.retries[FailureKind{f.Op, f.Class}]++
}

// Stats is [Machine.Stats].
func (c *Core) Stats() Stats {
	s := Stats{
		Time: c.now, Synced: c.synced, Ready: c.synced, Observing: c.observing,
		Pods:    map[State]int{},
		Retries: maps.Clone(c.counters.retries), Repairs: c.counters.repairs, Pruned: c.counters.pruned, LateChecks: c.counters.lateChecks,
		Calls: map[backend.Op]Histogram{}, Enforcement: c.counters.enforcement.export(),
	}
	if c.listing.failure != nil {
		s.ListErr = c.listing.failure.Err
	}
	for i, op := range allOps {
		s.Calls[op] = c.counters.calls[i].export()
	}
	for op, calls := range c.counters.namedCalls {
		s.Calls[op] = calls.export()
	}
	var states [len(stateNames)]int
	for _, p := range c.roster {
		states[p.state]++
		s.Ready = s.Ready && !p.Startup.BlocksReadiness()
		if !p.Halted() {
			c.addToStats(&s, p)
		}
	}
	for _, state := range States() {
		s.Pods[state] = states[state]
	}
	return s
}

func (c *Core) addToStats(s *Stats, p *tracked) {
	enforced := p.Evidence.Enforced()
	// A daemon that has never found a sandbox cannot tell its end from a fault of its own.
	ending := c.mayBeEnding(p) && (p.Presence.Terminating() || p.Evidence.Inspected())
	if !ending {
		s.FailingSince = earliest(s.FailingSince, p.Trouble.Since())
	}
	if p.place.Queued() && p.makesBackendCalls() {
		s.Behind = max(s.Behind, c.now.Sub(p.lateFrom()))
	}
	if p.Wanted() {
		s.Wanted++
	}
	if p.Wanted() && p.Located() && !enforced && !ending {
		s.Unenforced++
	}
	if len(c.would(p)) > 0 {
		s.WouldChange++
	}
	if p.doubtful() {
		s.Doubtful++
	}
	if p.Claim.Annotated() && p.Writable() && !enforced {
		s.FalseClaims++
	}
}
