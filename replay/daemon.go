package replay

import (
	"cmp"
	"errors"
	"time"

	"github.com/podenroll/podenroll/fsm"
)

// daemon is the state machine under test: its core, or the concurrent shell.
// Each method returns when the machine has nothing more to do by itself.
type daemon interface {
	// send delivers events that are about different pods, in any order.
	send(messages []message)
	// next asks a core for a call; begun returns those that a shell has begun.
	next() (fsm.Call, bool)
	begun() []fsm.Call
	done(result fsm.Result)
	deadline() time.Time
	advance(now time.Time)
	drain() (fsm.Output, error)
	status(uid string) fsm.Status
	stats() fsm.Stats
	recording() fsm.Recording
	stop() error
}

type messageKind uint8

const (
	messageUpdate messageKind = iota
	messageDelete
	messageEnroll
	messageRetry
	messageSynced
	messageUninstall
)

// message is one of the host's calls of the machine.
type message struct {
	kind   messageKind
	pod    *pod
	object fsm.Pod
	// sandbox is the one that the object's IPs and path name, if it has any.
	sandbox *sandbox
}

type coreDaemon struct {
	core *fsm.Core
	now  time.Time
	err  error
	// audit has the core check its own books after every input, which takes time
	// for each pod.
	audit bool
}

func newCoreDaemon(config fsm.CoreConfig, now time.Time, audit bool) (daemon, error) {
	core, err := fsm.NewCore(config, now)
	if err != nil {
		return nil, err
	}
	return &coreDaemon{core: core, now: now, audit: audit}, nil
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
		case messageSynced:
			d.core.Synced(d.now)
		case messageUninstall:
			d.core.Uninstall(d.now)
		}
	}
}

func (d *coreDaemon) next() (fsm.Call, bool)   { return d.core.Next(d.now) }
func (d *coreDaemon) begun() []fsm.Call        { return nil }
func (d *coreDaemon) done(result fsm.Result)   { d.core.Done(d.now, result) }
func (d *coreDaemon) deadline() time.Time      { return d.core.Deadline() }
func (d *coreDaemon) recording() fsm.Recording { return d.core.Recording() }
func (d *coreDaemon) stats() fsm.Stats         { return d.core.Stats() }
func (d *coreDaemon) stop() error              { return nil }

func (d *coreDaemon) advance(now time.Time) {
	d.now = now
	d.core.Advance(now)
}

func (d *coreDaemon) drain() (fsm.Output, error) {
	if d.err != nil {
		return fsm.Output{}, d.err
	}
	if d.audit {
		return d.core.Drain(), cmp.Or(d.core.Err(), d.core.Audit())
	}
	return d.core.Drain(), d.core.Err()
}

func (d *coreDaemon) status(uid string) fsm.Status {
	status, _ := d.core.Status(uid)
	return status
}
