package plans

import (
	"context"
	"fmt"
	"net/netip"
	"sync"
)

// addressLocks keeps one pod's Remove from undoing the Ensure of its address's next holder.
type addressLocks struct {
	mu   sync.Mutex
	held map[stepAddress]chan struct{} // closed on release
}

type stepAddress struct {
	step string
	ip   netip.Addr
}

// lock takes all of a step's addresses at once.
func (l *addressLocks) lock(ctx context.Context, step string, ips []netip.Addr) (unlock func(), err error) {
	mine := make(chan struct{})
	for other := l.tryLock(step, ips, mine); other != nil; other = l.tryLock(step, ips, mine) {
		select {
		case <-other:
		case <-ctx.Done():
			return nil, fmt.Errorf("a call for another holder of the pod's IP has not returned: %w", ctx.Err())
		}
	}
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		for _, ip := range ips {
			delete(l.held, stepAddress{step, ip})
		}
		close(mine)
	}, nil
}

// tryLock returns nil, or what to wait for.
func (l *addressLocks) tryLock(step string, ips []netip.Addr, mine chan struct{}) <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, ip := range ips {
		if other := l.held[stepAddress{step, ip}]; other != nil {
			return other
		}
	}
	if l.held == nil {
		l.held = map[stepAddress]chan struct{}{}
	}
	for _, ip := range ips {
		l.held[stepAddress{step, ip}] = mine
	}
	return nil
}
