package drift

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/podenroll/podenroll/backend/kernel/internal/netns"
)

// period leaves time for a check and a repair within a second. Nearly all of the cost is that
// of asking each link, and so grows as this shrinks.
const period = 700 * time.Millisecond

// Sandbox is what there is to watch of one sandbox. Nobody may change its slices.
type Sandbox struct {
	Number netns.Number
	// Peers are the indexes of its interfaces' other ends, on the host.
	Peers []int
	// Folders hold its pins.
	Folders []string
}

func (s Sandbox) equal(other Sandbox) bool {
	return s.Number == other.Number && slices.Equal(s.Peers, other.Peers) && slices.Equal(s.Folders, other.Folders)
}

// Watcher knows what to watch, whether or not it runs. Its methods may be called concurrently,
// and only Run and Close wait for the kernel.
type Watcher struct {
	// Numbers is that of the host's namespace.
	Numbers *netns.Numbers
	// Root is the pin folder.
	Root string
	// Holdings is filled while Run runs.
	Holdings Holdings

	mu sync.Mutex
	// pods has the sandboxes by UID and cookie.
	pods map[string]map[uint64]Sandbox
	// changed has the pods of which Run has yet to learn. It is nil while that does not run.
	changed map[string]bool
	// stop ends Run, and waits for it.
	stop   func()
	closed bool
}

// Note tells how an inspection has found a sandbox.
func (w *Watcher) Note(uid string, cookie uint64, sandbox Sandbox) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if noted, known := w.pods[uid][cookie]; known && noted.equal(sandbox) {
		return
	}
	if w.pods == nil {
		w.pods = map[string]map[uint64]Sandbox{}
	}
	if w.pods[uid] == nil {
		w.pods[uid] = map[uint64]Sandbox{}
	}
	w.pods[uid][cookie] = sandbox
	w.noteChange(uid)
}

// Forget tells that a sandbox has nothing of ours any more.
func (w *Watcher) Forget(uid string, cookie uint64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.pods[uid], cookie)
	if len(w.pods[uid]) == 0 {
		delete(w.pods, uid)
	}
	w.noteChange(uid)
}

func (w *Watcher) noteChange(uid string) {
	if w.changed != nil {
		w.changed[uid] = true
	}
}

func (w *Watcher) takeChanged() map[string]bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	changed := w.changed
	w.changed = map[string]bool{}
	return changed
}

// living returns those of a pod's sandboxes that are not known to have ended.
func (w *Watcher) living(uid string) []Sandbox {
	w.mu.Lock()
	sandboxes := slices.Collect(maps.Values(w.pods[uid]))
	w.mu.Unlock()
	return slices.DeleteFunc(sandboxes, func(s Sandbox) bool { return w.Numbers.Ended(s.Number) })
}

// Run calls hint for each pod that may have drifted, until ctx ends or the Watcher is closed.
// It then holds no descriptor.
func (w *Watcher) Run(ctx context.Context, hint func(uid string)) error {
	ctx, end, err := w.begin(ctx)
	if err != nil {
		return err
	}
	defer end()
	sensors, err := openSensors(w.Numbers.Host, w.Root, &w.Holdings)
	if err != nil {
		return err
	}
	defer sensors.close()
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		if err := w.look(sensors, hint); err != nil {
			return err
		}
	}
}

// look sets the sensors anew for each pod that has changed, and only then gives its hint. So
// no change is lost, not even the first:
//  1. An inspection finds the pod in order, and notes its sandbox.
//  2. Someone replaces the program in a link.
//  3. The sensors are set, and take that program for the right one.
//  4. The hint brings a check, which finds the change. The sensors see any later one.
func (w *Watcher) look(sensors *sensors, hint func(uid string)) error {
	suspects := w.takeChanged()
	if err := sensors.read(suspects); err != nil {
		return err
	}
	for uid := range suspects {
		// The end of a sandbox is no drift: there is nothing to repair, and the host is about
		// to tell of it. A check would only set off a search for the next sandbox.
		sandboxes := w.living(uid)
		if len(sandboxes) == 0 {
			sensors.forget(uid)
			continue
		}
		if err := sensors.set(uid, sandboxes); err != nil {
			return err
		}
		hint(uid)
	}
	return nil
}

// begin claims the Watcher for one Run, which must call end.
func (w *Watcher) begin(ctx context.Context) (_ context.Context, end func(), _ error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return nil, nil, errors.New("the backend is closed")
	}
	if w.changed != nil {
		return nil, nil, errors.New("the backend is already being watched")
	}
	w.changed = map[string]bool{}
	for uid := range w.pods {
		w.changed[uid] = true
	}
	ctx, cancel := context.WithCancel(ctx)
	ended := make(chan struct{})
	w.stop = func() {
		cancel()
		<-ended
	}
	return ctx, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.changed = nil
		cancel()
		close(ended)
	}, nil
}

// Close ends Run, and waits for it.
func (w *Watcher) Close() {
	w.mu.Lock()
	w.closed = true
	stop := w.stop
	w.mu.Unlock()
	if stop != nil {
		stop()
	}
}
