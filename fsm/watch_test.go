package fsm_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/internal/bubble"
)

// watchingBackend passes on the UIDs that it is sent, and fails for an empty one.
type watchingBackend struct {
	backend.Backend
	changed chan string
}

func (b watchingBackend) Watch(ctx context.Context, hint func(string)) error {
	for {
		select {
		case uid := <-b.changed:
			if uid == "" {
				return errors.New("the socket has broken")
			}
			hint(uid)
		case <-ctx.Done():
			return nil
		}
	}
}

func TestAWatcherBringsARepairForwardAndIsStartedAgain(t *testing.T) {
	var changed chan string
	onNode(t, func(config *fsm.Config) {
		changed = make(chan string) // inside the bubble, so that a wait on it counts as idle
		config.Backend = watchingBackend{config.Backend, changed}
		config.Settings.Verify = time.Hour
	}, func(n *node) {
		n.create("web")
		changed <- ""
		n.advance(time.Minute)
		n.must(n.kernel.Tamper("web", backend.XDP))
		n.advance(time.Minute)
		if met, _ := n.kernel.Probe("web"); met {
			n.t.Fatal("it was repaired without a hint")
		}
		changed <- "web"
		bubble.Wait()
		if met, _ := n.kernel.Probe("web"); !met {
			n.t.Error("it was not repaired at once")
		}
		n.stop()
		if !strings.Contains(n.log.String(), "the socket has broken") {
			n.t.Errorf("the log lacks the watcher's error:\n%s", &n.log)
		}
	})
}

func TestAWatchersErrorIsLoggedAgainOnlyAfterARecovery(t *testing.T) {
	var changed chan string
	onNode(t, func(config *fsm.Config) {
		changed = make(chan string)
		config.Backend = watchingBackend{config.Backend, changed}
	}, func(n *node) {
		for _, untilTheNext := range []time.Duration{10 * time.Second, 10 * time.Second, time.Minute, 0} {
			changed <- ""
			bubble.Wait()
			n.advance(untilTheNext)
		}
		n.stop()
		if times := strings.Count(n.log.String(), "the socket has broken"); times != 2 {
			n.t.Errorf("three failures in a row and a later one are logged %d times:\n%s", times, &n.log)
		}
	})
}
