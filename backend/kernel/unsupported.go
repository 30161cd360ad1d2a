//go:build !linux

package kernel

import (
	"context"
	"errors"
	"fmt"

	"github.com/podenroll/podenroll/backend"
)

var errNotLinux = fmt.Errorf("kernel: this backend needs Linux: %w", errors.ErrUnsupported)

// Backend is the dataplane of one daemon on this node. It needs Linux.
type Backend struct{ backend.Backend }

// New fails on this system.
func New(Config) (*Backend, error) { return nil, errNotLinux }

// Close does nothing on this system.
func (*Backend) Close() error { return nil }

// Open returns a session whose calls fail on this system.
func (b *Backend) Open(target backend.Target) backend.Session {
	return backend.FromBackend(b).Open(target)
}

// Watch fails on this system.
func (*Backend) Watch(context.Context, func(uid string)) error { return errNotLinux }

// Unload does nothing on this system.
func (*Backend) Unload(string) error { return nil }

type noResolver struct{}

func (noResolver) Candidates(context.Context, backend.Pod, bool) ([]string, error) {
	return nil, errNotLinux
}

func newProcResolver(string) Resolver  { return noResolver{} }
func newDirResolver([]string) Resolver { return noResolver{} }

func preflight(Config) []Check {
	return []Check{{Name: "system", Verdict: CheckFailed, Found: "this is not Linux", Advice: "run this on the node"}}
}
