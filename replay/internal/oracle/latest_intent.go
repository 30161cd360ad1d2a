package oracle

import "github.com/podenroll/podenroll/fsm"

// latest-intent: every call follows what the daemon was last told.

// aim is what the daemon must do with a pod.
type aim uint8

const (
	aimUntold aim = iota
	aimWanted
	aimUnwanted
	aimFinished
	aimDeleted
)

// intent is what the daemon has been told to do with a pod.
type intent struct {
	aim aim
	// lastLive is what aim goes back to if a deletion is undone. It is never aimDeleted.
	lastLive aim
	// paused tells that the last update's intent was unknown.
	paused bool
	// heldByAdd tells that an ADD wants the pod, and no update has decided since.
	heldByAdd bool
	// optedOut tells that the last update's intent was unwanted, whatever the phase.
	optedOut bool
}

func (i *intent) untold() bool   { return i.aim == aimUntold }
func (i *intent) wanted() bool   { return i.aim == aimWanted }
func (i *intent) finished() bool { return i.aim == aimFinished }
func (i *intent) deleted() bool  { return i.aim == aimDeleted }

// halted reports whether the daemon must leave the pod as it is.
func (i *intent) halted() bool { return i.paused && !i.deleted() }

func (i *intent) set(aim aim) {
	i.aim = aim
	if aim != aimDeleted {
		i.lastLive = aim
	}
}

// update takes an API object's word. It leaves aim for Oracle.setAim to change.
func (i *intent) update(object *fsm.Pod, uninstalling bool) {
	i.optedOut = object.Intent == fsm.Unwanted
	switch {
	case object.Finished:
		i.decide(aimFinished)
	case uninstalling || object.Intent == fsm.Unwanted:
		i.decide(aimUnwanted)
	case object.Intent == fsm.Wanted:
		i.decide(aimWanted)
	case i.heldByAdd:
		i.lastLive = aimWanted
		i.paused = false
	default:
		i.paused = true
	}
}

func (i *intent) decide(aim aim) {
	i.lastLive = aim
	i.paused = false
	i.heldByAdd = false
}

func (i *intent) add() {
	i.heldByAdd = true
	i.paused = false
}

func (i *intent) uninstall() {
	i.heldByAdd = false
	i.paused = false
}

func (o *Oracle) checkCallFollowsIntent(c *Call) {
	intent := &c.pod.intent
	switch {
	case intent.halted():
		o.forbidden(c, LatestIntent, "for a pod of unknown intent")
	case intent.untold():
		// There is no intent to follow: see checkNothingPrunedEarly.
	case (c.kind == callAttach || c.Op == fsm.OpAnnotate) && !intent.wanted():
		o.forbidden(c, LatestIntent, "for a pod that is no longer wanted")
	case c.kind == callWrite && o.config.NoAnnotation:
		o.forbidden(c, LatestIntent, "by a daemon that has no annotation")
	case c.kind == callWrite && intent.deleted():
		o.forbidden(c, LatestIntent, "for a deleted pod")
	case c.kind == callWrite && c.pod.objectless():
		o.forbidden(c, LatestIntent, "for a pod that only the runtime knows")
	}
}
