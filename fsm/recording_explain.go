package fsm

import "k8s.io/utils/ptr"

// This file adds to the entries what a timeline shows and a replay does not need:
// reasons, waits, errors and facts. With them a recording can be read without a
// Core, and so by a version that would decide otherwise.

// explainedSnapshot returns the Core's snapshot, with each pod's facts.
func explainedSnapshot(c *Core) []entry {
	entries := c.snapshot()
	for i := range entries {
		switch e := &entries[i]; e.Do {
		case inputStart:
			e.Explained = true
		case inputPod:
			e.Facts = []storedFacts{currentFacts(c, e.Pod.UID)}
		default:
		}
	}
	return entries
}

func currentFacts(c *Core, uid string) storedFacts {
	status, _ := c.Status(uid)
	return storedFacts{UID: uid, Enforced: status.Enforced, Annotated: status.Pod.Annotated}
}

// addFacts adds a pod's facts to an entry, unless they are those last stored.
func (r *recorder) addFacts(c *Core, e *entry, uid string) {
	facts := currentFacts(c, uid)
	if facts == r.facts[uid] {
		return
	}
	r.facts[uid] = facts
	e.Facts = append(e.Facts, facts)
}

// storeTransition returns the stored form of a transition that an entry caused.
func storeTransition(e *entry, t *Transition) storedTransition {
	stored := storedTransition{UID: t.Pod.UID, From: t.From, To: t.To, Reason: t.Reason}
	if !t.NextRetry.IsZero() {
		stored.Wait = ptr.To(offset(t.NextRetry.Sub(t.Time)))
	}
	if t.Err == nil {
		return stored
	}
	problem := storeUnclassified(t.Err)
	isEntrysOwn := e.Error != nil && e.Op == t.Op && e.Error.Text == problem.Text
	if t.To != Failed || !isEntrysOwn {
		stored.Op = t.Op
		stored.Error = problem
	}
	return stored
}
