package oracle

import (
	"fmt"
	"slices"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
)

// only-observes: a daemon that observes changes nothing, and tells truly what it would. It owes
// nothing else, so the other guarantees' deadlines do not run.

func (o *Oracle) checkObserverOnlyReads(c *Call) {
	o.checkOneCallAtATime(c)
	if c.kind != callRead {
		o.forbidden(c, OnlyObserves, "by a daemon that only observes")
	}
	if c.pod.intent.halted() {
		o.forbidden(c, LatestIntent, "for a pod of unknown intent")
	}
}

// checkObservation is for when the faults have stopped. It judges a wanted pod that has one
// sandbox, which the API shows.
func (o *Oracle) checkObservation(p *pod) {
	plain := len(p.living) == 1 && p.living[0].Sandbox == p.location.shown && p.Truth.Interfaces > 0
	if !p.intent.wanted() || p.intent.halted() || !plain || len(p.parts()) == 0 {
		return
	}
	status := o.status(p)
	for _, part := range p.parts() {
		op, needed := backend.AttachOp(part.Name), !InPlace(&p.Truth, part.Name)
		mayLookNeeded := !builtIn.has(part.Name) || p.Truth.Stale || p.Truth.ControlOpaque || !p.living[0].marked
		if would := slices.Contains(status.Would, op); would != needed && (needed || !mayLookNeeded) {
			o.violated(p, OnlyObserves, fmt.Sprintf("that %s is needed is %t, and it would make %v", op, needed, status.Would))
		}
	}
	if needed := !o.config.NoAnnotation && !p.Annotated(); slices.Contains(status.Would, fsm.OpAnnotate) != needed {
		o.violated(p, OnlyObserves, fmt.Sprintf("that annotate is needed is %t, and it would make %v", needed, status.Would))
	}
}
