package recorded

import (
	"cmp"
	"time"

	"k8s.io/utils/ptr"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/retry"
)

// This file gives a transition of v0.1.0 its reason, wait and error, once the
// entry's input has been followed.

// v010Failure is what a transition to Failed tells.
type v010Failure struct {
	op      backend.Op
	problem *storedError
	wait    time.Duration
}

func (m *v010Machine) explainTransition(e *entry, t *storedTransition) {
	p := m.pod(t.UID)
	p.state = t.From
	switch t.To {
	case fsm.Pending:
		m.explainPending(p, t)
	case fsm.Attaching:
		t.Reason = "attempt starts"
	case fsm.Attached:
		t.Reason = "every part seen"
		p.steadySince = ptr.To(m.now)
	case fsm.Annotated:
		t.Reason = "annotation in place"
		p.steadySince = ptr.To(m.now)
	case fsm.Failed:
		m.explainFailed(p, e, t)
	case fsm.Detaching:
		m.explainDetaching(p, t)
	case fsm.Detached:
		t.Reason = "every part gone"
		p.enforced = false
		p.owned = false
	case fsm.Unmanaged:
		t.Reason = "no annotation left"
		p.steadySince = ptr.To(m.now)
	}
	p.state = t.To
}

func (m *v010Machine) explainPending(p *v010Pod, t *storedTransition) {
	switch {
	case m.restarts[p] != "":
		t.Reason = m.restarts[p]
	case t.From == fsm.Failed:
		t.Reason = "retry"
	case p.checking():
		t.Reason = cmp.Or(m.drifts[p], "annotation was removed")
		t.Wait = ptr.To(duration(m.repairWait(p)))
		p.abandonAttempt()
	}
}

func (m *v010Machine) explainDetaching(p *v010Pod, t *storedTransition) {
	if p.wanted() {
		// The machine gave up on a pod that only an enroll had named.
		m.delete(p)
	}
	switch {
	case t.From != fsm.Unmanaged:
		t.Reason = cmp.Or(m.restarts[p], "retry")
	case p.owned:
		t.Reason = m.purpose(p)
	default:
		t.Reason = "annotated but not wanted"
		t.Wait = ptr.To(duration(m.repairWait(p)))
	}
}

func (m *v010Machine) explainFailed(p *v010Pod, e *entry, t *storedTransition) {
	t.Reason = "error"
	if e.Do == "next" {
		// An attempt failed without a call, as an earlier one had not returned.
		switch {
		case t.From == fsm.Attached:
			m.fail(p, fsm.OpAnnotate, m.timeoutError())
		case t.From == fsm.Detached:
			m.fail(p, fsm.OpUnannotate, m.timeoutError())
		case p.backendCall != nil:
			m.fail(p, p.backendCall.Op, m.timeoutError())
		}
	}
	if f, known := m.failures[p]; known {
		t.Op = f.op
		t.Error = f.problem
		t.Wait = ptr.To(duration(f.wait))
	}
}

// fail notes that a pod's attempt or check has failed.
func (m *v010Machine) fail(p *v010Pod, op backend.Op, problem *storedError) {
	m.forgetOldFailures(p)
	least := time.Duration(problem.After)
	if isWrite(op) {
		least = min(least, m.policy.Period)
	} else if p.wanted() {
		p.enforced = false
	}
	p.fallingBack = false
	m.failures[p] = v010Failure{op: op, problem: problem, wait: max(m.backoff(p, problem), least)}
}

// repairWait returns how long a pod that has drifted waits. It backs off if it
// had converged less than a period ago.
func (m *v010Machine) repairWait(p *v010Pod) time.Duration {
	m.forgetOldFailures(p)
	if p.steadySince == nil || m.steady(p) {
		return 0
	}
	return m.backoff(p, nil)
}

func (m *v010Machine) steady(p *v010Pod) bool {
	return p.steadySince != nil && m.now-*p.steadySince >= m.policy.Period
}

func (m *v010Machine) forgetOldFailures(p *v010Pod) {
	if (p.state == fsm.Annotated || p.state == fsm.Unmanaged) && m.steady(p) {
		p.failures = 0
	}
}

// backoff counts a failure, and returns the wait after it. The error may be nil.
func (m *v010Machine) backoff(p *v010Pod, problem *storedError) time.Duration {
	p.failures++
	wait := m.policy.Wait(p.failures)
	if problem != nil && problem.Class == retry.Permanent {
		wait = m.policy.Period
	}
	return m.policy.Spread(wait, m.draw())
}

// draw uses up the entry's next random number. Without jitter there is none.
func (m *v010Machine) draw() float64 {
	if len(m.draws) == 0 {
		return 0
	}
	random := m.draws[0]
	m.draws = m.draws[1:]
	return random
}
