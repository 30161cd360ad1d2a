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
	call      func(*Core, *tracked) Call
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
	podstate.Change:  {(*Core).attachNext, (*Core).attached, (*Core).fail},
	podstate.Confirm: {(*Core).inspectSandbox, (*Core).inspected, (*Core).fail},
}

// teardownSteps are those of a pod that is not wanted.
var teardownSteps = [...]step{
	podstate.Lookup:  {(*Core).lookUpBest, (*Core).remainsFound, (*Core).remainsNotFound},
	podstate.Inspect: {(*Core).inspectSandbox, (*Core).inspectedRemains, (*Core).failOrSkip},
	podstate.Change:  {(*Core).detachNext, (*Core).detached, (*Core).failOrSkip},
	podstate.Confirm: {(*Core).inspectSandbox, (*Core).inspectedRemains, (*Core).failOrSkip},
}

// stepOf returns the step that a pod takes next, or has in flight.
func stepOf(p *tracked) *step {
	at := p.Attempt.Step()
	if at.Kind == podstate.Teardown {
		return &teardownSteps[at.Stage]
	}
	return &setupSteps[at.Stage]
}

func (c *Core) lookUpLead(p *tracked) Call {
	lead := p.Leads.Current()
	call := c.lookUp(p, lead.Location)
	call.Added = lead.Waiting && lead.Sandbox.Cookie == 0
	return call
}

func (c *Core) lookUpBest(p *tracked) Call { return c.lookUp(p, p.Leads.Best()) }

func (c *Core) lookUp(p *tracked, at podstate.Location) Call {
	call := Call{Op: backend.OpResolve, Pod: p.asTold(), queued: c.now.Sub(p.Attempt.Began())}
	call.Pod.IPs, call.Pod.NetnsPath = at.IPs, at.Path
	return call
}

func (c *Core) inspectMarked(p *tracked) Call { return Call{Op: backend.OpInspect, Pod: p.asTold()} }

func (c *Core) inspectSandbox(p *tracked) Call { return inSandbox(p, backend.OpInspect) }

func (c *Core) attachNext(p *tracked) Call {
	part, _ := p.Attempt.NextAttach(p.Evidence.Report())
	p.Evidence.BeginChange()
	return inSandbox(p, part.AttachOp())
}

func (c *Core) detachNext(p *tracked) Call {
	part, _ := p.Attempt.NextDetach(p.Evidence.Report())
	p.Evidence.BeginChange()
	return inSandbox(p, part.DetachOp())
}

// inSandbox returns a call about the pod's sandbox. For a pod that has ended, that is
// whichever its markers name.
func inSandbox(p *tracked, op backend.Op) Call {
	call := Call{Op: op, Pod: p.asTold()}
	if !p.Ended() {
		call.Sandbox = p.Evidence.Sandbox()
	}
	return call
}
