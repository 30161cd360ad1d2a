package install

import (
	"context"
	"log/slog"
	"os"
	"slices"
	"strings"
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
	if d >= settleTime {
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
		n.installer.Keep(ctx, syncedDaemon(clk))
		if shortest := slices.Min(clk.waits[30:]); shortest != want {
			t.Errorf("failing=%v: the waits are %v", failing, clk.waits)
		}
	}
}

// stepping is a clock on which every wait ends at once, by moving the time on.
type stepping struct {
	clock.Clock
	now  time.Time
	step func()
}

func (c *stepping) Now() time.Time { return c.now }

func (c *stepping) NewTimer(d time.Duration) k8sclock.Timer {
	c.now = c.now.Add(d)
	c.step()
	return c.Clock.NewTimer(0)
}

func TestAPrimaryThatRevertsEachChangeIsReported(t *testing.T) {
	n := newNode(t)
	ctx, cancel := context.WithCancel(t.Context())
	clk := &stepping{Clock: clock.Real(), now: time.Unix(1000, 0)}
	peace, limit := clk.now.Add(10*time.Second), clk.now.Add(time.Minute)
	var duringFight string
	clk.step = func() {
		if clk.now.Before(peace) {
			n.write(primaryName, primaryText)
			duringFight = n.installer.Problem()
		} else if clk.now.After(limit) {
			cancel()
		}
	}
	var inPlaceAt time.Time
	var log strings.Builder
	daemon := syncedDaemon(clk)
	daemon.Logger = slog.New(slog.NewTextHandler(&log, nil))
	daemon.InPlace = func() { inPlaceAt = clk.now }
	n.installer.Keep(ctx, daemon)

	if !strings.Contains(duringFight, "cni.exclusive") || strings.Count(log.String(), "WARN") != 1 {
		t.Errorf("the problem was %q, and the log is:\n%s", duringFight, &log)
	}
	if !inPlaceAt.After(peace) || n.installer.Problem() != "" {
		t.Errorf("in place at %v, with peace at %v; the problem is %q", inPlaceAt, peace, n.installer.Problem())
	}
}
