package proptest

import (
	"context"
	"testing"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/fake"
)

// plainBackend knows only what the contract had in v0.1.0.
type plainBackend struct{ backend.Backend }

func (b plainBackend) Resolve(ctx context.Context, pod backend.Pod) (backend.Sandbox, error) {
	pod.Added = false
	return b.Backend.Resolve(ctx, pod)
}

func (b plainBackend) Inspect(ctx context.Context, uid string, sandbox backend.Sandbox) (backend.Report, error) {
	report, err := b.Backend.Inspect(ctx, uid, sandbox)
	report.Others = nil
	return report, err
}

func TestAWorldAndABackendWrittenForTheFirstReleaseStillPass(t *testing.T) {
	runs(t, 1000)
	Check(t, Config{
		World: func() (backend.World, error) { return struct{ backend.World }{fake.NewKernel()}, nil },
		Wrap:  func(b backend.Backend) backend.Backend { return plainBackend{b} },
	})
}
