package kernel

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/podenroll/podenroll/backend/kernel/internal/rtnl"
)

// interruptedPause lets a burst of changes to a list go by.
const interruptedPause = 2 * time.Millisecond

// retryInterrupted repeats a call for as long as one of the kernel's lists changes
// under it, until ctx ends. Every call is idempotent, and starting afresh holds no lock
// or namespace meanwhile that another pod's call could need.
func retryInterrupted(ctx context.Context, call func() error) error {
	for {
		err := call()
		if !errors.Is(err, rtnl.ErrInterrupted) {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", err, ctx.Err())
		case <-time.After(interruptedPause):
		}
	}
}
