package steptest

import (
	"context"
	"errors"
	"fmt"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/internal/checkpoint"
)

// Trap waits at one checkpoint of a dataplane's call.
type Trap struct {
	// At counts the call's checkpoints from 1. Zero means none, so the trap only counts.
	At int
	// Err is what that checkpoint returns. Nil means that the process dies there.
	Err error

	// Reached counts the checkpoints that the call has reached.
	Reached int
	// Where is the name of the one at which the trap was sprung.
	Where string
}

// Sprung reports whether the call has got as far as the trap.
func (t *Trap) Sprung() bool { return t.At > 0 && t.Reached >= t.At }

// Killed reports whether the process has died in the call.
func (t *Trap) Killed() bool { return t.Sprung() && t.Err == nil }

type trapKey struct{}

// WithTrap returns a context for one call of a dataplane whose steps come from [Rig.Start].
func WithTrap(ctx context.Context, trap *Trap) context.Context {
	return context.WithValue(ctx, trapKey{}, trap)
}

// ErrKilled is the error of each call of a process that has died.
var ErrKilled = errors.New("the daemon was killed inside the step")

// process is the step of one daemon.
type process struct {
	rig  *Rig
	step backend.Step
	dead bool
}

type listingProcess struct {
	*process
	lister backend.StepLister
}

func (p listingProcess) List(ctx context.Context) ([]backend.StepPod, error) {
	return p.lister.List(ctx)
}

func (p *process) Inspect(ctx context.Context, pod backend.StepPod) (backend.Finding, error) {
	if p.dead {
		return backend.Finding{}, ErrKilled
	}
	finding, err := p.step.Inspect(ctx, pod)
	if err == nil && finding.Condition == backend.Current && pod.Netns != nil && !p.rig.kit.AllSet(pod) {
		p.rig.accuse(pod.UID, "Inspect calls it current, and it is not all set")
	}
	return finding, err
}

func (p *process) Ensure(ctx context.Context, pod backend.StepPod) error {
	if p.dead {
		return ErrKilled
	}
	if earlier, was := p.rig.Told(pod.UID, pod.Sandbox.Cookie); was && p.rig.kit.AllSet(earlier) {
		p.rig.done[pod.Sandbox.Cookie] = earlier
	}
	p.rig.remember(pod)
	err := p.change(ctx, pod, change{"Ensure", p.step.Ensure, p.rig.kit.AllSet, "it is not all set"})
	if err == nil {
		delete(p.rig.done, pod.Sandbox.Cookie) // from now on, only all that it was told will do
	}
	return err
}

func (p *process) Remove(ctx context.Context, pod backend.StepPod) error {
	if p.dead {
		return ErrKilled
	}
	err := p.change(ctx, pod, change{"Remove", p.step.Remove, p.rig.nothingLeftAfter, "something of it is left"})
	if err == nil {
		p.rig.forget(pod.UID, pod.Sandbox.Cookie)
		delete(p.rig.done, pod.Sandbox.Cookie)
	}
	return err
}

// change is Ensure or Remove, with the question that tells whether it has worked.
type change struct {
	name   string
	do     func(context.Context, backend.StepPod) error
	worked func(backend.StepPod) bool
	ifNot  string
}

// change makes a change, and if that succeeds, makes it again.
func (p *process) change(ctx context.Context, pod backend.StepPod, c change) error {
	faultedAt, err := p.underTrap(ctx, func(ctx context.Context) error { return c.do(ctx, pod) })
	if err != nil {
		return err
	}
	if !c.worked(pod) {
		fault := fmt.Sprintf("%s has succeeded, and %s", c.name, c.ifNot)
		if faultedAt != "" {
			fault += fmt.Sprintf(": it has swallowed the error at the checkpoint %q", faultedAt)
		}
		p.rig.accuse(pod.UID, fault)
		return nil
	}
	if err := c.do(ctx, pod); err != nil {
		p.rig.accuse(pod.UID, fmt.Sprintf("%s is not idempotent: made again, it fails: %v", c.name, err))
	} else if !c.worked(pod) {
		p.rig.accuse(pod.UID, fmt.Sprintf("%s is not idempotent: after it was made again, %s", c.name, c.ifNot))
	}
	return nil
}

// killed is the panic by which a process dies at a checkpoint.
type killed struct{}

// underTrap also returns the name of the checkpoint that has returned an error, or "".
func (p *process) underTrap(ctx context.Context, work func(context.Context) error) (faultedAt string, err error) {
	trap, armed := ctx.Value(trapKey{}).(*Trap)
	if !armed {
		return "", work(ctx)
	}
	defer func() {
		if p.dead {
			_ = recover() // the step may have done so already
			err = ErrKilled
		}
	}()
	err = work(checkpoint.WithHook(ctx, func(name string) error {
		trap.Reached++
		if trap.Reached != trap.At {
			return nil
		}
		trap.Where = name
		if trap.Err == nil {
			p.dead = true
			panic(killed{})
		}
		faultedAt = name
		return trap.Err
	}))
	return faultedAt, err
}
