package replay

// converge ends every fault, and checks that each pod reaches its intent within
// the promised time, and then stays as it is.
func (p *player) converge(*Step) {
	p.callsBeforeConverge = p.result.Calls
	p.endAllFaults()
	p.settle()
	switch {
	case p.daemon == nil:
		p.start(true)
	case !p.synced:
		p.sync(nil)
	}
	p.settle()

	p.advance(p.oracle.TimeToConverge())
	p.advance(p.oracle.TimeToGiveUp())
	for _, present := range p.cluster.Present() {
		if p.ended() {
			return
		}
		pod := p.pod(present)
		p.look(pod)
		p.oracle.ExpectNotHeld(present)
		p.oracle.ExpectConverged(present, func(plan string) bool { return p.probe(pod, plan) })
	}
	p.oracle.HoldSteady(p.advance)
}

func (p *player) endAllFaults() {
	p.heal(nil)
	p.traps = nil
	p.injections = nil
	p.paused = false
	for _, present := range p.cluster.Present() {
		if present.Truth.XDP.Foreign > 0 {
			p.foreign(&Step{What: "xdp", Remove: true}, p.pod(present))
		}
	}
	p.endSlowdowns()
	p.release(&Step{})
}
