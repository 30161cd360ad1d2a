package tailcalls

import (
	"errors"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/cilium/ebpf"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/failure"
	"github.com/podenroll/podenroll/backend/kernel/internal/pins"
)

// restFactor is how many times its own length a search waits for the next.
// An array can have tens of thousands of slots, and each takes a system call.
const restFactor = 100

// Keeper knows which hooks run programs with tail calls, and keeps the arrays of those
// programs pinned. Its methods may be called concurrently.
type Keeper struct {
	store *pins.Store

	mu sync.Mutex
	// callers has the programs that reach an array, and are current or on a hook.
	callers map[ebpf.ProgramID]*caller
	// holders counts, for each program that this daemon may attach, who has said so.
	holders    map[ebpf.ProgramID]int
	nextSearch time.Time
}

// caller is a program that makes tail calls.
type caller struct {
	id ebpf.ProgramID
	// hooks may run it. The arrays are pinned while there is one.
	hooks  map[pins.HookID]bool
	arrays arrays
	// arrivals counts how often it has been put, or found, on a hook.
	arrivals int
}

// Open takes descriptors of the current programs' arrays, and releases the arrays
// that earlier daemons have pinned for sandboxes which are no longer marked.
func Open(store *pins.Store, current []ebpf.ProgramID) (*Keeper, error) {
	recorded, err := store.Callers()
	if err != nil {
		return nil, failure.During("read the pinned program arrays", err)
	}
	k := &Keeper{store: store, callers: map[ebpf.ProgramID]*caller{}, holders: map[ebpf.ProgramID]int{}}
	for _, id := range current {
		k.holders[id]++
	}
	for _, id := range slices.Concat(current, slices.Collect(maps.Keys(recorded))) {
		k.callers[id] = &caller{id: id, hooks: map[pins.HookID]bool{}}
		for _, hook := range recorded[id] {
			k.callers[id].hooks[hook] = true
		}
	}
	if err := k.tidy(); err != nil {
		k.closeArrays()
		return nil, err
	}
	return k, nil
}

func (k *Keeper) tidy() error {
	if err := k.searchAll(); err != nil {
		return err
	}
	for _, c := range k.callers {
		// The program may be unloaded, and a daemon that does not know these pins may
		// have torn the pod down.
		obsolete := func(hook pins.HookID) bool { return len(c.arrays) == 0 || k.store.MarkerOf(hook.Cookie) == nil }
		lastIsObsolete, err := k.forgetAllButLast(c, obsolete)
		if err != nil {
			return err
		}
		// One without a hook is from a daemon that was killed while it unpinned.
		if len(c.hooks) > 0 && !lastIsObsolete {
			continue
		}
		if err := k.unpin(c); err != nil {
			return err
		}
	}
	return nil
}

// Close pins what the programs have come to reach, and closes all descriptors.
func (k *Keeper) Close() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	defer k.closeArrays()
	return k.searchAll()
}

func (k *Keeper) closeArrays() {
	for _, c := range k.callers {
		c.arrays.close()
	}
	clear(k.callers)
}

// Hold adds a current program: its arrays are kept even while no hook runs it. Unless it
// fails, Drop may follow.
func (k *Keeper) Hold(id ebpf.ProgramID) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.callers[id] == nil {
		c := &caller{id: id, hooks: map[pins.HookID]bool{}}
		if err := k.search(c); err != nil {
			return err
		}
		if len(c.arrays) > 0 {
			k.callers[id] = c
		}
	}
	k.holders[id]++
	return nil
}

// Drop undoes a Hold. The arrays stay for as long as a hook runs the program.
func (k *Keeper) Drop(id ebpf.ProgramID) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.holders[id]--
	if k.holders[id] > 0 {
		return nil
	}
	delete(k.holders, id)
	c := k.callers[id]
	switch {
	case c == nil:
		return nil
	case len(c.hooks) > 0:
		return k.search(c)
	}
	return k.unpin(c)
}

// Prepare must come before a program is put on a hook.
func (k *Keeper) Prepare(hook pins.HookID, id ebpf.ProgramID) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.addHook(hook, id)
}

// addHook pins the program's arrays with its first hook. Later, now and then, it pins
// those that have come within reach.
func (k *Keeper) addHook(hook pins.HookID, id ebpf.ProgramID) error {
	c := k.callers[id]
	if c == nil {
		return nil
	}
	c.hooks[hook] = true
	c.arrivals++
	hadNoFolder, err := k.store.RecordCaller(id, hook, maps.Keys(c.hooks))
	if hadNoFolder {
		k.nextSearch = time.Time{}
	}
	if err != nil {
		return failure.During("note the hook of a program with tail calls", err)
	}
	if time.Now().Before(k.nextSearch) {
		return nil
	}
	return k.searchAll()
}

// unpin is for a program that no hook runs.
func (k *Keeper) unpin(c *caller) error {
	if err := k.store.ForgetCaller(c.id); err != nil {
		return failure.During("unpin program arrays", err)
	}
	clear(c.hooks)
	if k.holders[c.id] == 0 || len(c.arrays) == 0 {
		c.arrays.close()
		delete(k.callers, c.id)
	}
	return nil
}

// searchAll includes earlier daemons' programs, which may share an array with ours.
func (k *Keeper) searchAll() error {
	began := time.Now()
	var errs []error
	for _, c := range k.callers {
		errs = append(errs, k.search(c))
	}
	if err := backend.Join(errs...); err != nil {
		return err // with no rest, so that no attach goes ahead on arrays that lack a pin
	}
	k.nextSearch = time.Now().Add(restFactor * time.Since(began))
	return nil
}

// search brings c's descriptors and pins up to date.
func (k *Keeper) search(c *caller) error {
	reached, err := reach(c.id)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return failure.During("find the program arrays", err)
	}
	c.arrays.close()
	c.arrays = reached
	if len(c.hooks) == 0 {
		return nil
	}
	return failure.During("pin program arrays", k.store.PinArrays(c.id, reached))
}
