// Package recorded reads what happened out of a recording's entries. It asks no
// fsm.Core, so a recording reads the same whatever today's core would decide.
//
// The recorder stores all that a timeline shows, and reader.go only looks it up.
// That of v0.1.0 stored less. For its files, the v010 files first work out the
// missing fields.
package recorded

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
)

// Moment is what one entry tells.
type Moment struct {
	Time time.Time
	// Started tells that a new machine begins here, and Observing that it only observes.
	Started, Observing bool
	// Pod is the pod that the entry is about, or zero.
	Pod Pod
	// Op is the call that has returned, if one has, and Err its error.
	Op  backend.Op
	Err error
	// Transitions are those that the entry caused. For a pod of a snapshot, there
	// is one from Unmanaged to the state that it is in.
	Transitions []Transition

	// LacksAPart tells that the call is an inspection which has found a part missing. If that
	// is drift, Found may tell what was there instead.
	LacksAPart bool
	Found      string
	// Why tells why the pod is not wanted.
	Why string
	// Gate is set for the gate's answer.
	Gate *Gate
	// FailingSince is set for a pod of a snapshot that is failing.
	FailingSince time.Time
}

// Gate is an answer of the gate.
type Gate struct {
	Took time.Duration
	// Err has held the pod. Without one, Unwanted tells that the pod has passed unenforced.
	Err      error
	Unwanted bool
}

// Pod is what the recorded machine knew of a pod, after an entry.
type Pod struct {
	UID string
	// Name is "namespace/name", or empty if no entry has given one.
	Name                string
	Enforced, Annotated bool
	// Located tells that an address or a path of it is known.
	Wanted, Located, Terminating bool
	// Err is that of its last failure.
	Err error
}

// Transition is a recorded [fsm.Transition].
type Transition struct {
	Pod       Pod
	From, To  fsm.State
	Reason    string
	Op        backend.Op
	Err       error
	NextRetry time.Time
}

// Reader reads the entries of one recording, in order. The zero Reader is ready.
type Reader struct {
	// All are of the machine that the last start entry began.
	epoch    time.Time
	pods     map[string]*Pod
	callUIDs map[uint64]string // of the calls in flight
	v010     *v010Machine      // nil if the entries explain themselves
}

// Read takes the next of the lines that [fsm.Recording.Entries] returned.
func (r *Reader) Read(line json.RawMessage) (Moment, error) {
	var e entry
	if err := json.Unmarshal(line, &e); err != nil {
		return Moment{}, err
	}
	if e.Do == "start" {
		r.start(&e)
	}
	if r.pods == nil {
		return Moment{}, errors.New("the recording does not begin with a start")
	}
	uid := r.subject(&e)
	r.trackCalls(&e, uid)
	if r.v010 != nil {
		r.v010.explain(&e, uid)
	}
	r.learn(&e)
	return r.moment(&e, uid), nil
}

func (r *Reader) start(e *entry) {
	*r = Reader{epoch: e.Core.Time, pods: map[string]*Pod{}, callUIDs: map[uint64]string{}}
	if !e.Explained {
		r.v010 = newV010Machine(&e.Core)
	}
}

// subject returns the UID of the pod that an entry is about, or "".
func (r *Reader) subject(e *entry) string {
	if e.Do == "result" {
		return r.callUIDs[e.Call]
	}
	return cmp.Or(e.Pod.UID, e.UID)
}

func (r *Reader) trackCalls(e *entry, uid string) {
	switch e.Do {
	case "pod":
		for _, call := range e.State.Calls {
			r.callUIDs[call.ID] = uid
		}
	case "next":
		r.callUIDs[e.Call] = uid
	case "result":
		delete(r.callUIDs, e.Call)
	}
}

// learn takes the name and the facts that an entry has.
func (r *Reader) learn(e *entry) {
	if e.Pod.Name != "" {
		p := r.pod(e.Pod.UID)
		if p.Name == "" || e.Do != "enroll" && e.Do != "gate" { // the API's name counts for more than the runtime's
			p.Name = e.Pod.Namespace + "/" + e.Pod.Name
		}
	}
	if e.Pod.UID != "" && e.Do != "gate" {
		r.pod(e.Pod.UID).learnTold(e)
	}
	for i := range e.Then {
		r.pod(e.Then[i].UID).learnMove(&e.Then[i], e)
	}
	for _, f := range e.Facts {
		p := r.pod(f.UID)
		p.Enforced = f.Enforced
		p.Annotated = f.Annotated
	}
}

// learnTold takes an entry that has the pod as the host has told of it.
func (p *Pod) learnTold(e *entry) {
	p.Located = p.Located || len(e.Pod.IPs) > 0 || e.Pod.Path != "" || e.State.Added != nil
	p.Terminating = p.Terminating || e.Pod.Terminating
	if e.Do == "pod" {
		absent := slices.ContainsFunc(e.State.Flags, func(flag string) bool { return flag == "deleted" || flag == "gone" || flag == "orphan" })
		p.Wanted = e.Pod.Intent == fsm.Wanted && !absent && e.State.Is != fsm.Unmanaged
		p.Err = e.State.Error.load()
	}
}

func (p *Pod) learnMove(t *storedTransition, e *entry) {
	switch t.To {
	case fsm.Pending:
		p.Wanted = true
	case fsm.Detaching, fsm.Unmanaged:
		p.Wanted = false
	case fsm.Failed:
		p.Err = cmp.Or(t.Error, e.Error).load()
	default:
	}
}

func (r *Reader) pod(uid string) *Pod {
	if r.pods[uid] == nil {
		r.pods[uid] = &Pod{UID: uid}
	}
	return r.pods[uid]
}

func (r *Reader) moment(e *entry, uid string) Moment {
	m := Moment{Time: r.epoch.Add(time.Duration(e.At)), Started: e.Do == "start", Observing: e.Core.Observe, Pod: *r.pod(uid)}
	if e.Do == "result" {
		m.Op = e.Op
		m.Err = e.Error.load()
	}
	m.LacksAPart, m.Found, m.Why = e.Report.lacksAPart(), describeFound(e.Found), e.Why
	if e.Do == "gate" {
		m.Gate = &Gate{Took: time.Duration(e.Took), Err: e.Error.load(), Unwanted: e.Pod.Intent == fsm.Unwanted}
	}
	if since, ok := e.State.Times["failing"]; ok {
		m.FailingSince = r.epoch.Add(time.Duration(since))
	}
	if s := &e.State; e.Do == "pod" && s.Is != fsm.Unmanaged {
		m.Transitions = []Transition{{Pod: m.Pod, To: s.Is, Reason: "as the recording begins", Op: s.Op, Err: s.Error.load()}}
	}
	for _, stored := range e.Then {
		t := Transition{Pod: *r.pod(stored.UID), From: stored.From, To: stored.To, Reason: stored.Reason, Op: stored.Op, Err: stored.Error.load()}
		if t.To == fsm.Failed && t.Err == nil && m.Err != nil {
			t.Op = m.Op
			t.Err = m.Err
		}
		if stored.Wait != nil {
			t.NextRetry = m.Time.Add(time.Duration(*stored.Wait))
		}
		m.Transitions = append(m.Transitions, t)
	}
	return m
}
