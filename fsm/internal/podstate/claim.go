package podstate

import "time"

// Claim is what is known of a pod's annotation, and when that must go.
type Claim struct {
	// unused tells that the machine writes no annotation. None is then ever seen, or missed.
	unused bool

	// mirrorUID names a static pod's API object. The rest is about that object.
	mirrorUID string
	// objectGone tells that a write has found no object, whatever late events say.
	objectGone bool

	// annotated is as of version, the newest of any event or write. A version of zero
	// is unknown.
	annotated bool
	version   uint64
	// A failed write may have been applied, and no event can prove that it was not.
	// Only a write that succeeds clears these.
	maybeSet, maybeCleared bool

	// withdrawAt is from when the annotation is false and must go, or zero.
	withdrawAt time.Time
	// uninspectableSince is the first of the failures that have kept the pod from being
	// inspected, or zero.
	uninspectableSince time.Time
	// writeAfter is the end of the server's retry-after.
	writeAfter time.Time
}

// Disuse is for a machine that writes no annotation. It comes before any other move.
func (c *Claim) Disuse() { c.unused = true }

// MirrorUID returns the UID of a static pod's API object, or "".
func (c *Claim) MirrorUID() string { return c.mirrorUID }

// ObjectGone reports whether a write has found no API object.
func (c *Claim) ObjectGone() bool { return c.objectGone }

// Annotated reports whether the newest known version has the annotation.
func (c *Claim) Annotated() bool { return c.annotated }

// Version returns the newest known version, or zero.
func (c *Claim) Version() uint64 { return c.version }

// MayBeMissing reports whether the annotation is not known to be there.
func (c *Claim) MayBeMissing() bool { return !c.unused && (!c.annotated || c.maybeCleared) }

// KnowsLater reports whether a later version of the API object is known.
func (c *Claim) KnowsLater(version uint64) bool { return version != 0 && version < c.version }

// WithdrawAt returns from when the annotation must go, or zero.
func (c *Claim) WithdrawAt() time.Time {
	if c.objectGone {
		return time.Time{}
	}
	return c.withdrawAt
}

// WriteAfter returns the end of the server's retry-after.
func (c *Claim) WriteAfter() time.Time { return c.writeAfter }

// Observe takes the annotation's state at some version, unless a later is known.
func (c *Claim) Observe(annotated bool, version uint64) {
	if !c.KnowsLater(version) {
		c.annotated = annotated
		c.ObserveVersion(version)
	}
}

// ObserveVersion takes a version in which nothing else has changed.
func (c *Claim) ObserveVersion(version uint64) { c.version = max(c.version, version) }

// RewindVersion is for versions that have gone back, as after a restore of etcd.
func (c *Claim) RewindVersion(to uint64) { c.version = to }

// ChangeMirror takes the UID of a static pod's API object. If that is a new one,
// nothing that was seen of the old one holds for it.
func (c *Claim) ChangeMirror(uid string) {
	if uid != c.mirrorUID {
		*c = Claim{unused: c.unused, mirrorUID: uid, withdrawAt: c.withdrawAt, uninspectableSince: c.uninspectableSince, writeAfter: c.writeAfter}
	}
}

// WriteSucceeded ends the doubt that failed writes have left.
func (c *Claim) WriteSucceeded() {
	c.maybeSet = false
	c.maybeCleared = false
}

// WriteFailed takes a write that may have been applied all the same.
func (c *Claim) WriteFailed(wasAnnotate bool) {
	if wasAnnotate {
		c.maybeSet = true
	} else {
		c.maybeCleared = true
	}
}

// WriteFoundNoObject takes the one failure that is as good as a deletion.
func (c *Claim) WriteFoundNoObject() { c.objectGone = true }

// ExpectObject is for an ADD, after which a write is worth another try.
func (c *Claim) ExpectObject() { c.objectGone = false }

// HoldWrites takes a server's retry-after.
func (c *Claim) HoldWrites(until time.Time) { c.writeAfter = until }

// WithdrawBy makes a withdrawal due at that time, unless one is due sooner.
func (c *Claim) WithdrawBy(at time.Time) { c.withdrawAt = earliest(c.withdrawAt, at) }

// CancelWithdrawal is for an annotation that is true, or has been dealt with.
func (c *Claim) CancelWithdrawal() { c.withdrawAt = time.Time{} }

// CannotInspect makes a withdrawal due a grace after the first such failure in a row.
func (c *Claim) CannotInspect(now time.Time, grace time.Duration) {
	c.uninspectableSince = earliest(c.uninspectableSince, now)
	c.withdrawAt = c.uninspectableSince.Add(grace)
}

// CanInspect ends such a row, and the withdrawal that rested on it. From then on only
// a repair that fails withdraws the annotation.
func (c *Claim) CanInspect() {
	if !c.uninspectableSince.IsZero() {
		c.ForgetDoubts()
	}
}

// ForgetDoubts drops every reason to withdraw the annotation.
func (c *Claim) ForgetDoubts() {
	c.uninspectableSince = time.Time{}
	c.CancelWithdrawal()
}
