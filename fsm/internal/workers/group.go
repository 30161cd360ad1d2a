// Package workers has every goroutine of the machine: those that make its calls,
// and those that feed its observers. It knows nothing of pods.
package workers

import (
	"sync"
	"time"
)

// Group counts goroutines, so that a stop can wait for them. Unlike a
// sync.WaitGroup it can give up waiting, and can grow while someone waits. The zero
// Group is ready.
type Group struct {
	mu      sync.Mutex
	running int
	// done is closed when running drops to zero. It is nil if nobody waits.
	done chan struct{}
}

// Go runs work on a new goroutine of the group.
func (g *Group) Go(work func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.running++
	go func() {
		defer g.leave()
		work()
	}()
}

func (g *Group) leave() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.running--
	if g.running == 0 && g.done != nil {
		close(g.done)
		g.done = nil
	}
}

// Wait returns once the group has no goroutine, or after so much real time.
func (g *Group) Wait(limit time.Duration) {
	done := g.whenDone()
	if done == nil {
		return
	}
	timer := time.NewTimer(limit)
	defer timer.Stop()
	select {
	case <-done:
	case <-timer.C:
	}
}

// whenDone returns nil if the group has no goroutine now.
func (g *Group) whenDone() <-chan struct{} {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.running > 0 && g.done == nil {
		g.done = make(chan struct{})
	}
	return g.done
}
