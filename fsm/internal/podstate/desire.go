package podstate

// Desire is what the host wants for a pod.
type Desire struct {
	// goal is the last that was known. It is never GoalForget, which is no wish.
	goal  Goal
	basis basis
}

// basis tells what a Desire's goal rests on.
type basis uint8

const (
	decided       basis = iota // the last update gave it
	paused                     // the last update gave none
	heldByRuntime              // an ADD gave it, and updates that give none do not pause it
)

// Goal returns the last goal that was known.
func (d *Desire) Goal() Goal { return d.goal }

// Finished reports whether that was GoalFinish.
func (d *Desire) Finished() bool { return d.goal == GoalFinish }

// Paused reports whether the pod's intent is unknown just now.
func (d *Desire) Paused() bool { return d.basis == paused }

// After returns the Desire that an update leaves. GoalNone stands for an intent that
// is unknown.
func (d *Desire) After(told Goal) Desire {
	switch {
	case told != GoalNone:
		return Desire{goal: told, basis: decided}
	case d.basis == heldByRuntime:
		return *d
	}
	return Desire{goal: d.goal, basis: paused}
}

// Take takes an update's goal, as After describes.
func (d *Desire) Take(told Goal) { *d = d.After(told) }

// WantForRuntime takes an ADD.
func (d *Desire) WantForRuntime() { *d = Desire{goal: GoalEnroll, basis: heldByRuntime} }

// Uninstall makes the pod unwanted, also if its intent is unknown. A pod that had
// finished before such an update runs again, since that of a finished pod gives a goal.
func (d *Desire) Uninstall() {
	if !d.Finished() || d.Paused() {
		d.goal = GoalRemove
	}
	d.basis = decided
}
