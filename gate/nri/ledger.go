package nri

import (
	"context"
	"slices"
	"sync"

	"github.com/podenroll/podenroll/gate"
)

// ledger stands before the keeper, and knows the sandboxes that it was asked about and
// that are not released. It outlives a session.
type ledger struct {
	keeper gate.Keeper

	mu      sync.Mutex
	entries map[string]entry // by sandbox ID
}

type entry struct {
	podUID string
	// stopEnrolling ends the background work for a listed sandbox. It is never nil.
	stopEnrolling context.CancelFunc
}

func newLedger(keeper gate.Keeper) *ledger {
	return &ledger{keeper: keeper, entries: map[string]entry{}}
}

// add notes a sandbox that the runtime asks about. That is newer than its list, so the
// background work for the pod ends: a retry could name a sandbox that has been replaced.
func (l *ledger) add(sandbox gate.Sandbox) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range l.entries {
		if e.podUID == sandbox.PodUID {
			e.stopEnrolling()
		}
	}
	l.entries[sandbox.ID] = entry{podUID: sandbox.PodUID, stopEnrolling: func() {}}
}

// addListed notes a sandbox that is being enrolled in the background.
func (l *ledger) addListed(sandbox gate.Sandbox, stopEnrolling context.CancelFunc) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entries[sandbox.ID] = entry{podUID: sandbox.PodUID, stopEnrolling: stopEnrolling}
}

// admit asks the keeper about a sandbox that was added.
func (l *ledger) admit(ctx context.Context, sandbox gate.Sandbox) error {
	err := l.keeper.Admit(ctx, sandbox)
	// The runtime does not always wait for Admit:
	//  1. Admit is slow, or is for a listed sandbox.
	//  2. The runtime removes the sandbox, and the keeper gets its Release.
	//  3. Admit takes the sandbox on after all. So release it once more.
	if !l.has(sandbox.ID) {
		l.keeper.Release(sandbox)
	}
	return err
}

func (l *ledger) has(id string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, found := l.entries[id]
	return found
}

// release tells the keeper that a sandbox has gone, whether or not it was added.
func (l *ledger) release(sandbox gate.Sandbox) {
	l.mu.Lock()
	if e, found := l.entries[sandbox.ID]; found {
		e.stopEnrolling()
		delete(l.entries, sandbox.ID)
	}
	l.mu.Unlock()
	l.keeper.Release(sandbox)
}

// releaseAllBut releases the sandboxes that were removed while there was no connection.
func (l *ledger) releaseAllBut(ids []string) {
	var gone []gate.Sandbox
	l.mu.Lock()
	for id, e := range l.entries {
		if !slices.Contains(ids, id) {
			gone = append(gone, gate.Sandbox{PodUID: e.podUID, ID: id})
		}
	}
	l.mu.Unlock()
	for _, sandbox := range gone {
		l.release(sandbox)
	}
}
