package proptest

import (
	"context"
	"net/netip"
	"testing"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/fake"
	"github.com/podenroll/podenroll/internal/bubble"
	"github.com/podenroll/podenroll/replay"
	"github.com/podenroll/podenroll/replay/replaytest"
)

// Control is a daemon's own control step: the functions that it gives the kernel
// backend, and a way for the checker to see what they have done. Its state
// outlives the daemon, as kernel state does.
type Control interface {
	// Set and Clear must be idempotent. Clear is not called for a sandbox that is
	// gone.
	Set(ctx context.Context, uid string, sandbox backend.Sandbox) error
	Clear(ctx context.Context, uid string, sandbox backend.Sandbox) error
	// IsSet tells the truth about a sandbox.
	IsSet(uid string, sandbox backend.Sandbox) bool
}

// Replay plays a scenario file, or a folder of them, on what the Config
// describes. Use it to see a failure again, and to keep it as a test. Each file
// has its own settings.
func Replay(t *testing.T, config Config, path string) {
	t.Helper()
	if err := config.validate(); err != nil {
		t.Fatal(err)
	}
	options := replay.Options{World: config.newWorld, Steps: config.Steps}
	if config.Shell {
		options.Quiesce = bubble.Wait
	}
	replaytest.Run(t, path, options)
}

func (c Config) newWorld() (world backend.World, err error) {
	switch {
	case c.World != nil:
		world, err = c.World()
		if err != nil {
			return nil, err
		}
	case c.Control != nil:
		kernel := fake.NewKernel()
		kernel.UseOpaqueControl()
		world = &controlWorld{World: kernel, control: c.Control(), sandboxes: map[string]backend.Sandbox{}}
	default:
		world = fake.NewKernel()
	}
	if c.Wrap == nil {
		return world, nil
	}
	wrapped := wrappedWorld{world, c.Wrap}
	if runtime, ok := world.(backend.RuntimeWorld); ok {
		return wrappedRuntimeWorld{runtime, wrapped}, nil
	}
	return wrapped, nil
}

type wrappedRuntimeWorld struct {
	backend.RuntimeWorld
	wrapped wrappedWorld
}

func (w wrappedRuntimeWorld) Start(program string) (backend.Backend, error) {
	return w.wrapped.Start(program)
}

type wrappedWorld struct {
	backend.World
	wrap func(backend.Backend) backend.Backend
}

func (w wrappedWorld) Start(program string) (backend.Backend, error) {
	b, err := w.World.Start(program)
	if err != nil {
		return nil, err
	}
	return w.wrap(b), nil
}

// controlWorld runs a Control beside the simulated kernel's own control state,
// which keeps the marker, and believes the Control.
type controlWorld struct {
	backend.World
	control   Control
	sandboxes map[string]backend.Sandbox // where each pod's was last set
}

func (w *controlWorld) Start(program string) (backend.Backend, error) {
	b, err := w.World.Start(program)
	return controlBackend{b, w}, err
}

func (w *controlWorld) Truth(uid string) (backend.Truth, error) {
	truth, err := w.World.Truth(uid)
	if sandbox, ok := w.sandboxes[uid]; ok && truth.Running {
		truth.Control = w.control.IsSet(uid, sandbox)
		truth.Clean = truth.Clean && !truth.Control
	}
	return truth, err
}

func (w *controlWorld) CreateSandbox(uid string, ips []netip.Addr, interfaces int) (string, error) {
	delete(w.sandboxes, uid)
	return w.World.CreateSandbox(uid, ips, interfaces)
}

type controlBackend struct {
	backend.Backend
	world *controlWorld
}

// running reports whether a sandbox still exists.
func (b controlBackend) running(ctx context.Context, uid string, sandbox backend.Sandbox) bool {
	report, err := b.Inspect(ctx, uid, sandbox)
	return err == nil && report.Running
}

func (b controlBackend) Attach(ctx context.Context, uid string, sandbox backend.Sandbox, part backend.Part) error {
	if part == backend.Control && b.running(ctx, uid, sandbox) {
		b.world.sandboxes[uid] = sandbox
		if err := b.world.control.Set(ctx, uid, sandbox); err != nil {
			return err
		}
	}
	return b.Backend.Attach(ctx, uid, sandbox, part)
}

func (b controlBackend) Detach(ctx context.Context, uid string, sandbox backend.Sandbox, part backend.Part) error {
	if set, ok := b.world.sandboxes[uid]; ok && part == backend.Control && b.running(ctx, uid, set) {
		if err := b.world.control.Clear(ctx, uid, set); err != nil {
			return err
		}
	}
	return b.Backend.Detach(ctx, uid, sandbox, part)
}
