package fsm

import (
	"context"
	"sync"
	"time"
)

// lazyDeadline is context.WithDeadline, made only when someone could tell the difference. That
// costs a timer and an entry in its parent, which take as long as the machine's own work for a
// call, and most calls only ask whether their context has ended.
type lazyDeadline struct {
	parent   context.Context
	deadline time.Time

	mu        sync.Mutex
	cancelled bool
	made      context.Context // or nil
	cancel    context.CancelFunc
}

func (c *lazyDeadline) Deadline() (time.Time, bool) { return c.deadline, true }
func (c *lazyDeadline) Done() <-chan struct{}       { return c.resolve(true).Done() }
func (c *lazyDeadline) Err() error                  { return c.resolve(false).Err() }
func (c *lazyDeadline) Value(key any) any           { return c.resolve(false).Value(key) }

// resolve returns a context that answers alike. Until this one has ended or is waited for, its
// parent does.
func (c *lazyDeadline) resolve(toWait bool) context.Context {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.made != nil {
		return c.made
	}
	if !toWait && !c.cancelled && time.Until(c.deadline) > 0 {
		return c.parent
	}
	c.made, c.cancel = context.WithDeadline(c.parent, c.deadline)
	if c.cancelled {
		c.cancel()
	}
	return c.made
}

func (c *lazyDeadline) end() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cancelled = true
	if c.cancel != nil {
		c.cancel()
	}
}

// causeAsErr lets a context that was cancelled for its timeout say DeadlineExceeded.
type causeAsErr struct{ context.Context }

func (c causeAsErr) Err() error {
	if c.Context.Err() == nil {
		return nil
	}
	return context.Cause(c.Context)
}
