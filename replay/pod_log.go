package replay

import (
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
)

// podLog keeps a pod's last events, for the report of a failure.
type podLog struct {
	name, uid string
	facts     podFacts // as last told in an event

	events []briefEvent // a ring
	oldest int
}

const podLogLength = 14

type podFacts struct{ enforced, annotated bool }

func (f podFacts) event() Event {
	return Event{Kind: EventFacts, Enforced: f.enforced, Annotated: f.annotated}
}

// briefEvent is what differs between a pod's events. A play may have 100,000 logs.
type briefEvent struct {
	kind          EventKind
	at, nextRetry time.Duration
	err           error
	text          string // a transition's reason, or a call's op
	from, to      fsm.State
	facts         podFacts
}

func (l *podLog) add(e *Event) {
	brief := briefEvent{
		kind: e.Kind, at: e.At, nextRetry: e.NextRetry, err: e.Err, text: e.Reason, from: e.From, to: e.To,
		facts: podFacts{enforced: e.Enforced, annotated: e.Annotated},
	}
	if e.Kind == EventGate {
		return // it is no part of what the core has done
	}
	if e.Kind == EventCall {
		brief.text = string(e.Op)
	}
	if l.events == nil {
		l.events = make([]briefEvent, 0, podLogLength)
	}
	if len(l.events) < podLogLength {
		l.events = append(l.events, brief)
		return
	}
	l.events[l.oldest] = brief
	l.oldest = (l.oldest + 1) % podLogLength
}

// history returns the events, oldest first.
func (l *podLog) history() []Event {
	events := make([]Event, len(l.events))
	for i := range events {
		b := &l.events[(l.oldest+i)%len(events)]
		events[i] = Event{
			At: b.at, Kind: b.kind, Pod: l.name, UID: l.uid, From: b.from, To: b.to,
			NextRetry: b.nextRetry, Err: b.err, Enforced: b.facts.enforced, Annotated: b.facts.annotated,
		}
		if b.kind == EventCall {
			events[i].Op = backend.Op(b.text)
		} else {
			events[i].Reason = b.text
		}
	}
	return events
}
