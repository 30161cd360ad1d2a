package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/podenroll/podenroll/clock"
	"github.com/podenroll/podenroll/fsm"
)

// shellDaemon runs a real Machine.
type shellDaemon struct {
	machine *fsm.Machine
	clock   *clock.Fake
	quiesce func()
	ctx     context.Context
	cancel  context.CancelFunc
	hosts   sync.WaitGroup
	// selfCheck has the machine check its own invariants whenever it has come to rest.
	selfCheck bool
	sessions  atomic.Int64 // that are open

	mu      sync.Mutex
	arrived []*shellCall
	out     fsm.Output
	err     error

	// Only the player's goroutine uses these.
	lastID  uint64
	waiting map[uint64]*shellCall
	moved   bool // time has passed since the last look for expired calls
}

type shellCall struct {
	fsm.Call
	ctx     context.Context
	reply   chan fsm.Result
	expired bool
}

func newShellDaemon(config fsm.CoreConfig, now time.Time, quiesce func(), selfCheck bool) (daemon, error) {
	d := &shellDaemon{clock: clock.NewFake(now), quiesce: quiesce, selfCheck: selfCheck, waiting: map[uint64]*shellCall{}}
	var annotator fsm.Annotator = d
	if config.NoAnnotation {
		annotator = nil
	}
	var err error
	d.machine, err = fsm.New(fsm.Config{
		Dataplane: d, Annotator: annotator, NoAnnotation: config.NoAnnotation, Observe: config.Observe,
		Settings: config.Settings, Rand: config.Rand, Record: config.Record,
		Clock: d.clock, Logger: slog.New(slog.DiscardHandler),
		OnTransition: func(t fsm.Transition) { d.locked(func() { d.out.Transitions = append(d.out.Transitions, t) }) },
		OnNotice:     func(n fsm.Notice) { d.locked(func() { d.out.Notices = append(d.out.Notices, n) }) },
	})
	if err != nil {
		return nil, err
	}
	d.ctx, d.cancel = context.WithCancel(context.Background())
	d.host(func() error { return d.machine.Run(d.ctx) })
	quiesce()
	return d, nil
}

func (d *shellDaemon) locked(fn func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	fn()
}

// host calls the machine from a goroutine of its own, as an event handler would.
func (d *shellDaemon) host(call func() error) {
	d.hosts.Add(1)
	go func() {
		defer d.hosts.Done()
		if err := call(); err != nil && d.ctx.Err() == nil {
			d.locked(func() { d.err = errors.Join(d.err, err) })
		}
	}()
}

func (d *shellDaemon) send(messages []message) {
	for _, m := range messages {
		d.host(func() error {
			switch m.kind {
			case messageUpdate:
				return d.machine.Update(m.object)
			case messageDelete:
				d.machine.Delete(m.object.UID)
			case messageEnroll:
				answer := fsm.Answer{Pod: m.object, Err: d.machine.Enroll(d.ctx, m.object)}
				d.locked(func() { d.out.Answers = append(d.out.Answers, answer) })
			case messageRetry:
				d.machine.Retry(m.object.UID)
			case messageHint:
				d.machine.Hint(m.object.UID)
			case messageLost:
				d.machine.Lost(m.part, m.object.UID)
			case messageSynced:
				d.machine.Synced()
			case messageUninstall:
				return d.machine.Uninstall(d.ctx)
			}
			return nil
		})
	}
	d.quiesce()
}

func (d *shellDaemon) next() (fsm.Call, bool) { return fsm.Call{}, false }

func (d *shellDaemon) begun() []fsm.Call {
	var arrived []*shellCall
	d.locked(func() {
		arrived = d.arrived
		d.arrived = nil
	})
	slices.SortFunc(arrived, func(a, b *shellCall) int { return cmp.Compare(a.Pod.UID, b.Pod.UID) })
	calls := make([]fsm.Call, len(arrived))
	for i, c := range arrived {
		d.lastID++
		c.ID = d.lastID
		d.waiting[c.ID] = c
		calls[i] = c.Call
	}
	return calls
}

func (d *shellDaemon) done(result fsm.Result) {
	d.waiting[result.ID].reply <- result
	delete(d.waiting, result.ID)
	d.quiesce()
}

func (d *shellDaemon) deadline() time.Time {
	deadline, _ := d.clock.Next()
	return deadline
}

func (d *shellDaemon) advance(now time.Time) {
	d.clock.Advance(now.Sub(d.clock.Now()))
	d.moved = true
	d.quiesce()
}

func (d *shellDaemon) drain() (out fsm.Output, err error) {
	d.locked(func() {
		out = d.out
		err = d.err
		d.out = fsm.Output{}
	})
	if d.selfCheck && err == nil {
		err = d.machine.Audit()
	}
	if d.moved {
		d.moved = false
		for _, id := range slices.Sorted(maps.Keys(d.waiting)) {
			if c := d.waiting[id]; !c.expired && c.ctx.Err() != nil {
				c.expired = true
				out.Expired = append(out.Expired, id)
			}
		}
	}
	return out, err
}

func (d *shellDaemon) Status(uid string) fsm.Status {
	status, _ := d.machine.Status(uid)
	return status
}

func (d *shellDaemon) Stats() fsm.Stats { return d.machine.Stats() }

func (d *shellDaemon) recording() fsm.Recording { return d.machine.Recording() }

func (d *shellDaemon) stop() (err error) {
	d.cancel()
	d.quiesce()
	d.begun()
	for _, c := range d.waiting {
		if c.ctx.Err() == nil {
			err = errors.New("stopping did not cancel a call in flight")
		}
		c.reply <- fsm.Result{Err: context.Canceled}
	}
	d.hosts.Wait()
	if open := d.openSessions(); open != 0 {
		err = fmt.Errorf("stopping has left %d sessions open", open)
	}
	return err
}
