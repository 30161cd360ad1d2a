// Package nodetest has what the examples' tests share, apart from a cluster. It links no client-go.
package nodetest

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/internal/testnet"
)

func init() { testnet.SpareTheMachine() }

// Must fails the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually waits for a condition, for up to half a minute.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// Start runs a daemon until stop is called, or the test ends. It must then return nil.
func Start(t testing.TB, run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := run(ctx); err != nil {
			t.Error(err)
		}
	}()
	stop = sync.OnceFunc(func() {
		cancel()
		<-done
	})
	t.Cleanup(stop)
	return stop
}

// Specs returns a plan as the simulated kernel takes it.
func Specs(plan []kernel.Part) (specs []backend.PartSpec) {
	for _, part := range plan {
		specs = append(specs, backend.PartSpec{Name: part.Name, After: part.After, Every: part.Every})
	}
	return specs
}
