// Package picture draws a play as one self-contained HTML page: a lane for each
// pod, with its states, whether it is enforced and annotated, and its faults.
//
// This file collects the events, layout.go gives each its place on the axis, and
// page.js paints them.
package picture

import (
	"cmp"
	"slices"
	"time"

	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/internal/plain"
	"github.com/podenroll/podenroll/replay"
)

const (
	// maxItems keeps the page small enough for a browser. A folded retry is a
	// tenth of an item.
	maxItems = 200_000
	// briefAttempt is the longest attempt that can be folded into a retry mark. A
	// call that hangs is worth seeing.
	briefAttempt = 250 * time.Millisecond
	// rememberedFaults bounds the kinds of fault that count as nothing new.
	rememberedFaults = 8
	// noDaemon is a pod's state between a crash and the next start.
	noDaemon = "No daemon"
)

// unmarkedSteps change nothing, or are told by the events that they cause.
var unmarkedSteps = []string{"advance", "expect", "mark", "repeat", "converge", "crash", "reboot", "start", "restart"}

// Picture collects a play's events.
type Picture struct {
	// Summary has lines to show above the lanes.
	Summary []string

	scenario *replay.Scenario
	lanes    []*lane
	byUID    map[string]*lane
	marks    []mark
	now      moment

	items, retries int
	// full tells that the events after now were left out.
	full bool
}

// moment orders the events of one virtual instant. A new phase begins whenever
// the clock moves or something happens to the whole node; within one, the pods
// advance side by side.
type moment struct {
	at    time.Duration
	phase int
}

type lane struct {
	uid, name string
	changes   []change
	state     string
	// failed is the index of the Failed state that further retries fold into, or
	// -1. faults has the last few kinds of fault since the pod began to fail.
	failed int
	faults []string
	// In a recording, an annotated pod is no mismatch while the daemon has not
	// inspected it yet. unseen tells that its facts are such.
	inspected, unseen bool
}

type changeKind int

const (
	stateChange changeKind = iota
	factsChange
	faultChange
	// noteChange changes nothing: it tells why, or what the gate answered.
	noteChange
	changeKinds
)

type change struct {
	moment
	kind                changeKind
	state, text         string
	enforced, annotated bool
	unseen              bool
	// novel is true of a note, and of a fault that is the first of its kind since the pod began to fail.
	novel bool
	// retries are the times of the attempts that ended in this same failure.
	retries []time.Duration
}

// mark is something that happens to the whole node.
type mark struct {
	moment
	kind, text string
}

// New returns an empty picture of the scenario.
func New(scenario *replay.Scenario) *Picture {
	return &Picture{scenario: scenario, byUID: map[string]*lane{}}
}

// Add takes the next event.
func (p *Picture) Add(e replay.Event) {
	if p.items+p.retries/10 >= maxItems {
		p.full = true
	}
	if p.full || e.Kind == replay.EventCall && e.Err == nil {
		return
	}
	if e.At > p.now.at {
		p.now = moment{e.At, p.now.phase + 1}
	}
	switch e.Kind {
	case replay.EventStep:
		if !slices.Contains(unmarkedSteps, e.Step.Verb) {
			p.mark("step", e.String())
		}
	case replay.EventStart:
		p.mark("start", e.String())
		p.everyPod(fsm.Unmanaged.String(), "the new daemon has not heard of it")
	case replay.EventCrash:
		p.mark("crash", e.String())
		p.everyPod(noDaemon, e.String())
	case replay.EventReboot:
		p.mark("reboot", e.String())
	case replay.EventCall:
		if e.UID == "" {
			p.mark("fault", e.String())
		} else {
			p.fault(p.lane(&e), e.String())
		}
	case replay.EventFacts:
		l := p.lane(&e)
		l.unseen = p.recorded() && !l.inspected && e.Annotated && !e.Enforced
		p.change(l, change{kind: factsChange, enforced: e.Enforced, annotated: e.Annotated, unseen: l.unseen})
	case replay.EventTransition:
		p.transition(p.lane(&e), &e)
	case replay.EventUnwanted, replay.EventFound, replay.EventGate:
		p.change(p.lane(&e), change{kind: noteChange, text: e.String(), novel: true})
	case replay.EventWould:
		p.change(p.lane(&e), change{state: fsm.Unmanaged.String(), text: e.String()})
	}
}

