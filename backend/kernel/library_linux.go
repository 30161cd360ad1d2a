package kernel

import (
	"context"
	"fmt"
	"sync"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/failure"
)

// library has the named plans that Config.LoadPlan has given, and is still giving.
type library struct {
	mu     sync.Mutex
	byName map[string]*loadedPlan
}

// loadedPlan is one call of LoadPlan.
type loadedPlan struct {
	// done is closed once plan or err is set.
	done chan struct{}
	plan *plan
	err  error
	// abandoned tells that err came with the end of the loading call's context.
	abandoned bool
	// users counts the calls that use or await it, and one for the library while that lists it.
	users int
}

// Unload releases the programs of a named plan, once the calls that use them have returned.
// Pods that run them keep them. If a pod still needs the plan, [Config.LoadPlan] is called
// again, so this is also how to change a plan's programs. A name that is not loaded is no error.
//
// It waits for a LoadPlan of that name that is under way, so do not call it from there, or
// under a lock that LoadPlan takes. Afterwards you may close what LoadPlan has returned so far.
func (b *Backend) Unload(name string) error {
	b.library.mu.Lock()
	loaded := b.library.byName[name]
	delete(b.library.byName, name)
	b.library.mu.Unlock()
	if loaded == nil {
		return nil
	}
	<-loaded.done
	return failure.During(fmt.Sprintf("kernel: unload the plan %q", name), b.returnPlan(loaded))
}

// unloadAll is for Close, when no call is under way.
func (b *Backend) unloadAll() error {
	b.library.mu.Lock()
	all := b.library.byName
	b.library.byName = nil
	b.library.mu.Unlock()
	var errs []error
	for _, loaded := range all {
		errs = append(errs, b.returnPlan(loaded))
	}
	return backend.Join(errs...)
}

// borrowPlan returns a named plan, which it loads if need be. returnPlan must follow.
func (b *Backend) borrowPlan(ctx context.Context, name string) (*loadedPlan, error) {
	if b.cfg.LoadPlan == nil {
		return nil, fmt.Errorf("%w: Config.LoadPlan is nil", backend.ErrUnknownPlan)
	}
	for {
		loaded, first := b.library.join(name)
		if first {
			b.load(ctx, name, loaded)
		}
		select {
		case <-loaded.done:
		case <-ctx.Done():
			return nil, backend.Join(ctx.Err(), b.returnPlan(loaded))
		}
		if loaded.err == nil {
			return loaded, nil
		}
		// The end of another pod's call is no failure of this one's.
		if first || !loaded.abandoned {
			return nil, loaded.err
		}
	}
}

// borrowIfLoaded is a borrowPlan that neither loads nor waits. It may return nil.
func (b *Backend) borrowIfLoaded(name string) *loadedPlan {
	b.library.mu.Lock()
	defer b.library.mu.Unlock()
	loaded := b.library.byName[name]
	if loaded == nil || loaded.plan == nil {
		return nil
	}
	loaded.users++
	return loaded
}

func (l *library) join(name string) (loaded *loadedPlan, first bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if loaded = l.byName[name]; loaded != nil {
		loaded.users++
		return loaded, false
	}
	if l.byName == nil {
		l.byName = map[string]*loadedPlan{}
	}
	loaded = &loadedPlan{done: make(chan struct{}), users: 2}
	l.byName[name] = loaded
	return loaded, true
}

// load forgets a failure, so that the next call tries again. It also ends the wait of the
// other calls if LoadPlan panics.
func (b *Backend) load(ctx context.Context, name string, loaded *loadedPlan) {
	var made *plan
	err := context.Canceled
	abandoned := true
	defer func() {
		b.library.mu.Lock()
		defer b.library.mu.Unlock()
		loaded.plan, loaded.err, loaded.abandoned = made, err, abandoned
		if err != nil && b.library.byName[name] == loaded {
			delete(b.library.byName, name)
		}
		close(loaded.done)
	}()
	made, err = b.loadPlan(ctx, name)
	abandoned = ctx.Err() != nil
}

func (b *Backend) loadPlan(ctx context.Context, name string) (*plan, error) {
	parts, err := b.cfg.LoadPlan(ctx, name)
	if err != nil {
		return nil, err
	}
	if err := b.cfg.validatePlan(parts); err != nil {
		return nil, err
	}
	if err := b.store.ForgetUnloadedPrograms(); err != nil {
		return nil, failure.During("forget unloaded programs", err)
	}
	return b.newPlan(parts)
}

func (b *Backend) returnPlan(loaded *loadedPlan) error {
	b.library.mu.Lock()
	loaded.users--
	unused := loaded.users == 0 && loaded.plan != nil
	b.library.mu.Unlock()
	if !unused {
		return nil
	}
	return b.dropPlan(loaded.plan)
}
