package replay

import (
	"cmp"
	"slices"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
)

// maxAudited is the most pods of a scenario in which the core checks its books.
const maxAudited = 64

// process is the daemon's life.
type process struct {
	daemon       daemon // nil while it is dead
	backend      backend.Backend
	program      string
	audit        bool
	synced       bool
	uninstalling bool
}

func (p *player) startStep(s *Step) {
	p.crash()
	p.program = cmp.Or(s.Program, p.program)
	p.start(s.Synced)
}

func (p *player) start(synced bool) {
	var err error
	if p.backend, err = p.world.Start(p.program); err != nil {
		p.must(err)
		return
	}
	config := fsm.CoreConfig{Settings: p.scenario.Settings, Rand: p.random.Float64, Record: p.options.Record}
	if p.options.Quiesce == nil {
		p.daemon, err = newCoreDaemon(config, epoch.Add(p.now), p.audit)
	} else {
		p.daemon, err = newShellDaemon(config, epoch.Add(p.now), p.options.Quiesce)
	}
	if p.must(err); err != nil {
		return
	}
	p.emit(nil, Event{Kind: EventStart, Reason: p.program})
	p.lookAgain("the start of a daemon")
	if synced {
		p.sync(nil)
	}
}

// lookAgain checks that something has taken no program from any pod.
func (p *player) lookAgain(after string) {
	for _, pod := range p.present {
		if len(pod.living) > 0 {
			p.checker.noteParts(pod)
			p.look(pod)
			p.checker.nothingLost(pod, after)
		}
	}
}

func (p *player) sync(*Step) {
	if p.daemon == nil {
		return
	}
	for _, pod := range p.present {
		if !pod.deleted {
			p.announce(pod)
		}
	}
	p.postChanges()
	p.deliver()
	p.synced = true
	p.post(messageSynced, nil, fsm.Pod{})
	p.deliver()
}

func (p *player) uninstall(*Step) {
	p.uninstalling = p.daemon != nil
	p.post(messageUninstall, nil, fsm.Pod{})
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
		p.lookAgain("the daemon's death")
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
		p.checker.violated(nil, "lifecycle", err.Error())
	}
	p.daemon, p.synced, p.uninstalling, p.outbox = nil, false, false, nil
	p.dropCalls()
	p.checker.forget()
	p.present = slices.DeleteFunc(p.present, func(pod *pod) bool {
		pod.past = pod.deleted && pod.truth.Clean && len(pod.living) == 0
		return pod.past
	})
}

func (p *player) reboot(*Step) {
	p.crash()
	p.must(p.world.Reboot())
	p.emit(nil, Event{Kind: EventReboot})
	for _, pod := range p.present {
		if p.ended() {
			return
		}
		comesBack := pod.truth.Running && pod.live()
		p.look(pod)
		if comesBack {
			p.newSandbox(&Step{}, pod)
		}
	}
}