func (p *Picture) lane(e *replay.Event) *lane {
	l := p.byUID[e.UID]
	if l == nil {
		l = &lane{uid: e.UID, failed: -1, state: fsm.Unmanaged.String()}
		p.byUID[e.UID], p.lanes = l, append(p.lanes, l)
	}
	l.name = cmp.Or(e.Pod, l.name, e.UID)
	return l
}

func (l *lane) forgetFailures() { l.failed, l.faults = -1, nil }

func (p *Picture) mark(kind, text string) {
	// A reboot stands for the crash that it begins with.
	if n := len(p.marks) - 1; kind == "reboot" && n >= 0 && p.marks[n].moment == p.now && p.marks[n].kind == "crash" {
		p.marks[n].kind, p.marks[n].text = kind, text
		return
	}
	p.now.phase++
	p.marks = append(p.marks, mark{p.now, kind, text})
	p.items++
}

func (p *Picture) change(l *lane, c change) {
	c.moment = p.now
	if c.kind == stateChange {
		l.state = c.state
	}
	l.changes = append(l.changes, c)
	p.items++
}

func (p *Picture) everyPod(state, reason string) {
	for _, l := range p.lanes {
		l.forgetFailures()
		l.inspected = false
		if l.state != fsm.Unmanaged.String() {
			p.change(l, change{state: state, text: reason})
		}
	}
}

func (p *Picture) fault(l *lane, text string) {
	novel := !slices.Contains(l.faults, text)
	switch {
	case novel:
		l.faults = append(l.faults[max(len(l.faults)-rememberedFaults+1, 0):], text)
	case l.state == fsm.Failed.String():
		return // a withdrawal that fails again during the wait
	}
	p.change(l, change{kind: faultChange, text: text, novel: novel})
}

func (p *Picture) transition(l *lane, e *replay.Event) {
	text := e.Reason
	if e.Err != nil {
		text = string(e.Op) + " failed: " + e.Err.Error()
	}
	text = plain.Text(text)
	switch e.To {
	case fsm.Failed:
		if begin, ok := l.repeatedAttempt(text, p.now.at); ok {
			p.fold(l, begin)
			return
		}
		l.failed = len(l.changes)
	case fsm.Annotated, fsm.Unmanaged:
		l.forgetFailures()
	default:
	}
	p.change(l, change{state: e.To.String(), text: text})
	if e.To != fsm.Pending && e.To != fsm.Attaching {
		l.inspected = true
	}
	if l.unseen && e.To == fsm.Failed {
		l.unseen = false
		p.change(l, change{kind: factsChange, annotated: true})
	}
}

// repeatedAttempt returns the index of the first change of the attempt that has just
// failed, if that attempt was brief and showed nothing new.
func (l *lane) repeatedAttempt(failure string, now time.Duration) (begin int, ok bool) {
	if l.failed < 0 || l.changes[l.failed].text != failure {
		return 0, false
	}
	// Up to its first change of state, the tail belongs to the wait.
	begin = l.failed + 1
	for begin < len(l.changes) && l.changes[begin].kind != stateChange {
		begin++
	}
	attempt := l.changes[begin:]
	if len(attempt) == 0 || now-attempt[0].at > briefAttempt {
		return 0, false
	}
	showsNews := slices.ContainsFunc(attempt, func(c change) bool { return c.kind == factsChange || c.novel })
	return begin, !showsNews
}

// fold turns a lane's changes from begin on into a retry mark. That is what keeps
// an hour of retries readable.
func (p *Picture) fold(l *lane, begin int) {
	p.items -= len(l.changes) - begin
	p.retries++
	l.changes = l.changes[:begin]
	l.state = fsm.Failed.String()
	failed := &l.changes[l.failed]
	failed.retries = append(failed.retries, p.now.at)
}
