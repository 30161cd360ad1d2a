package fsm

import (
	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm/internal/podstate"
)

// The Core only carries an attempt's session from call to call:
//  1. The first call has none. Call.DoOn opens one, and returns it in the Result.
//  2. The pod keeps it until its next call takes it along.
//  3. Once the attempt has ended or paused, it goes into Output.Sessions to be closed.

// lendSession fills in what a pod's backend call needs for its session.
func (c *Core) lendSession(p *tracked, call *Call) {
	if p.session == nil {
		p.sessionDetails = p.details
		c.chooseTrusted(p)
	}
	call.session = p.session
	p.session = nil
	call.Leaving = !p.Wanted()
	call.AllIPs = p.Leads.IPs()
	call.Trusted = p.Plan.Trusted()
}

// chooseTrusted spares a routine check the parts that have a longer interval.
func (c *Core) chooseTrusted(p *tracked) {
	routine := p.Attempt.Step().Kind == podstate.Check && !p.Leads.Several() && !p.Leads.Waiting()
	if routine {
		p.Plan.Trust(p.Evidence.Report(), c.now, c.settings.Verify)
	} else {
		p.Plan.TrustNothing()
	}
}

// takeBackSession takes the session that a call has returned, which may be nil.
func (c *Core) takeBackSession(call *inflightCall, session backend.Session) {
	switch {
	case session == nil:
	case call.awaited():
		call.pod.session = session
	default:
		c.out.Sessions = append(c.out.Sessions, session)
	}
}

// releaseSession ends a session for which no call is to come soon.
func (c *Core) releaseSession(p *tracked) {
	if p.Halted() || !p.makesBackendCalls() {
		c.endSession(p)
	}
}

func (c *Core) endSession(p *tracked) {
	if p.session != nil {
		c.out.Sessions = append(c.out.Sessions, p.session)
		p.session = nil
	}
}

// endSessions is for a driver that stops. If the Core goes on, each attempt opens another.
func (c *Core) endSessions() {
	for _, p := range c.roster {
		c.endSession(p)
	}
}
