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
	return &recorder{segmentSize: max(size/2, 1), newer: segment{snapshot: c.snapshot()}}
}

func (r *recorder) open(c *Core) {
	if r.newer.size >= r.segmentSize {
		r.older, r.newer = r.newer, segment{snapshot: c.snapshot()}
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

func (c *Core) record(e entry) {
	r := c.recorder
	e.At, e.Seen, e.Draws = offset(c.now.Sub(c.epoch)), r.seen, r.draws
	e.Then = storeTransitions(c.out.Transitions[r.firstTransition:])
	r.newer.inputs = append(r.newer.inputs, e)
	if r.newer.size++; e.Error != nil {
		r.newer.size += len(e.Error.Text) / (usualErrorText + 1)
	}
}

func storeTransitions(transitions []Transition) []storedTransition {
	var stored []storedTransition
	for _, t := range transitions {
		stored = append(stored, storedTransition{t.Pod.UID, t.From, t.To})
	}
	return stored
}

// recordVersion notes a pod's version before an input that compares with it.
func (c *Core) recordVersion(p *tracked) {
	if c.recorder != nil {
		c.recorder.seen = p.Version
	}
}

func (c *Core) recordEvent(do input, uid string) {
	if c.recorder != nil {
		c.record(entry{Do: do, UID: uid})
	}
}

func (c *Core) recordPod(do input, pod *Pod) {
	if c.recorder != nil {
		stored := storedPod(*pod)
		stored.IPs = slices.Clone(pod.IPs)
		c.record(entry{Do: do, Pod: &stored})
	}
}

func (c *Core) recordCall(call Call) {
	if c.recorder != nil {
		c.record(entry{Do: inputNext, Call: call.ID, Op: call.Op, UID: call.Pod.UID})
	}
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
	c.record(e)
}
