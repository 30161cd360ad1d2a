// Package podstate holds what the machine knows of one pod. It has no clock, no
// queue and no other pod, and decides nothing.
//
// Each kind of knowledge is a small type whose fields are private, and change only
// by its named moves. What must hold within one type is written on its fields. What
// spans types is in [Pod.CheckInvariants].
package podstate

import (
	"errors"
	"time"
)

// Pod is all that is known of one pod, but for its place in the lifecycle.
type Pod struct {
	Presence Presence // whether it has an API object
	Desire   Desire   // what the host wants for it
	Plan     Plan     // which parts it should have
	Leads    Leads    // where its sandboxes may be
	Evidence Evidence // what was seen there
	Claim    Claim    // its annotation
	Attempt  Attempt  // what is being done for it
	Work     Work     // what that has changed
	Timing   Timing   // when the next attempt or check is
	Trouble  Trouble  // what has gone wrong
	Startup  Startup  // whether the daemon's readiness waits for it
}

// Goal is what a pod should come to. Any change of it restarts the pod at once.
type Goal uint8

const (
	// GoalNone is that of a pod whose intent has never been known.
	GoalNone Goal = iota
	// GoalEnroll is to be enforced and annotated.
	GoalEnroll
	// GoalRemove is to lose every part, and then the annotation.
	GoalRemove
	// GoalFinish is the same, once the sandbox has gone.
	GoalFinish
	// GoalForget is to lose every part once the sandbox has gone. There is no API
	// object.
	GoalForget
)

// Goal returns what the pod should come to.
func (p *Pod) Goal() Goal {
	if p.Absent() {
		return GoalForget
	}
	return p.Desire.goal
}

// Wanted reports whether the pod should be enforced.
func (p *Pod) Wanted() bool { return p.Goal() == GoalEnroll }

// Unwanted reports whether the pod should have nothing of ours in the end. A pod
// whose intent has never been known is neither wanted nor unwanted.
func (p *Pod) Unwanted() bool { return p.Goal() != GoalEnroll && p.Goal() != GoalNone }

// Absent reports whether the pod has no API object, by an event or by a write.
func (p *Pod) Absent() bool { return p.Presence.Deleted() || p.Claim.objectGone }

// Ended reports whether the API says that the pod is over. It may still run.
func (p *Pod) Ended() bool { return p.Absent() || p.Desire.Finished() }

// Halted reports whether the pod must be left as it is.
func (p *Pod) Halted() bool { return p.Desire.Paused() && !p.Absent() }

// Writable reports whether the pod may have an API object.
func (p *Pod) Writable() bool { return !p.Absent() && !p.Presence.Objectless() }

// Claimed reports whether the pod may have the annotation.
func (p *Pod) Claimed() bool { return p.Writable() && (p.Claim.annotated || p.Claim.maybeSet) }

// Located reports whether anything leads to a sandbox of the pod.
func (p *Pod) Located() bool { return !p.Leads.Empty() }

// Protected reports whether no part was missing at the last inspection.
func (p *Pod) Protected() bool {
	if p.Evidence.lost || p.FailsToMakeUpALoss() {
		return false
	}
	if p.Wanted() {
		return p.Leads.Protected()
	}
	return p.Evidence.inspected && !p.Evidence.Faulty() && p.Evidence.report.Protected()
}

// FailsToMakeUpALoss reports whether the host has declared a part lost, and an attempt has failed
// without setting it up. No earlier inspection then counts.
func (p *Pod) FailsToMakeUpALoss() bool {
	return p.Trouble.failure != nil && !p.Evidence.Enforced() && p.Plan.StillLost()
}

// CheckInvariants returns what does not hold. That is always a bug.
func (p *Pod) CheckInvariants() error {
	var errs []error
	must := func(holds bool, problem string) {
		if !holds {
			errs = append(errs, errors.New(problem))
		}
	}
	kind := p.Attempt.Step().Kind
	must(!p.Evidence.Enforced() || !p.Evidence.lost, "it is enforced, and its sandbox is lost")
	must(!p.Evidence.Enforced() || p.Evidence.inspected, "it is enforced without an inspection")
	must(p.Wanted() || !p.Leads.Waiting(), "an ADD waits for it, and it is not wanted")
	must(p.Wanted() || kind != Setup && kind != Check && kind != LastLook, "it is being set up or checked, and is not wanted")
	must(p.Unwanted() || kind != Teardown, "it is being torn down, and is not unwanted")
	must(p.Attempt.holdsWriterSlot || kind != LastLook && kind != Write, "it is about to write, and holds no writer's slot")
	must(!p.Presence.Objectless() || kind != LastLook && kind != Write, "it is about to write, and has no API object")
	must(!p.Desire.Finished() || p.Desire.Paused() || p.Absent() || !p.Located(), "it has finished, and is still looked for")
	ofLeads := p.Leads.checkInvariants()
	if errs == nil && p.Attempt.illegal == nil {
		return ofLeads
	}
	return errors.Join(errors.Join(errs...), p.Attempt.illegal, ofLeads)
}

// earliest returns the earlier of two times, where zero means never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
