package kernel_test

import (
	"context"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/rtnl"
)

// unsteady is a resolver whose fresh searches fail some times before they find a path.
type unsteady struct {
	path     string
	err      error
	failures int
	// atLast, if set, is called in the last search that fails.
	atLast func()
}

func (u *unsteady) Candidates(_ context.Context, _ backend.Pod, fresh bool) ([]string, error) {
	if !fresh {
		return nil, nil
	}
	if u.failures == 0 {
		return []string{u.path}, nil
	}
	u.failures--
	if u.failures == 0 && u.atLast != nil {
		u.atLast()
	}
	return nil, u.err
}

func TestInterruptedDumpIsRetriedUntilTheCallEnds(t *testing.T) {
	const failures = 30
	calls := map[string]func(context.Context, *rig, backend.Pod, backend.Sandbox) error{
		"Resolve": func(ctx context.Context, r *rig, pod backend.Pod, _ backend.Sandbox) error {
			_, err := r.daemon.Resolve(ctx, pod)
			return err
		},
		"Inspect": func(ctx context.Context, r *rig, pod backend.Pod, sandbox backend.Sandbox) error {
			_, err := r.daemon.Inspect(ctx, pod.UID, sandbox)
			return err
		},
		"Attach": func(ctx context.Context, r *rig, pod backend.Pod, sandbox backend.Sandbox) error {
			return r.daemon.Attach(ctx, pod.UID, sandbox, backend.XDP)
		},
		"Detach": func(ctx context.Context, r *rig, pod backend.Pod, sandbox backend.Sandbox) error {
			return r.daemon.Detach(ctx, pod.UID, sandbox, backend.XDP)
		},
	}
	for name, call := range calls {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.start()
			p := r.enroll(r.pod(1))
			r.must(os.Remove(r.marker(p) + "/netns")) // so that every call has to search
			try := func(ctx context.Context, resolver *unsteady) error {
				r.startWith(resolver)
				return call(ctx, r, pathless(p), backend.Sandbox{Cookie: p.Cookie})
			}
			r.wantError(try(t.Context(), &unsteady{path: p.NetnsPath, err: unix.EPERM, failures: failures}), unix.EPERM)

			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			r.wantError(try(ctx, &unsteady{path: p.NetnsPath, err: rtnl.ErrInterrupted, failures: failures, atLast: cancel}), context.Canceled)

			r.must(try(t.Context(), &unsteady{path: p.NetnsPath, err: rtnl.ErrInterrupted, failures: failures}))
		})
	}
}
