package testnet

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel"
)

var _ backend.PlanWorld = (*world)(nil)

func (w *world) StartPlans(program string, plans map[string][]backend.PartSpec, steps map[string]backend.Step) (backend.Dataplane, error) {
	err := w.start(program, func(cfg *kernel.Config) {
		cfg.Steps = steps
		cfg.Plan = partsOf(plans[""])
		cfg.LoadPlan = func(_ context.Context, name string) ([]kernel.Part, error) {
			if plans[name] == nil {
				return nil, backend.ErrUnknownPlan
			}
			return partsOf(plans[name]), nil
		}
	})
	if err != nil {
		return nil, err
	}
	// Such a daemon knows its plans from the start, also for a pod that is leaving.
	for name := range plans {
		if err := loadPlan(w.daemon, name); err != nil {
			return nil, err
		}
	}
	w.sessions = &atomic.Int64{}
	return countingDataplane{w.daemon, w.sessions}, nil
}

// loadPlan asks for a part that no plan can have, which takes the plan and calls no step.
func loadPlan(daemon *kernel.Backend, name string) error {
	session := daemon.Open(backend.Target{UID: "no pod", Plan: name})
	defer session.Close()
	if err := session.Attach(context.Background(), backend.Sandbox{}, ""); errors.Unwrap(err) != nil {
		return err
	}
	return nil
}

func partsOf(plan []backend.PartSpec) (parts []kernel.Part) {
	for _, spec := range plan {
		parts = append(parts, kernel.Part{Name: spec.Name, After: spec.After, Every: spec.Every})
	}
	return parts
}

func (w *world) Sandbox(uid string) (backend.Sandbox, error) {
	if w.pods[uid] == nil {
		return backend.Sandbox{}, nil
	}
	return w.pods[uid].Sandbox(), nil
}

// countingDataplane counts the sessions that are open.
type countingDataplane struct {
	backend.Dataplane
	open *atomic.Int64
}

func (d countingDataplane) Open(target backend.Target) backend.Session {
	d.open.Add(1)
	return countedSession{d.Dataplane.Open(target), sync.OnceFunc(func() { d.open.Add(-1) })}
}

type countedSession struct {
	backend.Session
	closed func()
}

func (s countedSession) Close() {
	s.Session.Close()
	s.closed()
}

// unplug deletes a pod's interfaces, as a CNI does, if a session may delay the end of its
// namespace. Otherwise they go with that, which shows that nothing has leaked.
func (w *world) unplug(p *Pod) error {
	if w.sessions == nil || w.sessions.Load() == 0 {
		return nil
	}
	for _, v := range p.Veths {
		if err := w.node.Netlink.LinkDel(Link(v.Peer)); err != nil {
			return fmt.Errorf("delete %s: %w", v.Name, err)
		}
	}
	return nil
}
