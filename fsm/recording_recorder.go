package fsm

import (
	"slices"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm/internal/callerr"
	"github.com/podenroll/podenroll/fsm/internal/tape"
)

// recorder turns a Core's inputs into entries. Beside what a replay needs, they have
// what a timeline shows: reasons, waits, errors and facts. With those a recording can be
// read without a Core, and so by a version that would decide otherwise.
type recorder struct {
	ring *tape.Ring

	// Of the input in progress:
	firstTransition int
	seen            uint64
	draws           []float64
}

// open begins an input.
func (r *recorder) open(c *Core) {
	if r.ring.NeedsSnapshot() {
		r.ring.Rotate(c.snapshot())
	}
	r.firstTransition = len(c.out.Transitions)
	r.seen = 0
	r.draws = nil
}

// Recording is [Machine.Recording].
func (c *Core) Recording() Recording {
	if c.recorder == nil {
		return Recording{}
	}
	return Recording{c.recorder.ring.Entries()}
}

// record keeps an input that has just been handled. It is about the pod with the
// given UID, or about none if that is empty.
func (c *Core) record(uid string, e *tape.Entry) {
	r := c.recorder
	e.At, e.Seen, e.Draws = tape.Since(c.epoch, c.now), r.seen, r.draws
	for _, t := range c.out.Transitions[r.firstTransition:] {
		e.Then = append(e.Then, storeTransition(e, &t))
		r.ring.AddFacts(e, c.facts(t.Pod.UID))
	}
	if uid != "" {
		r.ring.AddFacts(e, c.facts(uid))
	}
	r.ring.Append(e)
}

func (c *Core) facts(uid string) tape.Facts {
	facts := tape.Facts{UID: uid}
	if p := c.pods[uid]; p != nil {
		facts.Enforced = p.Evidence.Enforced()
		facts.Annotated = p.Claim.Annotated() && !p.Absent()
	}
	return facts
}

// storeTransition returns the stored form of a transition that an entry caused.
func storeTransition(e *tape.Entry, t *Transition) tape.Transition {
	stored := tape.Transition{UID: t.Pod.UID, From: tape.State(t.From), To: tape.State(t.To), Reason: t.Reason}
	if !t.NextRetry.IsZero() {
		wait := tape.Since(t.Time, t.NextRetry)
		stored.Wait = &wait
	}
	if t.Err == nil {
		return stored
	}
	problem := tape.StoreError(t.Err)
	isEntrysOwn := e.Error != nil && e.Op == t.Op && e.Error.Text == problem.Text
	if t.To != Failed || !isEntrysOwn {
		stored.Op = t.Op
		stored.Error = problem
	}
	return stored
}

func storePod(pod *Pod) *tape.Pod {
	return &tape.Pod{
		UID: pod.UID, MirrorUID: pod.MirrorUID, Namespace: pod.Namespace, Name: pod.Name,
		IPs: slices.Clone(pod.IPs), NetnsPath: pod.NetnsPath, Plan: pod.Plan,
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
	}
}

func (c *Core) recordEvent(do tape.Input, uid string) {
	if c.recorder != nil {
		c.record(uid, &tape.Entry{Do: do, UID: uid})
	}
}

func (c *Core) recordPod(do tape.Input, pod *Pod) {
	if c.recorder != nil {
		c.record(pod.UID, &tape.Entry{Do: do, Pod: storePod(pod)})
	}
}

func (c *Core) recordCall(call *Call) {
	if c.recorder != nil {
		c.record(call.Pod.UID, &tape.Entry{Do: tape.Next, Call: call.ID, Op: call.Op, UID: call.Pod.UID})
	}
}

func (c *Core) recordResult(call *inflightCall, r *Result, failure *callerr.Failure) {
	if c.recorder == nil {
		return
	}
	e := tape.Entry{Do: tape.Result, Call: r.ID, Op: call.op, Error: tape.StoreFailure(failure), Aborted: r.Aborted}
	if failure == nil {
		e.Cookie, e.UIDs, e.Version = r.Sandbox.Cookie, slices.Clone(r.UIDs), r.Version
	}
	if failure == nil && call.op == backend.OpInspect {
		e.Report = tape.StoreReport(&r.Report)
	}
	uid := ""
	if call.pod != nil {
		uid = call.pod.uid
	}
	c.record(uid, &e)
}
