package kube

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/clock"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/gate"
)

var _ gate.Keeper = (*Enroller)(nil)

// mirrorWait is the longest that a static pod waits for its mirror.
const mirrorWait = 2 * time.Second

// Admit is [gate.Keeper.Admit], for packages gate/cni and gate/nri. Set
// [Config.Gated] to hear of the pods that go round it.
//
// The policy decides, once the informers have delivered the pod and its namespace.
// Until then, and while it answers [fsm.Unknown], an ordinary pod is held. A static pod
// is not, since the API server may depend on it: if its mirror has not come within two
// seconds, it is judged by the labels that the runtime tells. If nothing can decide, it
// is enforced until something can, with the plan that it has or else the default.
func (e *Enroller) Admit(ctx context.Context, sandbox gate.Sandbox) error {
	if err := e.checkRequest(sandbox.PodUID); err != nil {
		return err
	}
	if e.audit != nil {
		e.audit.beginQuestion(sandbox.PodUID)
	}
	asked := e.config.Machine.Clock.Now()
	enforced, err := e.admit(ctx, &sandbox)
	if e.audit != nil {
		// Once ctx has ended the runtime may have gone ahead without the answer.
		e.audit.endQuestion(&sandbox, err == nil && ctx.Err() == nil)
	}
	if sandbox.Occasion != gate.Listed { // for which nothing waits
		e.recordAnswer(fsm.Pod{UID: sandbox.PodUID, Namespace: sandbox.Namespace, Name: sandbox.Name}, asked, enforced, err)
	}
	return err
}

func (e *Enroller) recordAnswer(pod fsm.Pod, asked time.Time, enforced bool, err error) {
	if !enforced {
		pod.Intent = fsm.Unwanted
	}
	e.machine.RecordGate(pod, e.config.Machine.Clock.Now().Sub(asked), err)
}

func (e *Enroller) admit(ctx context.Context, sandbox *gate.Sandbox) (enforced bool, err error) {
	if !isStatic(sandbox) {
		return e.enrollOnceDecided(ctx, sandbox.PodUID, sandbox.NetnsPath, sandbox.IPs)
	}
	e.source.addStatic(sandbox)
	// The kubelet replaces a mirror at will. The machine takes that for the pod's
	// deletion, and refuses those who wait. If it has learned so from a write, the source
	// still has the old mirror, and another try must wait for the new one, or for an opt-out.
	for {
		tried, enforced, err := e.admitStatic(ctx, sandbox)
		if !errors.Is(err, fsm.ErrNotWanted) || ctx.Err() != nil {
			return enforced, err
		}
		err = e.awaitSource(ctx, sandbox.PodUID, nil, func() bool {
			now := e.source.lookup(sandbox.PodUID)
			return tried.RuntimeOnly || now.MirrorUID != tried.MirrorUID || now.Version != tried.Version || now.Intent != tried.Intent
		})
		if err != nil {
			return false, err
		}
	}
}

// admitStatic makes one try, and also returns the pod as it stood for that.
func (e *Enroller) admitStatic(ctx context.Context, sandbox *gate.Sandbox) (pod fsm.Pod, enforced bool, err error) {
	if err := e.awaitMirror(ctx, sandbox); err != nil {
		return fsm.Pod{}, false, err
	}
	pod = e.source.lookupStatic(sandbox)
	switch {
	case pod.UID == "":
		return pod, false, fmt.Errorf("kube: enroll %q: the runtime has released the sandbox: %w", sandbox.PodUID, backend.ErrNoSandbox)
	case pod.Intent == fsm.Unknown && sandbox.Occasion == gate.Listed:
		return pod, false, nil // the source decides once it can
	}
	enforced, err = e.enroll(ctx, pod, sandbox.NetnsPath, sandbox.IPs)
	return pod, enforced, err
}

// awaitMirror returns when a static pod's mirror is known, or has had its time.
func (e *Enroller) awaitMirror(ctx context.Context, sandbox *gate.Sandbox) error {
	status, _ := e.machine.Status(sandbox.PodUID)
	if status.Pod.RuntimeOnly || sandbox.Occasion != gate.Starting {
		return nil // it has had that time before
	}
	wait := mirrorWait
	if deadline, ok := ctx.Deadline(); ok {
		wait = min(wait, time.Until(deadline)/2) // the rest is for the programs
	}
	waited := make(chan struct{})
	sleep, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		if clk := e.config.Machine.Clock; clock.SleepUntil(sleep, clk, clk.Now().Add(wait)) == nil {
			close(waited)
		}
	}()
	return e.awaitSource(ctx, sandbox.PodUID, waited, func() bool { return e.source.lookup(sandbox.PodUID).Intent != fsm.Unknown })
}

// awaitSource returns nil once holds is true or enough is closed. Holds is asked again
// after each of the source's events.
func (e *Enroller) awaitSource(ctx context.Context, uid string, enough <-chan struct{}, holds func() bool) error {
	for changed := e.source.nextChange(); !holds(); changed = e.source.nextChange() {
		select {
		case <-changed:
		case <-enough:
			return nil
		case <-e.stopped:
			return fmt.Errorf("kube: enroll %q: %w", uid, fsm.ErrStopped)
		case <-ctx.Done():
			if e.source.awaitsPolicy(uid) {
				return fmt.Errorf("kube: enroll %q: the policy has not decided about the pod: %w", uid, ctx.Err())
			}
			return fmt.Errorf("kube: enroll %q: the API server has not told of the pod and its namespace: %w", uid, ctx.Err())
		}
	}
	return nil
}

// Release is [gate.Keeper.Release]. It ends a static pod that has no mirror. Of any
// other pod's end the API server tells.
func (e *Enroller) Release(sandbox gate.Sandbox) { e.source.release(&sandbox) }
