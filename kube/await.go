package kube

import (
	"context"
	"fmt"
	"time"

	"github.com/podenroll/podenroll/clock"
)

// stopGrace is how long a stop waits for client-go. It is real time: nobody
// moves a fake clock for an Enroller that is stopping.
const stopGrace = time.Second

// awaitClient calls do, which uses the client, and reports whether it returned.
// If it has not returned stopGrace after ctx ended, it is left running.
//
// Not all of client-go heeds a context. A watch-list sleeps through its backoff,
// and a request waits for its credential plugin.
func awaitClient(ctx context.Context, do func()) (returned bool) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		do()
	}()
	select {
	case <-done:
		return true
	case <-ctx.Done():
	}
	grace := time.NewTimer(stopGrace)
	defer grace.Stop()
	select {
	case <-done:
		return true
	case <-grace.C:
		return false
	}
}

// awaitRequest returns request's error, or ctx's if [awaitClient] gives up on it.
func awaitRequest(ctx context.Context, request func() error) error {
	var err error
	returned := awaitClient(ctx, func() { err = request() })
	if !returned {
		return fmt.Errorf("kube: a request to the API server has not returned: %w", ctx.Err())
	}
	return err
}

// everyVerify waits for a verify interval and calls do, over and over until ctx ends.
func (c Config) everyVerify(ctx context.Context, do func()) {
	clk := c.Machine.Clock
	for clock.SleepUntil(ctx, clk, clk.Now().Add(c.Machine.Settings.Verify)) == nil {
		do()
	}
}
