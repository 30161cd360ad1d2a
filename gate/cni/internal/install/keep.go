package install

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/podenroll/podenroll/clock"
)

const (
	// pollPeriod bounds the time to notice what the watch on the folder cannot see.
	pollPeriod = time.Second
	// firstPause follows a pass, and doubles up to pollPeriod while passes keep
	// writing: a primary may undo each change at once, and a write that fails wakes
	// the watch too.
	firstPause = 10 * time.Millisecond
	// calmTime without a write ends a run of writes.
	calmTime = 3 * pollPeriod
	// fightChanges in one run mean that another program undoes ours.
	fightChanges = 5
	// settleTime is how long a change must last before the plugin counts as in place.
	settleTime = 250 * time.Millisecond
	// syncedPeriod is how often a daemon is asked whether it has its pods.
	syncedPeriod = 50 * time.Millisecond
)

var (
	errNotSynced = errors.New("the first install waits until the daemon has its list of pods")
	errFight     = errors.New("another program keeps undoing the install, so pods can start ungated: " +
		"have the primary CNI leave its configuration alone (in Cilium, cni.exclusive=false), or use the NRI gate")
)

// Daemon is what [Installer.Keep] needs of its caller. Every field is required.
type Daemon struct {
	Clock  clock.Clock
	Logger *slog.Logger
	// Synced reports whether the daemon has its first list of pods.
	Synced func() bool
	// InPlace is called once, when the daemon is synced and the install has lasted.
	InPlace func()
}

// Keep calls Ensure after each change in the folder, and once a second, until ctx
// ends. It leaves the plugin installed when it returns.
//
// It repairs a gate at once, but makes none before the daemon is synced: one that can
// never work would hold the pods of every node.
func (in *Installer) Keep(ctx context.Context, daemon Daemon) {
	stop, err := watch(in.dirs.Conf, in.wakeUp)
	if err != nil {
		daemon.Logger.Warn("cannot watch the CNI configuration, and will only poll it", "error", err.Error())
	} else {
		defer stop()
	}
	if !in.dirs.HasGate() {
		in.awaitSynced(ctx, daemon)
	}

	clk := daemon.Clock
	var writes writeRun
	announced := false
	for ctx.Err() == nil {
		changed, err := in.Ensure()
		now := clk.Now()
		writes.note(now, changed, in.disk.tried)
		if writes.changes >= fightChanges {
			err = errors.Join(err, errFight)
		}
		in.report(daemon.Logger, changed, err)

		nextPass := now.Add(pollPeriod)
		if err == nil && !announced {
			if now.Sub(writes.last) >= settleTime && daemon.Synced() {
				announced = true
				daemon.InPlace()
			} else {
				nextPass = now.Add(settleTime)
			}
		}
		if clock.SleepUntil(ctx, clk, now.Add(writes.pause)) == nil {
			in.awaitChange(ctx, clk, nextPass)
		}
	}
}

// awaitSynced returns when the daemon is synced, or ctx ends.
func (in *Installer) awaitSynced(ctx context.Context, daemon Daemon) {
	if daemon.Synced() {
		return
	}
	in.setProblem(errNotSynced.Error())
	daemon.Logger.Info("the CNI plugin is not installed yet", "cause", errNotSynced.Error())
	for !daemon.Synced() {
		if clock.SleepUntil(ctx, daemon.Clock, daemon.Clock.Now().Add(syncedPeriod)) != nil {
			return
		}
	}
}

// report logs what is new after a pass.
func (in *Installer) report(logger *slog.Logger, changed bool, err error) {
	switch last := in.Problem(); {
	case err != nil && err.Error() != last:
		in.setProblem(err.Error())
		logger.Warn("the CNI plugin is not fully installed", "error", err.Error())
	case err == nil && (changed || last != ""):
		in.setProblem("")
		logger.Info("installed the CNI plugin", "folder", in.dirs.Conf)
	}
}

// Problem returns why Keep does not have the plugin in place, or nothing. It may be
// called from any goroutine.
func (in *Installer) Problem() string {
	if text := in.problem.Load(); text != nil {
		return *text
	}
	return ""
}

func (in *Installer) setProblem(text string) { in.problem.Store(&text) }

// writeRun follows the passes that write, with no calmTime between them.
type writeRun struct {
	last time.Time
	// changes counts those that changed a file.
	changes int
	pause   time.Duration
}

func (r *writeRun) note(now time.Time, changed, tried bool) {
	wrote := changed || tried
	if now.Sub(r.last) > calmTime {
		r.pause, r.changes = firstPause, 0
	} else if wrote {
		r.pause = min(2*r.pause, pollPeriod)
	}
	if wrote {
		r.last = now
	}
	if changed {
		r.changes++
	}
}

func (in *Installer) awaitChange(ctx context.Context, clk clock.Clock, deadline time.Time) {
	timer := clock.TimerAt(clk, deadline)
	if timer == nil {
		return
	}
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-in.wake:
	case <-timer.C():
	}
}
