package fsm

import (
	"context"
	"fmt"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/clock"
)

// Hint says that a pod's parts may have changed, and brings its next check forward: to now, or
// to 250 ms after the last one began. Unlike [Machine.Retry] it never ends a wait, so it is safe
// in a storm. A dataplane that is a [backend.Watcher] calls it by itself. Like any check, this one
// may pass over a step that has a longer interval: for such a step, use [Machine.Lost].
func (m *Machine) Hint(uid string) {
	m.mu.Lock()
	defer m.unlock()
	now := m.clock.Now()
	m.core.Hint(now, uid)
	m.dispatch(now)
}

// watcherOf returns nil if the dataplane notices nothing by itself, or that would be of no use.
func watcherOf(config *Config) backend.Watcher {
	if config.Observe {
		return nil
	}
	if watcher, watches := config.Dataplane.(backend.Watcher); watches {
		return watcher
	}
	watcher, _ := config.Backend.(backend.Watcher)
	return watcher
}

// watch runs the watcher until ctx ends. While that fails, the periodic checks still find drift.
func (m *Machine) watch(ctx context.Context) {
	told := ""
	for ctx.Err() == nil {
		began := m.clock.Now()
		err := m.watchOnce(ctx)
		if m.clock.Now().Sub(began) > m.core.settings.Retry.Period {
			told = "" // it had recovered, so the same error is news
		}
		if err != nil && ctx.Err() == nil && err.Error() != told {
			told = err.Error()
			m.logger.Warn("drift is found only by the periodic checks", "error", told)
		}
		_ = clock.SleepUntil(ctx, m.clock, m.clock.Now().Add(m.core.settings.Retry.Period)) // the loop reads ctx
	}
}

func (m *Machine) watchOnce(ctx context.Context) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("panic: %v", value)
		}
	}()
	return m.watcher.Watch(ctx, m.Hint)
}
