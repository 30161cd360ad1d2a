package fsm

import (
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm/internal/callerr"
	"github.com/podenroll/podenroll/fsm/internal/podstate"
)

// step is what one stage of an attempt does: the backend call that it makes, and who
// takes the result. Package podstate has the order in which the stages may come.
type step struct {
	// call completes one that has its Pod.
	call      func(*Core, *tracked, *Call)
	succeeded func(*Core, *tracked, *outcome)
	failed    func(*Core, *tracked, *callerr.Failure)
}

// outcome is the result of a call that has succeeded.
type outcome struct {
	Result
	op      backend.Op
	started time.Time
}

// setupSteps are those of a wanted pod: of an attempt, a check or a last look.
var setupSteps = [...]step{
	podstate.Lookup:  {(*Core).lookUpLead, (*Core).leadFound, (*Core).leadNotFound},
	podstate.Recall:  {(*Core).inspectMarked, (*Core).recalled, (*Core).recallFailed},
	podstate.Inspect: {(*Core).inspectSandbox, (*Core).inspected, (*Core).fail},
	podstate.Change:  {(*Core).attachNext, (*Core).attached, (*Core).changeFailed},
	podstate.Confirm: {(*Core).inspectSandbox, (*Core).inspected, (*Core).fail},
	podstate.Sweep:   {(*Core).pruneNext, (*Core).swept, (*Core).sweepFailed},
	podstate.Prune:   {(*Core).pruneNext, (*Core).pruned, (*Core).changeFailed},
}

// teardownSteps are those of a pod that is not wanted.
var teardownSteps = [...]step{
	podstate.Lookup:  {(*Core).lookUpBest, (*Core).remainsFound, (*Core).remainsNotFound},
	podstate.Inspect: {(*Core).inspectSandbox, (*Core).inspectedRemains, (*Core).failOrSkip},
	podstate.Change:  {(*Core).detachNext, (*Core).detached, (*Core).changeFailed},
	podstate.Confirm: {(*Core).inspectSandbox, (*Core).inspectedRemains, (*Core).failOrSkip},
}

// observeSteps are those of any pod, in a machine that changes nothing.
var observeSteps = [...]step{
	podstate.Lookup:  {(*Core).lookUpBest, (*Core).remainsFound, (*Core).observedNoSandbox},
	podstate.Inspect: {(*Core).inspectSandbox, (*Core).observed, (*Core).fail},
}

// stepOf returns the step that a pod takes next, or has in flight.
func stepOf(p *tracked) *step {
	switch at := p.Attempt.Step(); at.Kind {
	case podstate.Teardown:
		return &teardownSteps[at.Stage]
	case podstate.Observe:
		return &observeSteps[at.Stage]
	default:
		return &setupSteps[at.Stage]
	}
}

func (c *Core) lookUpLead(p *tracked, call *Call) {
	lead := p.Leads.Current()
	c.lookUp(p, lead.Location, call)
	call.Added = lead.Waiting && lead.Sandbox.Cookie == 0
}

func (c *Core) lookUpBest(p *tracked, call *Call) { c.lookUp(p, p.Leads.Best(), call) }

func (c *Core) lookUp(p *tracked, at podstate.Location, call *Call) {
	call.Op = backend.OpResolve
	call.queued = c.now.Sub(p.Attempt.Began())
	call.Pod.IPs, call.Pod.NetnsPath = at.IPs, at.Path
}

func (c *Core) inspectMarked(_ *tracked, call *Call) { call.Op = backend.OpInspect }

func (c *Core) inspectSandbox(p *tracked, call *Call) { inSandbox(p, backend.OpInspect, call) }

func (c *Core) attachNext(p *tracked, call *Call) {
	part, _ := p.NextAttach()
	p.Evidence.BeginChange()
	inSandbox(p, backend.AttachOp(part.Name), call)
}

func (c *Core) detachNext(p *tracked, call *Call) {
	p.Evidence.BeginChange()
	c.pruneNext(p, call)
}

// pruneNext leaves the pod enforced.
func (c *Core) pruneNext(p *tracked, call *Call) {
	part, _ := p.NextDetach()
	inSandbox(p, backend.DetachOp(part), call)
}

// inSandbox makes a call about the pod's sandbox. For a pod that has ended, that is
// whichever its markers name.
func inSandbox(p *tracked, op backend.Op, call *Call) {
	call.Op = op
	if !p.Ended() {
		call.Sandbox = p.Evidence.Sandbox()
	}
}
