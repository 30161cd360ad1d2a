package install

import (
	"os"
	"sync/atomic"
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
