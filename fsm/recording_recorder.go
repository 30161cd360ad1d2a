package fsm

import (
	"slices"

	"github.com/podenroll/podenroll/backend"
)

// recorder keeps a Core's last inputs in two segments, each of which begins with
// a snapshot. When the newer one is full, the older one is dropped whole, so
// what is left can always be replayed. Entries never change once they are in.
type recorder struct {
	segmentSize  int
	older, newer segment
	// callUIDs has the pod of each call in flight, which a result does not name.
	callUIDs map[uint64]string
	// facts has those last stored for each pod since the newer snapshot.
	facts map[string]storedFacts

	// Of the input in progress:
	firstTransition int
	seen            uint64
	draws           []float64
}

type segment struct {
	snapshot, inputs []entry
	size             int // the inputs, of which one with a long error counts for several
}

func newRecorder(c *Core, size int) *recorder {
	r := &recorder{segmentSize: max(size/2, 1), callUIDs: map[uint64]string{}, facts: map[string]storedFacts{}}
	r.newer = segment{snapshot: explainedSnapshot(c)}
	return r
}

func (r *recorder) open(c *Core) {
	if r.newer.size >= r.segmentSize {
		r.older = r.newer
		r.newer = segment{snapshot: explainedSnapshot(c)}
		clear(r.facts)
	}
	r.firstTransition, r.seen, r.draws = len(c.out.Transitions), 0, nil
}

// Recording is [Machine.Recording].
func (c *Core) Recording() Recording {
	switch r := c.recorder; {
	case r == nil:
		return Recording{}
	case r.older.snapshot == nil:
		return Recording{slices.Concat(r.newer.snapshot, r.newer.inputs)}
	default:
		return Recording{slices.Concat(r.older.snapshot, r.older.inputs, r.newer.inputs)}
	}
}

// record keeps an input that has just been handled. It is about the pod with the
// given UID, or about none if that is empty.
func (c *Core) record(uid string, e entry) {
	r := c.recorder
	e.At, e.Seen, e.Draws = offset(c.now.Sub(c.epoch)), r.seen, r.draws
	for _, t := range c.out.Transitions[r.firstTransition:] {
		e.Then = append(e.Then, storeTransition(&e, &t))
		r.addFacts(c, &e, t.Pod.UID)
	}
	if uid != "" {
		r.addFacts(c, &e, uid)
	}
	r.newer.inputs = append(r.newer.inputs, e)
	r.newer.size += e.weight()
}

// weight returns how many inputs an entry counts for.
func (e *entry) weight() int {
	errorBytes := 0
	if e.Error != nil {
		errorBytes += len(e.Error.Text)
	}
	for _, t := range e.Then {
		if t.Error != nil {
			errorBytes += len(t.Error.Text)
		}
	}
	return 1 + errorBytes/(usualErrorText+1)
}

// recordVersion notes a pod's version before an input that compares with it.
func (c *Core) recordVersion(p *tracked) {
	if c.recorder != nil {
		c.recorder.seen = p.Version
	}
}

func (c *Core) recordEvent(do input, uid string) {
	if c.recorder != nil {
		c.record(uid, entry{Do: do, UID: uid})
	}
}

func (c *Core) recordPod(do input, pod *Pod) {
	if c.recorder != nil {
		stored := storedPod(*pod)
		stored.IPs = slices.Clone(pod.IPs)
		c.record(pod.UID, entry{Do: do, Pod: &stored})
	}
}

func (c *Core) recordCall(call Call) {
	if c.recorder == nil {
		return
	}
	if call.Pod.UID != "" {
		c.recorder.callUIDs[call.ID] = call.Pod.UID
	}
	c.record(call.Pod.UID, entry{Do: inputNext, Call: call.ID, Op: call.Op, UID: call.Pod.UID})
}

func (c *Core) recordResult(op backend.Op, r Result, problem *failure) {
	if c.recorder == nil {
		return
	}
	e := entry{Do: inputResult, Call: r.ID, Op: op, Error: storeError(problem), Aborted: r.Aborted}
	if problem == nil {
		e.Cookie, e.UIDs, e.Version = r.Sandbox.Cookie, slices.Clone(r.UIDs), r.Version
		if op == backend.OpInspect {
			e.Report = storeReport(r.Report)
		}
	}
	uid := c.recorder.callUIDs[r.ID]
	delete(c.recorder.callUIDs, r.ID)
	c.record(uid, e)
}
