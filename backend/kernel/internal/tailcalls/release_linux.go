package tailcalls

import (
	"github.com/cilium/ebpf"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/failure"
	"github.com/podenroll/podenroll/backend/kernel/internal/pins"
	"github.com/podenroll/podenroll/internal/inflight"
)

// Withdraw undoes Prepare, for a program that has not got onto the hook.
func (k *Keeper) Withdraw(hook pins.HookID, id ebpf.ProgramID) error {
	return k.forget(func(program ebpf.ProgramID, other pins.HookID) bool { return program == id && other == hook })
}

// Confirm notes that a hook runs the program, and no other of ours.
func (k *Keeper) Confirm(hook pins.HookID, id ebpf.ProgramID) error {
	addErr := k.Prepare(hook, id)
	return backend.Join(addErr, k.forget(func(program ebpf.ProgramID, other pins.HookID) bool { return program != id && other == hook }))
}

// Release notes that the hooks for which bare is true run no program of ours. It may call bare
// again after a wait.
func (k *Keeper) Release(bare func(pins.HookID) bool) error {
	return k.forget(func(_ ebpf.ProgramID, hook pins.HookID) bool { return bare(hook) })
}

// hasLeft reports whether a hook no longer runs a program.
type hasLeft func(ebpf.ProgramID, pins.HookID) bool

// forget unpins a program's arrays with its last hook. A packet may still be in the program, in
// any pod, and have its tail call ahead of it. The wait for that holds up no other pod.
func (k *Keeper) forget(left hasLeft) error {
	var awaited map[*caller]int
	for {
		toAwait, err := k.forgetUnlessTooEarly(left, awaited)
		if len(toAwait) == 0 {
			return err
		}
		if err := inflight.Wait(); err != nil {
			return err
		}
		awaited = toAwait
	}
}

// forgetUnlessTooEarly returns the programs whose arrays can go after a wait, each with its
// arrivals. That wait does not serve one that comes to another hook meanwhile.
func (k *Keeper) forgetUnlessTooEarly(left hasLeft, awaited map[*caller]int) (toAwait map[*caller]int, err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, c := range k.callers {
		hasLeftLast, forgetErr := k.forgetAllButLast(c, func(hook pins.HookID) bool { return left(c.id, hook) })
		err = backend.Join(err, forgetErr)
		if !hasLeftLast {
			continue
		}
		if arrivals, ok := awaited[c]; ok && arrivals == c.arrivals {
			err = backend.Join(err, k.unpin(c))
			continue
		}
		if toAwait == nil {
			toAwait = map[*caller]int{}
		}
		toAwait[c] = c.arrivals
	}
	return toAwait, err
}

// forgetAllButLast forgets c's hooks that match, but keeps its last: that goes with the arrays.
func (k *Keeper) forgetAllButLast(c *caller, matches func(pins.HookID) bool) (lastMatches bool, err error) {
	for hook := range c.hooks {
		if !matches(hook) {
			continue
		}
		if len(c.hooks) == 1 {
			return true, nil
		}
		if err := k.store.ForgetCallerOn(c.id, hook); err != nil {
			return false, failure.During("forget the hook of a program with tail calls", err)
		}
		delete(c.hooks, hook)
	}
	return false, nil
}
