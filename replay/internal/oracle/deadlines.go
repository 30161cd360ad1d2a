package oracle

import "time"

// This file finds what the daemon has failed to do in time.

// nextCall is the backend call that the daemon owes a pod.
type nextCall struct {
	by        time.Duration // or never
	guarantee Guarantee     // that promises it
}

func (n *nextCall) owe(by time.Duration, guarantee Guarantee) {
	n.by = by
	n.guarantee = guarantee
}

func (n *nextCall) cancel() { n.by = never }

// obligations returns the times by which the daemon must have made a call for the
// pod, and withdrawn its annotation.
func (p *pod) obligations() (call, withdraw time.Duration) {
	if p.intent.halted() || !p.calls.idle() {
		return never, never
	}
	if !p.intent.wanted() || !p.annotation.mayBeSet() || p.objectless() {
		return p.nextCall.by, never
	}
	return p.nextCall.by, max(p.claim.withdrawBy, p.backoff.writeAfter)
}

// origin turns the oracle's times into those of a [clock.Queue]. Any would do.
var origin = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

func (o *Oracle) setDeadline(p *pod, at time.Duration) {
	if at == never {
		p.deadline.Remove()
	} else {
		o.deadlines.Set(&p.deadline, origin.Add(at))
	}
}

func (o *Oracle) firstDeadline() time.Duration {
	if first := o.deadlines.First(); first != nil {
		return first.Deadline().Sub(origin)
	}
	return never
}

// AtRest checks, once all that is due has run, what the daemon says of each pod that
// something has happened to, and that it has let no deadline pass.
func (o *Oracle) AtRest() {
	if o.observing {
		return
	}
	for _, p := range o.touched {
		p.touched = false
		o.checkNoAddWaitsInVain(p)
		o.followCondition(p)
		call, withdraw := p.obligations()
		o.setDeadline(p, min(call, withdraw))
	}
	o.touched = o.touched[:0]

	o.backlog.nextReview = never
	if o.backlog.empty() && min(o.firstDeadline(), o.listing.dueBy) > o.now {
		return
	}
	load := o.load()
	for o.firstDeadline() <= o.now {
		p := o.deadlines.First().Value
		p.deadline.Remove()
		o.deadlinePassed(p, load)
		call, withdraw := p.obligations()
		if later := max(call, withdraw); later > o.now {
			o.setDeadline(p, later)
		}
	}
	o.reviewBacklog(load)
	o.checkListIsNotLate(load)
}

// deadlinePassed is for a pod whose time has come, with the daemon at rest. Only the
// want of a worker or a writer excuses that, and puts the pod in the backlog.
func (o *Oracle) deadlinePassed(p *pod, load load) {
	workerFree := load.workers < o.config.Settings.Workers
	writerFree := load.writers < o.config.Settings.Writers
	call, withdraw := p.obligations()
	if call <= o.now {
		if workerFree {
			o.violated(p, p.nextCall.guarantee, "an attempt or a check is due, and the machine makes none")
		}
		o.backlog.addCall(p)
	}
	if withdraw <= o.now {
		if workerFree && writerFree {
			o.violated(p, NoStaleClaim, "it is not known to be enforced, and its annotation is not withdrawn")
		}
		o.backlog.addWithdrawal(p, o.callsBegun+1, workerFree)
	}
}

// NextDeadline returns when [Oracle.AtRest] must be called again, or limit if that
// is earlier.
func (o *Oracle) NextDeadline(limit time.Duration) time.Duration {
	limit = min(limit, o.firstDeadline())
	for _, at := range [...]time.Duration{o.listing.dueBy, o.backlog.nextReview} {
		if at > o.now {
			limit = min(limit, at)
		}
	}
	return limit
}
