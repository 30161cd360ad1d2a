package fsm

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm/internal/tape"
)

// This file answers whether today's Core decides as the recorded one did.

// Moment is one entry of a [Recording], just replayed.
type Moment struct {
	// Time is when it happened.
	Time time.Time
	// Started tells that a new machine begins here, and Restored that the entry
	// is one pod of its snapshot.
	Started, Restored bool
	// UID is the pod that the entry is about, if it is about one.
	UID string
	// Op is the call that has returned, if one has, and Err its error.
	Op  backend.Op
	Err error
	// Transitions and Notices are those that the entry caused this time.
	Transitions []Transition
	Notices     []Notice
	// Core is the machine, to ask for statuses.
	Core *Core
}

// Replay feeds the inputs to a new [Core], and calls visit after each. It needs
// no backend, since the calls' results are among the inputs. If the Core makes
// another call or transition than was recorded, Replay stops with a
// [*RecordingError]. It also stops with visit's error.
func (r Recording) Replay(visit func(Moment) error) error {
	var player recordingPlayer
	for i := range r.entries {
		moment, err := player.play(&r.entries[i])
		if moment.Core != nil {
			if err := visit(moment); err != nil {
				return err
			}
		}
		if err != nil {
			return &RecordingError{i, err}
		}
	}
	return nil
}

type recordingPlayer struct {
	core  *Core
	draws []float64
}

func (r *recordingPlayer) draw() (random float64) {
	if len(r.draws) > 0 {
		random, r.draws = r.draws[0], r.draws[1:]
	}
	return random
}

// play feeds one entry to the Core. Its error tells how the Core departs from
// the recording. The Moment is zero if there is no Core left to ask.
func (r *recordingPlayer) play(e *tape.Entry) (m Moment, err error) {
	// A snapshot from another version, or an edited one, can put the Core in a
	// state that it would never reach by itself.
	defer func() {
		if value := recover(); value != nil {
			m = Moment{}
			err = fmt.Errorf("the machine cannot take this entry: panic: %v", value)
		}
	}()
	if e.Do == tape.Start {
		r.core, err = restoreCore(e, r.draw)
		if err != nil {
			return Moment{}, err
		}
	}
	c := r.core
	r.draws = e.Draws
	m = r.moment(e)
	if p := c.pods[m.UID]; p != nil && e.Seen != 0 {
		p.Claim.RewindVersion(e.Seen)
	}
	err = apply(c, e, m.Time)
	out := c.Drain()
	m.Transitions, m.Notices = out.Transitions, out.Notices
	if err == nil {
		err = compareTransitions(e.Then, m.Transitions)
	}
	return m, errors.Join(err, c.Err())
}

// moment returns what is known of an entry before the Core has seen it.
func (r *recordingPlayer) moment(e *tape.Entry) Moment {
	c := r.core
	m := Moment{Time: e.At.From(c.epoch), Started: e.Do == tape.Start, Restored: e.Do == tape.OnePod, UID: e.UID, Core: c}
	if e.Pod != nil {
		m.UID = e.Pod.UID
	}
	if f := c.calls.byID[e.Call]; f != nil && e.Do == tape.Result {
		m.Op = f.op
		m.Err = e.Error.Load()
		if f.pod != nil {
			m.UID = f.pod.uid
		}
	}
	return m
}

func apply(c *Core, e *tape.Entry, now time.Time) error {
	switch e.Do {
	case tape.Start:
	case tape.OnePod:
		c.restorePod(e.Pod, e.State)
		c.keepWhy(e.Pod.UID, e.Why)
	case tape.Update, tape.Enroll:
		pod := loadPod(e.Pod)
		c.forgetWhy(e.Do, &pod)
		if e.Do == tape.Enroll {
			return c.Enroll(now, pod)
		}
		return c.Update(now, pod)
	case tape.Why:
		c.open(now)
		c.keepWhy(e.UID, e.Why)
	case tape.Gate:
		c.open(now)
	case tape.Delete:
		c.Delete(now, e.UID)
	case tape.Synced:
		c.Synced(now)
	case tape.Retry:
		c.Retry(now, e.UID)
	case tape.Hint:
		c.Hint(now, e.UID)
	case tape.Lost:
		c.Lost(now, e.Part, e.UID)
	case tape.Uninstall:
		c.Uninstall(now)
	case tape.Tick:
		c.Advance(now)
	case tape.Next:
		if call, _ := c.Next(now); call.ID != e.Call || call.Op != e.Op || call.Pod.UID != e.UID {
			return fmt.Errorf("the calls differ: recorded %q for %q, replayed %q for %q", e.Op, e.UID, call.Op, call.Pod.UID)
		}
	case tape.Result:
		c.Done(now, Result{
			ID: e.Call, Err: e.Error.Load(), Aborted: e.Aborted,
			Sandbox: backend.Sandbox{Cookie: e.Cookie}, Report: e.Report.Load(), UIDs: e.UIDs, Version: e.Version,
		})
	}
	return nil
}

// move is the part of a transition that a replay must repeat.
type move struct {
	uid      string
	from, to State
}

func compareTransitions(recorded []tape.Transition, replayed []Transition) error {
	var want, got []move
	for _, t := range recorded {
		want = append(want, move{t.UID, State(t.From), State(t.To)})
	}
	for _, t := range replayed {
		got = append(got, move{t.Pod.UID, t.From, t.To})
	}
	if slices.Equal(want, got) {
		return nil
	}
	return fmt.Errorf("the transitions differ: recorded %s, replayed %s", describe(want), describe(got))
}

func describe(moves []move) string {
	if len(moves) == 0 {
		return "none"
	}
	texts := make([]string, len(moves))
	for i, m := range moves {
		texts[i] = fmt.Sprintf("%q %v → %v", m.uid, m.from, m.to)
	}
	return strings.Join(texts, ", ")
}
