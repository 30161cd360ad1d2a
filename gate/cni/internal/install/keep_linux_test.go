package install

import (
	"context"
	"log/slog"
	"os"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	k8sclock "k8s.io/utils/clock"

	"github.com/podenroll/podenroll/clock"
)

// withoutPolls is a clock on which a pause ends, and the wait for a poll does not.
type withoutPolls struct{ clock.Clock }

func (c withoutPolls) Now() time.Time { return time.Unix(0, 0) }

func (c withoutPolls) NewTimer(d time.Duration) k8sclock.Timer {
	if d >= pollPeriod {
		d = time.Hour
	}
	return c.Clock.NewTimer(d)
}

func TestARewriteIsRepairedWithoutAPoll(t *testing.T) {
	n := newNode(t)
	stop := n.keep(withoutPolls{clock.Real()})
	isGated := func() bool { return n.chain(oldRuntime) == gated }

	n.write(primaryName, primaryText)
	n.eventually("a rewrite in place is repaired", isGated)
	n.write("next", primaryText)
	n.must(os.Rename(n.path("next"), n.path(primaryName)))
	n.eventually("a rewrite by renaming is repaired", isGated)

	stop()
	n.write(primaryName, primaryText)
	n.wantChain(oldRuntime, ungated)
}

func TestWhatTheWatchCannotSeeIsRepairedByAPoll(t *testing.T) {
	n := newNode(t)
	n.keep(clock.Real())
	n.must(os.Remove(n.dirs.binary()))
	n.must(os.Remove(n.path(dropIn)))
	n.eventually("both are back", func() bool {
		_, err := CheckBinary(n.dirs)
		return err == nil && n.chain(newRuntime) == gatedTwice
	})
}

// containerd watches the folder alone, and ignores the making of a file.
func TestAChangeOfOnlyTheDropInShowsInTheFolderItself(t *testing.T) {
	n := newNode(t)
	n.installer.SawDropIn("pods")
	n.ensure()
	n.write(dropIn, "{}")
	var seen atomic.Bool
	stop, err := watch(n.dirs.Conf, func() { seen.Store(true) })
	n.must(err)
	defer stop()
	n.ensure()
	n.eventually("the folder has changed", seen.Load)
}

// hurried is a clock that stands still, on which every wait ends at once. It records
// them, and calls stop at the fortieth.
type hurried struct {
	withoutPolls
	waits []time.Duration
	stop  func()
}

func (c *hurried) NewTimer(d time.Duration) k8sclock.Timer {
	c.waits = append(c.waits, d)
	if len(c.waits) == 40 {
		c.stop()
	}
	return c.Clock.NewTimer(0)
}

// Each attempt to write wakes the installer's own watch, and has the runtime reload.
func TestWritesThatKeepFailingSlowDown(t *testing.T) {
	for failing, want := range map[bool]time.Duration{true: pollPeriod, false: firstPause} {
		n := newNode(t)
		n.ensure()
		if failing {
			n.write(primaryName, primaryText)
			n.installer.disk.sync = func(*os.File) error { return syscall.ENOSPC }
		}
		ctx, cancel := context.WithCancel(t.Context())
		clk := &hurried{withoutPolls: withoutPolls{clock.Real()}, stop: cancel}
		n.installer.Keep(ctx, clk, slog.New(slog.DiscardHandler), func() {})
		if shortest := slices.Min(clk.waits[30:]); shortest != want {
			t.Errorf("failing=%v: the waits are %v", failing, clk.waits)
		}
	}
}
