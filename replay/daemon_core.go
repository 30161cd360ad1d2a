package replay

import (
	"cmp"
	"errors"
	"time"

	"github.com/podenroll/podenroll/fsm"
)

// coreDaemon runs a bare core.
type coreDaemon struct {
	core *fsm.Core
	now  time.Time
	err  error
	// selfCheck, if set, runs after every input.
	selfCheck func() error
	// idleNext tells that the last Next gave no call. Most such change nothing, so drain checks
	// only those that have made a transition.
	idleNext bool
}

// newCoreDaemon's selfCheck has the core check its own invariants after every input,
// which takes time for each pod.
func newCoreDaemon(config fsm.CoreConfig, now time.Time, selfCheck bool) (daemon, error) {
	core, err := fsm.NewCore(config, now)
	if err != nil {
		return nil, err
	}
	d := &coreDaemon{core: core, now: now}
	if selfCheck {
		d.selfCheck = core.Audit
	}
	return d, nil
}

// afterInput keeps the first fault that the core finds in itself.
func (d *coreDaemon) afterInput() {
	if d.selfCheck != nil && d.err == nil {
		d.err = cmp.Or(d.core.Err(), d.selfCheck())
	}
}

func (d *coreDaemon) send(messages []message) {
	for i := range messages {
		switch m := &messages[i]; m.kind {
		case messageUpdate:
			d.err = errors.Join(d.err, d.core.Update(d.now, m.object))
		case messageDelete:
			d.core.Delete(d.now, m.object.UID)
		case messageEnroll:
			d.err = errors.Join(d.err, d.core.Enroll(d.now, m.object))
		case messageRetry:
			d.core.Retry(d.now, m.object.UID)
		case messageHint:
			d.core.Hint(d.now, m.object.UID)
		case messageLost:
			d.core.Lost(d.now, m.part, m.object.UID)
		case messageSynced:
			d.core.Synced(d.now)
		case messageUninstall:
			d.core.Uninstall(d.now)
		}
		d.afterInput()
	}
}

func (d *coreDaemon) next() (fsm.Call, bool) {
	call, ok := d.core.Next(d.now)
	d.idleNext = !ok
	if ok {
		d.afterInput()
	}
	return call, ok
}

func (d *coreDaemon) done(result fsm.Result) {
	d.core.Done(d.now, result)
	d.afterInput()
}

func (d *coreDaemon) advance(now time.Time) {
	d.now = now
	d.core.Advance(now)
	d.afterInput()
}

func (d *coreDaemon) drain() (fsm.Output, error) {
	out := d.core.Drain()
	if d.idleNext && len(out.Transitions) > 0 {
		d.afterInput()
	}
	d.idleNext = false
	return out, cmp.Or(d.err, d.core.Err())
}

func (d *coreDaemon) begun() []fsm.Call        { return nil }
func (d *coreDaemon) deadline() time.Time      { return d.core.Deadline() }
func (d *coreDaemon) recording() fsm.Recording { return d.core.Recording() }
func (d *coreDaemon) Stats() fsm.Stats         { return d.core.Stats() }
func (d *coreDaemon) openSessions() int        { return 0 }
func (d *coreDaemon) stop() error              { return nil }

func (d *coreDaemon) Status(uid string) fsm.Status {
	status, _ := d.core.Status(uid)
	return status
}
