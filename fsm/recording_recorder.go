package fsm

import (
	"maps"
	"time"
	"unique"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm/internal/callerr"
	"github.com/podenroll/podenroll/fsm/internal/tape"
)

// recorder turns a Core's inputs into entries. Beside what a replay needs, they have
// what a timeline shows: reasons, waits, errors and facts. With those a recording can be
// read without a Core, and so by a version that would decide otherwise.
type recorder struct {
	ring *tape.Ring
	size int // Config.Record

	// Of the input in progress:
	moves []recordedMove
	seen  uint64
	draws []float64

	// The ring packs an entry at once, so the next one can use these again.
	pod    tape.Pod
	report tape.Report
	then   []tape.Transition
	facts  []tape.Facts
	// last is the pod that was last heard of. It saves most lookups.
	last *tracked
}

// recordedMove is a transition of the input in progress.
type recordedMove struct {
	pod *tracked
	change
	nextRetry time.Time
}

// open begins an input.
func (r *recorder) open(c *Core) {
	if r.ring.NeedsSnapshot(len(c.pods)) {
		maps.DeleteFunc(c.whyUnwanted, func(uid, _ string) bool { return c.pods[uid] == nil })
		r.ring.Rotate(c.snapshot())
	}
	r.moves = r.moves[:0]
	r.seen = 0
	r.draws = r.draws[:0]
}

// record keeps an input that has just been handled. It is about the pod with the
// given UID, or about none if that is empty.
func (c *Core) record(uid string, e *tape.Entry) {
	r := c.recorder
	r.then, r.facts = r.then[:0], r.facts[:0]
	for i := range r.moves {
		move := &r.moves[i]
		r.then = append(r.then, c.storeTransition(e, move))
		r.addFacts(c, move.pod.uid)
	}
	if uid != "" {
		r.addFacts(c, uid)
	}
	e.At, e.Seen, e.Draws, e.Then, e.Facts = tape.Since(c.epoch, c.now), r.seen, r.draws, r.then, r.facts
	var bookmark *tape.Bookmark
	if len(r.facts) == 1 && r.last != nil {
		bookmark = &r.last.onTape
	}
	r.ring.Append(e, bookmark)
}

// addFacts leaves last at the pod with that UID, or nil.
func (r *recorder) addFacts(c *Core, uid string) {
	if n := len(r.facts); n > 0 && r.facts[n-1].UID == uid {
		return
	}
	if r.last == nil || r.last.uid != uid || !c.holds(r.last) {
		r.last = c.pods[uid]
	}
	if r.last == nil {
		r.facts = append(r.facts, tape.Facts{UID: uid})
	} else {
		r.facts = append(r.facts, r.last.facts())
	}
}

func (p *tracked) facts() tape.Facts {
	return tape.Facts{UID: p.uid, Enforced: p.Evidence.Enforced(), Annotated: p.Claim.Annotated() && !p.Absent()}
}

// storeTransition returns the stored form of a transition that an entry caused.
func (c *Core) storeTransition(e *tape.Entry, move *recordedMove) tape.Transition {
	stored := tape.Transition{UID: move.pod.uid, From: tape.State(move.from), To: tape.State(move.to), Reason: reasonTexts[move.why]}
	if move.part != (unique.Handle[string]{}) {
		stored.Reason = move.why.text(move.part.Value())
	}
	if !move.nextRetry.IsZero() {
		wait := tape.Since(c.now, move.nextRetry)
		stored.Wait = &wait
	}
	if move.failure == nil {
		return stored
	}
	problem := tape.StoreError(move.failure.Err)
	isEntrysOwn := e.Error != nil && e.Op == move.failure.Op && e.Error.Text == problem.Text
	if move.to != Failed || !isEntrysOwn {
		stored.Op = move.failure.Op
		stored.Error = problem
	}
	return stored
}

// recordMove notes a transition, for the entry of the input that has caused it.
func (c *Core) recordMove(p *tracked, ch change) {
	if c.recorder == nil {
		return
	}
	move := recordedMove{pod: p, change: ch}
	if ch.why.beginsWait() {
		move.nextRetry = p.Timing.DueAt()
	}
	c.recorder.moves = append(c.recorder.moves, move)
	c.recorder.last = p
}

