package kernel_test

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel"
)

// logged wraps a resolver as a daemon would, through the exported interface alone.
type logged struct {
	inner kernel.Resolver
	calls atomic.Int64
}

func (l *logged) Candidates(ctx context.Context, pod backend.Pod, fresh bool) ([]string, error) {
	l.calls.Add(1)
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	paths, err := l.inner.Candidates(ctx, pod, fresh)
	return slices.Clone(paths), err
}

// eachWrapping runs test with the package's resolvers as they are, and wrapped.
func eachWrapping(t *testing.T, test func(*rig)) {
	t.Run("plain", func(t *testing.T) { test(newRig(t)) })
	t.Run("wrapped", func(t *testing.T) {
		r := newRig(t)
		r.wrapResolvers = true
		test(r)
	})
}

// resolvers returns the list as the rig's daemon gets it.
func (r *rig) resolvers(list ...kernel.Resolver) []kernel.Resolver {
	if !r.wrapResolvers {
		return list
	}
	var wrapped []kernel.Resolver
	for _, resolver := range list {
		wrapped = append(wrapped, &logged{inner: resolver})
	}
	return wrapped
}

func TestMarkedSandboxIsFoundByItsCookie(t *testing.T) {
	eachWrapping(t, func(r *rig) {
		r.cfg.TC = nil // so that no link vouches for the sandbox
		r.start()
		p := r.enroll(r.pod(1))
		r.must(os.Remove(r.marker(p) + "/netns"))
		r.startWith(kernel.FromNetnsDirs(r.node.NetnsDir))
		if report, err := r.daemon.Inspect(r.Context(), p.UID, backend.Sandbox{}); err != nil || !report.Enforced() {
			r.Fatalf("got %+v and %v, want an enforced sandbox", report, err)
		}
	})
}

func TestPreflightSeesThroughAWrapper(t *testing.T) {
	r := newRig(t)
	r.wrapResolvers = true
	absent := filepath.Join(t.TempDir(), "absent")
	r.cfg.Resolvers = r.resolvers(kernel.FromProc(absent), kernel.FromNetnsDirs(absent))
	verdicts := map[string]kernel.Verdict{}
	for _, check := range kernel.Preflight(r.cfg) {
		verdicts[check.Name] = check.Verdict
	}
	if verdicts["proc"] != kernel.CheckFailed || verdicts["netns folders"] != kernel.CheckWarning {
		t.Errorf("got %v, want proc to fail and a warning on the netns folders", verdicts)
	}
}

func TestResolverOfOnesOwnIsAskedOnlyWhenNeeded(t *testing.T) {
	r := newRig(t)
	own := &logged{inner: failingResolver{unix.EPERM}}
	r.startWith(own, kernel.FromPath())
	r.enroll(r.pod(1))
	if calls := own.calls.Load(); calls != 0 {
		t.Errorf("%d calls for a pod that came with its path", calls)
	}
}
