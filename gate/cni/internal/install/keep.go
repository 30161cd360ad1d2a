package install

import (
	"context"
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
)

// Keep calls Ensure after each change in the folder, and once a second, until ctx
// ends. It calls inPlace after each pass that succeeds, and leaves the plugin
// installed when it returns.
func (in *Installer) Keep(ctx context.Context, clk clock.Clock, logger *slog.Logger, inPlace func()) {
	stop, err := watch(in.dirs.Conf, in.wakeUp)
	if err != nil {
		logger.Warn("cannot watch the CNI configuration, and will only poll it", "error", err.Error())
	} else {
		defer stop()
	}

	var lastProblem string
	var lastWrite time.Time
	pause := firstPause
	for {
		changed, err := in.Ensure()
		now := clk.Now()
		switch {
		case err != nil && err.Error() != lastProblem:
			lastProblem = err.Error()
			logger.Warn("the CNI plugin is not fully installed", "error", lastProblem)
		case err == nil && (changed || lastProblem != ""):
			lastProblem = ""
			logger.Info("installed the CNI plugin", "folder", in.dirs.Conf)
		}
		if err == nil {
			inPlace()
		}

		wrote := changed || in.disk.tried
		if now.Sub(lastWrite) > 3*pollPeriod {
			pause = firstPause
		} else if wrote {
			pause = min(2*pause, pollPeriod)
		}
		if wrote {
			lastWrite = now
		}
		if clock.SleepUntil(ctx, clk, now.Add(pause)) != nil {
			return
		}
		in.awaitChange(ctx, clk, now.Add(pollPeriod))
		if ctx.Err() != nil {
			return
		}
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