func storePod(stored *tape.Pod, pod *Pod) {
	*stored = tape.Pod{
		UID: pod.UID, MirrorUID: pod.MirrorUID, Namespace: pod.Namespace, Name: pod.Name,
		IPs: pod.IPs, NetnsPath: pod.NetnsPath, Plan: pod.Plan,
		Intent: tape.Intent(pod.Intent), Finished: pod.Finished, Terminating: pod.Terminating, RuntimeOnly: pod.RuntimeOnly,
		Annotated: pod.Annotated, Version: pod.Version,
	}
}

func loadPod(s *tape.Pod) Pod {
	return Pod{
		UID: s.UID, MirrorUID: s.MirrorUID, Namespace: s.Namespace, Name: s.Name,
		IPs: s.IPs, NetnsPath: s.NetnsPath, Plan: s.Plan,
		Intent: Intent(s.Intent), Finished: s.Finished, Terminating: s.Terminating, RuntimeOnly: s.RuntimeOnly,
		Annotated: s.Annotated, Version: s.Version,
	}
}

// recordVersion notes a pod's version before an input that compares with it.
func (c *Core) recordVersion(p *tracked) {
	if c.recorder != nil {
		c.recorder.seen = p.Claim.Version()
		c.recorder.last = p
	}
}

// recordSubject notes the pod that the input is about, or nil.
func (c *Core) recordSubject(p *tracked) {
	if c.recorder != nil {
		c.recorder.last = p
	}
}

func (c *Core) recordEvent(do tape.Input, uid string) {
	if c.recorder != nil {
		c.record(uid, &tape.Entry{Do: do, UID: uid})
	}
}

func (c *Core) recordPod(do tape.Input, pod *Pod) {
	if c.recorder != nil {
		c.forgetWhy(do, pod)
		storePod(&c.recorder.pod, pod)
		c.record(pod.UID, &tape.Entry{Do: do, Pod: &c.recorder.pod})
	}
}

// recordCall takes a zero Call for a step that has ended without one.
func (c *Core) recordCall(call *Call) {
	r := c.recorder
	switch {
	case r == nil:
	case r.last != nil && r.last.uid == call.Pod.UID && c.isRoutine(r.last):
		c.recordRoutine(r.last, &tape.Routine{Call: call.ID, Op: call.Op})
	default:
		c.record(call.Pod.UID, &tape.Entry{Do: tape.Next, Call: call.ID, Op: call.Op, UID: call.Pod.UID})
	}
}

func (c *Core) recordResult(call *inflightCall, r *Result, failure *callerr.Failure) {
	if c.recorder == nil {
		return
	}
	var report *tape.Report
	if failure == nil && call.op == backend.OpInspect {
		report = &c.recorder.report
		report.Store(&r.Report)
	}
	if failure == nil && !r.Aborted && len(r.UIDs) == 0 && call.pod != nil && c.isRoutine(call.pod) {
		c.recordRoutine(call.pod, &tape.Routine{IsResult: true, Call: r.ID, Op: call.op, Report: report, Cookie: r.Sandbox.Cookie, Version: r.Version})
		return
	}
	c.recordFullResult(call, r, failure, report)
}

func (c *Core) recordFullResult(call *inflightCall, r *Result, failure *callerr.Failure, report *tape.Report) {
	e := tape.Entry{Do: tape.Result, Call: r.ID, Op: call.op, Error: tape.StoreFailure(failure), Aborted: r.Aborted, Report: report}
	if failure == nil {
		e.Cookie, e.UIDs, e.Version = r.Sandbox.Cookie, r.UIDs, r.Version
	}
	if report != nil && c.foundDrift() {
		e.Found = tape.StoreFound(r.Report.Hooks)
	}
	uid := ""
	if call.pod != nil {
		uid = call.pod.uid
	}
	c.record(uid, &e)
}

// isRoutine reports whether the input in progress, which is about a call of the pod, has had no
// effect that a [tape.Routine] lacks the fields for.
func (c *Core) isRoutine(p *tracked) bool {
	return len(c.recorder.moves) == 0 && len(c.recorder.draws) == 0 && c.holds(p)
}

// recordRoutine is record for such an input.
func (c *Core) recordRoutine(p *tracked, routine *tape.Routine) {
	routine.At, routine.Seen = tape.Since(c.epoch, c.now), c.recorder.seen
	routine.Facts, routine.Bookmark = p.facts(), &p.onTape
	c.recorder.ring.AppendRoutine(routine)
}

// foundDrift reports whether the input in progress is a check that has found a part faulty.
func (c *Core) foundDrift() bool {
	moves := c.recorder.moves
	return len(moves) > 0 && moves[0].why == reasonDrifted
}
