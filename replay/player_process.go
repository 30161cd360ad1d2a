package replay

import (
	"cmp"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
)

// maxSelfChecked is the most pods of a scenario in which the core checks its own
// invariants. It covers every history of package proptest.
const maxSelfChecked = 160

// process is the daemon's life.
type process struct {
	daemon       daemon // nil while it is dead
	daemons      int    // how many have started
	backend      backend.Backend
	sessions     *sessions // in place of backend, where there are plans
	observing    bool
	program      string
	selfCheck    bool
	synced       bool
	uninstalling bool
}

func (p *player) startStep(s *Step) {
	p.crash()
	p.program = cmp.Or(s.Program, p.program)
	if s.What != "" {
		p.observing = s.What == modeObserve
	}
	p.start(s.Synced)
}

func (p *player) start(synced bool) {
	var err error
	if p.planWorld != nil {
		err = p.startDataplane()
	} else {
		p.backend, err = p.world.Start(p.program)
	}
	if err != nil {
		p.must(err)
		return
	}
	config := fsm.CoreConfig{
		Settings: p.scenario.Settings, Rand: p.random.Float64, Record: p.options.Record,
		NoAnnotation: p.scenario.NoAnnotation, Observe: p.observing,
	}
	if p.options.Quiesce == nil {
		p.daemon, err = newCoreDaemon(config, epoch.Add(p.now), p.selfCheck)
	} else {
		p.daemon, err = newShellDaemon(config, epoch.Add(p.now), p.options.Quiesce, p.selfCheck)
	}
	if err != nil {
		p.must(err)
		return
	}
	p.daemons++
	p.oracle.DaemonStarted(p.daemon, p.observing)
	p.emit(nil, Event{Kind: EventStart, Reason: p.program, Observing: p.observing})
	p.checkNothingLost("the start of a daemon")
	if synced {
		p.sync(nil)
	}
}

// checkNothingLost checks that something has taken no program from any pod.
func (p *player) checkNothingLost(after string) {
	for _, pod := range p.cluster.Present() {
		if len(pod.Living) > 0 {
			p.look(p.pod(pod))
			p.oracle.CheckNothingLost(pod, after)
		}
	}
}

func (p *player) sync(*Step) {
	if p.daemon == nil {
		return
	}
	p.cluster.Relist()
	p.postChanges()
	p.deliver()
	p.synced = true
	p.post(message{kind: messageSynced})
	p.deliver()
}

func (p *player) uninstall(*Step) {
	if p.observing {
		return // it would be refused
	}
	p.uninstalling = p.daemon != nil
	p.post(message{kind: messageUninstall})
}

func (p *player) crashStep(s *Step) {
	if s.Op == "" {
		p.crash()
	} else {
		p.traps = append(p.traps, p.newRule(s))
	}
}

func (p *player) crash() {
	if p.daemon != nil {
		p.stop()
		p.must(p.world.Crash())
		p.emit(nil, Event{Kind: EventCrash})
		p.checkNothingLost("the daemon's death")
	}
}

// stop ends the daemon, and with it its calls and all that it was told.
func (p *player) stop() {
	if p.daemon == nil {
		return
	}
	if p.options.Record > 0 {
		p.result.Recording = p.result.Recording.Append(p.daemon.recording())
	}
	if err := p.daemon.stop(); err != nil {
		p.violated(lifecycle, err.Error())
	}
	p.sessions.closeAll()
	p.daemon = nil
	p.synced = false
	p.uninstalling = false
	p.outbox = nil
	p.dropCalls()
	p.dropQuestions()
	p.oracle.DaemonStopped()
	p.cluster.RetireDead()
}

func (p *player) reboot(*Step) {
	p.crash()
	p.must(p.world.Reboot())
	for _, rig := range p.rigs {
		rig.Reboot()
	}
	p.emit(nil, Event{Kind: EventReboot})
	for _, pod := range p.cluster.Present() {
		if p.ended() {
			return
		}
		comesBack := pod.Truth.Running && (pod.Live() || pod.Unlisted)
		p.look(p.pod(pod))
		if comesBack {
			p.newSandbox(&Step{}, p.pod(pod))
		}
	}
}
