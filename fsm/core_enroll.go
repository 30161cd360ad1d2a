package fsm

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm/internal/podstate"
	"github.com/podenroll/podenroll/fsm/internal/tape"
)

// Answer ends every [Core.Enroll] of one sandbox that has had none yet.
type Answer struct {
	// Pod has the UID, IPs and NetnsPath that Enroll was given.
	Pod Pod
	// Err is nil if every part has just been seen in that sandbox. Otherwise it
	// matches [ErrNotWanted] or [backend.ErrNoSandbox].
	Err error
}

var errMoved = fmt.Errorf("%w: the pod has moved to another", backend.ErrNoSandbox)

// Enroll is the first half of [Machine.Enroll]. The second is an [Answer].
func (c *Core) Enroll(now time.Time, pod Pod) error {
	if err := pod.validate(); err != nil {
		return err
	}
	at := podstate.Location{IPs: slices.Clone(pod.IPs), Path: pod.NetnsPath}
	switch {
	case at.Empty():
		return fmt.Errorf("fsm: enroll %q: Pod.IPs is empty, and a sandbox is recognised by an IP", pod)
	case pod.Intent == Unwanted || pod.Finished:
		return fmt.Errorf("fsm: enroll %q: by Pod.Intent or Pod.Finished, %w", pod, ErrNotWanted)
	case c.observing:
		return fmt.Errorf("fsm: enroll %q: %w", pod, errObserving)
	case c.uninstalling:
		return fmt.Errorf("fsm: enroll %q: after Uninstall, %w", pod, ErrNotWanted)
	}
	c.open(now)
	p := c.pods[pod.UID]
	if p == nil {
		p = c.track(pod.UID)
	}
	c.recordVersion(p)
	if !p.Presence.Listed() {
		// Only an Update may claim the name: events about the pod's predecessor
		// can still be on their way.
		p.name = podName{cmp.Or(pod.Namespace, p.name.namespace), cmp.Or(pod.Name, p.name.name)}
		p.Claim.ChangeMirror(cmp.Or(pod.MirrorUID, p.Claim.MirrorUID()))
	}
	wasWanted := p.Wanted()
	p.Presence.SeenByRuntime(pod.RuntimeOnly)
	p.Claim.ExpectObject()
	p.Desire.WantForRuntime()
	c.takePlan(p, pod.Plan)
	p.takeDetails(pod.Details)
	p.Evidence.Witness()
	p.forgetSandbox()
	givenUp := p.Leads.Add(at)
	if !givenUp.Empty() {
		c.answer(p, givenUp, errMoved)
	}
	if wasWanted {
		c.restart(p, reasonEnroll)
	} else {
		c.redirect(p)
	}
	c.schedule(p)
	c.recordPod(tape.Enroll, &pod)
	return nil
}

// refuseEnrolls answers those who wait for a pod that is no longer wanted.
func (c *Core) refuseEnrolls(p *tracked) {
	waiting := p.Leads.EndWaits()
	for _, at := range waiting {
		c.answer(p, at, fmt.Errorf("%w (%s)", ErrNotWanted, reasonTexts[c.purpose(p)]))
	}
}

func (c *Core) answer(p *tracked, at podstate.Location, err error) {
	c.out.Answers = append(c.out.Answers, Answer{Pod: Pod{UID: p.uid, IPs: at.IPs, NetnsPath: at.Path}, Err: err})
}

// refusal returns the answer for a sandbox that a lookup did not find.
func refusal(miss error) error {
	if errors.Is(miss, backend.ErrNoSandbox) {
		return miss
	}
	return fmt.Errorf("%w: %w", backend.ErrNoSandbox, miss)
}
