package kernel

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/cilium/ebpf"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/cgroup"
	"github.com/podenroll/podenroll/backend/kernel/internal/discover"
	"github.com/podenroll/podenroll/backend/kernel/internal/drift"
	"github.com/podenroll/podenroll/backend/kernel/internal/hook/tc"
	"github.com/podenroll/podenroll/backend/kernel/internal/hook/xdp"
	"github.com/podenroll/podenroll/backend/kernel/internal/neighbours"
	"github.com/podenroll/podenroll/backend/kernel/internal/netns"
	"github.com/podenroll/podenroll/backend/kernel/internal/pins"
	"github.com/podenroll/podenroll/backend/kernel/internal/programs"
	"github.com/podenroll/podenroll/backend/kernel/internal/tailcalls"
	"github.com/podenroll/podenroll/internal/plans"
	"github.com/podenroll/podenroll/retry"
)

// Backend is the dataplane of one daemon on this node.
type Backend struct {
	cfg Config
	// programs has one for each of Config.programFields, or nil.
	programs   [programCount]*programs.Program
	controlMap *ebpf.Map
	// builtInPlan has those programs, and serves the methods of backend.Backend.
	builtInPlan *plan
	// defaultPlan may be the same, or nil.
	defaultPlan *plan
	library     library
	steps       *plans.Runner
	sessions    openSessions

	// home is the daemon's own namespace. It may be the host's too.
	home, host *netns.Netns
	store      *pins.Store
	resolvers  *discover.Resolvers
	identifier *programs.Identifier
	xdp        *xdp.Driver
	tc         *tc.Driver
	cgroups    *cgroup.Driver
	neighbours *neighbours.Survey
	numbers    netns.Numbers
	watcher    drift.Watcher
	// tailCalls is nil for an observer.
	tailCalls *tailcalls.Keeper
	// expectsStrays tells that programs of ours may be on hooks that no ledger knows
	// of, and that this daemon does not use.
	expectsStrays bool

	// calls is held for reading by every call, and for writing by Close.
	calls  sync.RWMutex
	closed bool
}

var _ backend.Backend = (*Backend)(nil)

// New opens and locks the pin folder. It changes no attachment. The error
// matches [ErrLocked] while another daemon has the folder, which is worth a
// retry during a rolling update, and [ErrLayout] if its layout is unknown.
func New(cfg Config) (*Backend, error) {
	cfg = cfg.withDefaults()
	if err := cfg.validate(); err != nil {
		return nil, fmt.Errorf("kernel: %w", err)
	}
	b := &Backend{cfg: cfg, resolvers: discover.NewResolvers(cfg.Resolvers)}
	if err := b.open(); err != nil {
		b.Close()
		return nil, fmt.Errorf("kernel: %w", err)
	}
	return b, nil
}

// Close waits for the calls under way, closes the open sessions, and releases the pin
// folder and all descriptors. Every pod keeps its programs, their tail calls, and its control state.
func (b *Backend) Close() error {
	b.watcher.Close()
	b.calls.Lock()
	defer b.calls.Unlock()
	if b.closed {
		return nil
	}
	b.closed = true
	b.sessions.closeAll()
	errs := []error{b.controlMap.Close(), b.unloadAll()}
	if b.defaultPlan != nil {
		errs = append(errs, b.dropPlan(b.defaultPlan))
	}
	if b.tailCalls != nil {
		errs = append(errs, b.tailCalls.Close())
	}
	for _, prog := range b.heldPrograms() {
		errs = append(errs, prog.Close())
	}
	if b.host != nil && b.host != b.home {
		b.host.Close()
	}
	if b.home != nil {
		b.home.Close()
	}
	if b.store != nil {
		b.store.Close()
	}
	return backend.Join(errs...)
}

// List implements [backend.Backend] and [backend.Dataplane].
func (b *Backend) List(ctx context.Context) ([]string, error) {
	if err := b.beginCall(ctx); err != nil {
		return nil, err
	}
	defer b.endCall()
	if err := b.store.Refresh(); err != nil {
		return nil, err
	}
	return b.steps.List(ctx, b.store.UIDs())
}

// beginCall takes the results of checking the call's arguments. Unless it fails,
// endCall must follow.
func (b *Backend) beginCall(ctx context.Context, invalid ...error) error {
	if err := backend.Join(invalid...); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	b.calls.RLock()
	if b.closed {
		b.calls.RUnlock()
		return errors.New("the backend is closed")
	}
	return nil
}

func (b *Backend) endCall() { b.calls.RUnlock() }

var allParts = [...]backend.Part{backend.Control, backend.XDP, backend.TC}

func checkPart(part backend.Part) error {
	if !slices.Contains(allParts[:], part) {
		return fmt.Errorf("there is no part %d", part)
	}
	return nil
}

// call runs one call of a backend.Backend, in a session of its own.
func (b *Backend) call(ctx context.Context, uid string, invalid error, work func(*podSession) error) error {
	if err := b.beginCall(ctx, pins.CheckUID(uid), invalid); err != nil {
		return err
	}
	defer b.endCall()
	pod := &podSession{b: b, uid: uid, plan: b.builtInPlan}
	defer pod.release()
	return work(pod)
}

// checkIsBackend keeps a pod from counting as enforced without the parts of its plan.
func (b *Backend) checkIsBackend() error {
	if b.defaultPlan == b.builtInPlan {
		return nil
	}
	return retry.Mark(errors.New("the kernel's Config has plans, which a Backend lacks: give it to the machine as its Dataplane"), retry.Permanent, 0)
}
