package kernel

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/cilium/ebpf"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/discover"
	"github.com/podenroll/podenroll/backend/kernel/internal/hook/tc"
	"github.com/podenroll/podenroll/backend/kernel/internal/hook/xdp"
	"github.com/podenroll/podenroll/backend/kernel/internal/neighbours"
	"github.com/podenroll/podenroll/backend/kernel/internal/netns"
	"github.com/podenroll/podenroll/backend/kernel/internal/pins"
	"github.com/podenroll/podenroll/backend/kernel/internal/point"
	"github.com/podenroll/podenroll/backend/kernel/internal/programs"
	"github.com/podenroll/podenroll/backend/kernel/internal/tailcalls"
)

// Backend is the dataplane of one daemon on this node.
type Backend struct {
	cfg Config
	// programs has one for each of Config.programFields, or nil.
	programs   [programCount]*programs.Program
	controlMap *ebpf.Map

	// home is the daemon's own namespace. It may be the host's too.
	home, host *netns.Netns
	store      *pins.Store
	resolvers  *discover.Resolvers
	identifier *programs.Identifier
	xdp        *xdp.Driver
	tc         *tc.Driver
	neighbours *neighbours.Survey
	tailCalls  *tailcalls.Keeper
	// expectsStrays tells that programs of ours may be on hooks that no ledger knows
	// of, and that this daemon does not use.
	expectsStrays bool
	newSandboxes  newSandboxes
	now           func() time.Time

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
	b := &Backend{cfg: cfg, resolvers: discover.NewResolvers(cfg.Resolvers), now: time.Now}
	if err := b.open(); err != nil {
		b.Close()
		return nil, fmt.Errorf("kernel: %w", err)
	}
	return b, nil
}

// Close waits for the calls under way, and releases the pin folder and all
// descriptors. Every pod keeps its programs, their tail calls, and its control state.
func (b *Backend) Close() error {
	b.calls.Lock()
	defer b.calls.Unlock()
	if b.closed {
		return nil
	}
	b.closed = true
	errs := []error{b.controlMap.Close()}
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

// List implements [backend.Backend].
func (b *Backend) List(ctx context.Context) ([]string, error) {
	if err := b.beginCall(ctx); err != nil {
		return nil, err
	}
	defer b.endCall()
	return b.store.UIDs(), nil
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

// uses reports whether the daemon has anything to set up for part.
func (b *Backend) uses(part backend.Part) bool {
	if part == backend.Control {
		return b.controlMap != nil || b.cfg.SetControl != nil
	}
	for _, p := range point.All {
		if p.Part() == part && b.mayUse(p) {
			return true
		}
	}
	return false
}

// mayUse reports whether the daemon has a program that can go on a point.
func (b *Backend) mayUse(p point.Point) bool {
	switch {
	case b.programs[p] != nil:
		return true
	case p == point.XDP:
		return false
	case p.Inbound():
		return b.programs[inbound] != nil
	}
	return b.programs[outbound] != nil
}

// usesPeers reports whether part has a program that can only go on host-side peers.
func (b *Backend) usesPeers(part backend.Part) bool {
	return part == backend.TC && (b.programs[point.PeerIngress] != nil || b.programs[point.PeerEgress] != nil)
}

// controlOnly reports whether the daemon has no program.
func (b *Backend) controlOnly() bool { return !b.uses(backend.XDP) && !b.uses(backend.TC) }
