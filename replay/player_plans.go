package replay

import (
	"errors"
	"fmt"
	"slices"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/internal/steptest"
	"github.com/podenroll/podenroll/replay/internal/cluster"
	"github.com/podenroll/podenroll/replay/internal/oracle"
)

// This file plays a scenario's plans, and what its steps act on.

// planning is zero for a scenario without plans.
type planning struct {
	planWorld backend.PlanWorld
	plans     oracle.Plans
	rigs      []namedRig
	// unused has the plans that daemons have called unused since the last mark.
	unused []string
}

type namedRig struct {
	*steptest.Rig
	name string
}

// preparePlans makes the state of each step.
func (p *player) preparePlans() error {
	p.plans = p.scenario.planSpecs()
	if p.plans == nil {
		return nil
	}
	p.planWorld, _ = p.world.(backend.PlanWorld)
	if p.planWorld == nil {
		return errors.New("the scenario has parts or plans, and this World is no backend.PlanWorld")
	}
	parts := p.scenario.allParts()
	for _, name := range p.scenario.vocabulary().parts {
		if !isStep(name) {
			continue
		}
		kit := steptest.Table(slices.ContainsFunc(parts, func(part Part) bool { return part.Name == name && part.Durable }))
		if newKit := p.options.Steps[name]; newKit != nil {
			kit = newKit()
		}
		rig, err := steptest.New(kit, func(uid, fault string) {
			p.failGuarantee(oracle.Violation{Guarantee: oracle.HonestStep, Pod: p.cluster.ByUID(uid), Message: name + ": " + fault})
		})
		if err != nil {
			return fmt.Errorf("the step %q: %w", name, err)
		}
		p.rigs = append(p.rigs, namedRig{rig, name})
	}
	return nil
}

// startDataplane gives a new daemon its dataplane, with steps that remember nothing.
func (p *player) startDataplane() error {
	steps := map[string]backend.Step{}
	for _, rig := range p.rigs {
		steps[rig.name] = rig.Start()
	}
	dataplane, err := p.planWorld.StartPlans(p.program, p.plans, steps)
	p.sessions = &sessions{Dataplane: dataplane, misused: func(how string) { p.violated(lifecycle, how) }}
	return err
}

// identify learns the cookie of a pod's new sandbox, by which steps know it.
func (p *player) identify(pod *pod, made *cluster.Sandbox) {
	if p.planWorld != nil {
		sandbox, err := p.planWorld.Sandbox(pod.UID)
		p.must(err)
		made.StepCookie = sandbox.Cookie
	}
}

// lookAtSteps adds the steps' truth to the world's. Before has the pod's sandboxes at the last look.
func (p *player) lookAtSteps(pod *pod, before []*cluster.Sandbox) {
	nothingLeft := true
	for _, rig := range p.rigs {
		for _, s := range before {
			if !s.Truth.Running {
				rig.SandboxGone(pod.UID, s.StepCookie)
			}
		}
		nothingLeft = nothingLeft && rig.NothingLeft(pod.UID)
	}
	p.cluster.ObserveSteps(pod.Pod, nothingLeft, func(s *cluster.Sandbox) (allSet []string) {
		for _, rig := range p.rigs {
			if rig.AllSet(pod.UID, s.StepCookie) {
				allSet = append(allSet, rig.name)
			}
		}
		return allSet
	})
}

// rigNamed takes the name of one of the scenario's steps.
func (p *player) rigNamed(name string) *steptest.Rig {
	return p.rigs[slices.IndexFunc(p.rigs, func(rig namedRig) bool { return rig.name == name })].Rig
}

func (p *player) tamperWithStep(name string, pod *pod) {
	p.oracle.StepDisturbed(pod.Pod)
	p.rigNamed(name).Tamper(pod.UID, pod.Sandbox(0).StepCookie)
	p.look(pod)
}

func (p *player) setPlan(s *Step, pod *pod) {
	p.cluster.SetPlan(pod.Pod, planNamed(s.Plan))
	p.tellFacts(pod)
}

// declareLost is the host's word on one pod, or on all.
func (p *player) declareLost(s *Step) {
	if s.Pod == "" {
		p.deliver()
		p.post(message{kind: messageLost, part: s.What})
		return
	}
	for _, pod := range p.selectPods(s.Pod) {
		p.post(message{kind: messageLost, pod: pod.Pod, object: pod.Object, part: s.What})
	}
}
