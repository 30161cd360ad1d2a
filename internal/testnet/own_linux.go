package testnet

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cilium/ebpf"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel"
)

// Own puts a daemon's own programs in the place of a World's. Package kerneltest describes it.
type Own struct {
	Load  func(program string) (kernel.Config, error)
	Probe func(pod *Pod, part backend.Part) (bool, error)
}

// load is the programs of one name that was given to Start.
type load struct {
	*Programs
	// cfg has those of them for which Own has given none, and Own's.
	cfg kernel.Config
	// ownXDP and ownTC tell which are Own's.
	ownXDP, ownTC bool
}

func programsOf(cfg *kernel.Config) (all []*ebpf.Program) {
	all = []*ebpf.Program{cfg.XDP, cfg.Inbound, cfg.Outbound, cfg.TC, cfg.TCPeerEgress, cfg.TCPodIngress, cfg.TCPodEgress}
	return slices.DeleteFunc(all, func(prog *ebpf.Program) bool { return prog == nil })
}

func (l *load) close() error {
	errs := []error{l.Close()}
	for _, prog := range programsOf(&l.cfg) {
		errs = append(errs, prog.Close())
	}
	return errors.Join(errs...)
}

// load loads the programs of a name that is new since the last reboot.
func (w *world) load(program string) error {
	tcPass := int32(tcNext)
	if w.opts.EndsChain {
		tcPass = tcOK
	}
	programs, err := loadPrograms(tcPass)
	if err != nil {
		return err
	}
	l := &load{Programs: programs}
	if err := w.loadOwn(program, l); err != nil {
		return errors.Join(fmt.Errorf("load %q: %w", program, err), l.close())
	}
	if !l.ownXDP {
		l.cfg.XDP = l.XDP
	}
	if !l.ownTC {
		l.cfg.TC = l.TC
	}
	w.loads[program] = l
	for _, prog := range programsOf(&l.cfg) {
		id, err := ProgramID(prog)
		if err != nil {
			return err
		}
		if other, taken := w.names[id]; taken && other != program {
			return fmt.Errorf("load %q: it has a program of %q: load them anew for each name", program, other)
		}
		w.names[id] = program
	}
	return nil
}

func (w *world) loadOwn(program string, l *load) (err error) {
	if w.own.Load == nil {
		return nil
	}
	l.cfg, err = w.own.Load(program)
	if err != nil {
		return err
	}
	if l.cfg.SetControl != nil || l.cfg.Plan != nil || l.cfg.LoadPlan != nil || l.cfg.Steps != nil || l.cfg.Observe {
		return errors.New("leave out SetControl, Plan, LoadPlan, Steps and Observe: a scenario or a suite gives the plans and the steps")
	}
	withoutXDP := l.cfg
	withoutXDP.XDP = nil
	l.ownXDP = l.cfg.XDP != nil
	l.ownTC = len(programsOf(&withoutXDP)) > 0
	if l.cfg.ControlMap == nil {
		return nil
	}
	control, err := l.cfg.ControlMap.Clone()
	if err != nil {
		return err
	}
	err = w.control.Close()
	w.control = control
	return err
}

// emptyControlMap makes one that is Own's forget, as a reboot does.
func (w *world) emptyControlMap() error {
	for {
		key, err := w.control.NextKeyBytes(nil)
		if key == nil {
			return err
		}
		if err := w.control.Delete(key); err != nil {
			return err
		}
	}
}

// tcHooks returns the hooks of an interface that the World's daemons may use.
func (w *world) tcHooks(p *Pod, v Veth) []TCHook {
	peer := w.node.HostHook(v.Peer)
	if w.own.Load == nil {
		return []TCHook{peer}
	}
	return []TCHook{peer, p.Hook(v.Index).Egress(), peer.Egress(), p.Hook(v.Index)}
}

// tcPrograms lists what runs on an interface. Of a load with several TC programs, it lists one,
// and only if each direction that the load has a program for runs one of ours.
func (w *world) tcPrograms(p *Pod, v Veth) (list []TCProgram, err error) {
	var outbound, inbound bool
	var seen []string
	for i, hook := range w.tcHooks(p, v) {
		programs, err := hook.Programs()
		if err != nil || w.own.Load == nil {
			return programs, err
		}
		for _, program := range programs {
			name, ours := w.names[program.ID]
			if !ours || !slices.Contains(seen, name) {
				list = append(list, program)
			}
			if ours {
				seen = append(seen, name)
				outbound, inbound = outbound || i < 2, inbound || i >= 2
			}
		}
	}
	for _, name := range seen {
		cfg := &w.loads[name].cfg
		lacksInbound := !inbound && (cfg.Inbound != nil || cfg.TCPeerEgress != nil || cfg.TCPodIngress != nil)
		lacksOutbound := !outbound && (cfg.Outbound != nil || cfg.TC != nil || cfg.TCPodEgress != nil)
		if !lacksInbound && !lacksOutbound {
			return list, nil
		}
	}
	return slices.DeleteFunc(list, func(program TCProgram) bool { return w.ours(program.ID) }), nil
}
