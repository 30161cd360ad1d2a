package fsm

import (
	"time"
	"unique"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm/internal/callerr"
)

// Transition is one change of a pod's state.
type Transition struct {
	// Time is when it happened.
	Time time.Time
	// Pod is the pod as the machine knows it.
	Pod      Pod
	From, To State
	// Reason says why, for people. Its wording may change.
	Reason string
	// Op and Err are the call that failed, if To is [Failed].
	Op  backend.Op
	Err error
	// NextRetry is the time of the next attempt, if the pod has failed or
	// drifted. It is not kept in a history.
	NextRetry time.Time
}

type reason uint8

const (
	reasonWanted reason = iota
	reasonEnroll
	reasonNewSandbox
	reasonNewMirror
	reasonNewPlan
	reasonDeclaredLost
	reasonAttempt
	reasonVerified
	reasonAnnotated
	reasonError
	reasonRetry
	reasonUnwanted
	reasonFinished
	reasonDeleted
	reasonOrphan
	reasonUninstall
	reasonRemoved
	reasonReleased
	reasonDrifted // of a part
	reasonSurplus // likewise
	reasonAnnotationLost
	reasonAnnotationFound
)

var reasonTexts = [...]string{
	reasonWanted:          "wanted",
	reasonEnroll:          "CNI add",
	reasonNewSandbox:      "new sandbox",
	reasonNewMirror:       "new mirror pod",
	reasonNewPlan:         "new plan",
	reasonDeclaredLost:    "a part was declared lost",
	reasonAttempt:         "attempt starts",
	reasonVerified:        "every part seen",
	reasonAnnotated:       "annotation in place",
	reasonError:           "error",
	reasonRetry:           "retry",
	reasonUnwanted:        "not wanted",
	reasonFinished:        "finished",
	reasonDeleted:         "deleted",
	reasonOrphan:          "orphan",
	reasonUninstall:       "uninstall",
	reasonRemoved:         "every part gone",
	reasonReleased:        "no annotation left",
	reasonDrifted:         "drifted",
	reasonSurplus:         "is not in the plan",
	reasonAnnotationLost:  "annotation was removed",
	reasonAnnotationFound: "annotated but not wanted",
}

// text takes the name of the part that the reason is about, or "".
func (r reason) text(part string) string {
	switch part {
	case "":
		return reasonTexts[r]
	case backend.Control.String():
		part = "control state"
	}
	return part + " " + reasonTexts[r]
}

// beginsWait reports whether a transition for this reason sets a time for the next attempt.
func (r reason) beginsWait() bool {
	switch r {
	case reasonError, reasonDrifted, reasonSurplus, reasonAnnotationLost, reasonAnnotationFound:
		return true
	default:
		return false
	}
}

// historyLength is how many transitions a pod remembers.
const historyLength = 16

// change is a Transition as a pod's history keeps it.
type change struct {
	at       time.Duration // since the Core's epoch
	failure  *callerr.Failure
	part     unique.Handle[string] // that the reason is about, or zero
	from, to State
	why      reason
}

func (p *tracked) remember(c change) {
	switch len(p.history) {
	case 0:
		p.history = make([]change, 0, 4) // as many as a pod has that meets no trouble
	case historyLength:
		p.history = p.history[:copy(p.history, p.history[1:])]
	}
	p.history = append(p.history, c)
}

// tell puts a change of state in the pod's history and in the Core's output.
func (c *Core) tell(p *tracked, ch change) {
	p.remember(ch)
	c.recordMove(p, ch)
	if c.transitionsUnread {
		return
	}
	t := c.transition(p, ch)
	if ch.why.beginsWait() {
		t.NextRetry = p.Timing.DueAt()
	}
	c.out.Transitions = append(c.out.Transitions, t)
}

func (c *Core) transition(p *tracked, ch change) Transition {
	t := Transition{Time: c.now, Pod: p.view(), From: ch.from, To: ch.to, Reason: reasonTexts[ch.why]}
	if ch.part != (unique.Handle[string]{}) {
		t.Reason = ch.why.text(ch.part.Value())
	}
	if ch.failure != nil {
		t.Op, t.Err = ch.failure.Op, ch.failure.Err
	}
	return t
}

// History is [Machine.History].
func (c *Core) History(uid string) []Transition {
	p := c.pods[uid]
	if p == nil {
		return nil
	}
	history := make([]Transition, len(p.history))
	for i, ch := range p.history {
		history[i] = c.transition(p, ch)
		// Counted back from now, in case the wall clock was set since the start.
		history[i].Time = c.now.Add(ch.at - c.now.Sub(c.epoch))
	}
	return history
}
