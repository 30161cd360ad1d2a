package replay

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/internal/recordfile"
	"github.com/podenroll/podenroll/replay/internal/recorded"
)

// playRecording does two things that do not depend on each other. It tells the
// events that the recording holds, to its end. And it reports as the failure the
// first entry at which today's core decides otherwise.
func playRecording(ctx context.Context, s *Scenario, options Options) (Report, error) {
	p := &recordingPlayer{scenario: s, options: options, pods: map[string]*podLog{}}
	p.exposures = exposures{open: map[string]*spell{}, pods: map[string]*Unenforced{}}
	p.report.Truncated = s.fileState == recordfile.Truncated
	p.report.Observed = true
	if options.Record > 0 {
		p.report.Recording = s.recording
	}
	var notices [][]fsm.Notice // of each entry, as far as today's core has followed
	err := s.recording.Replay(func(m fsm.Moment) error {
		notices = append(notices, slices.Clone(m.Notices))
		return ctx.Err()
	})
	var difference *fsm.RecordingError
	differs := errors.As(err, &difference)
	if err != nil && !differs {
		return p.report, err
	}
	lines, err := s.recording.Entries()
	if err != nil {
		return p.report, err
	}
	var reader recorded.Reader
	for i, line := range lines {
		if err := ctx.Err(); err != nil {
			return p.report, err
		}
		moment, err := reader.Read(line)
		if err != nil {
			return p.report, &fsm.RecordingError{Index: i, Err: err}
		}
		subject := p.tell(&moment)
		if i < len(notices) {
			p.tellWould(notices[i])
		}
		if differs && i == difference.Index {
			p.report.Failure = p.failure(difference, subject)
		}
	}
	p.report.Unenforced = p.exposures.finish(p.report.Elapsed, p.pods)
	return p.report, nil
}

// recordingPlayer turns a recording's moments into events.
type recordingPlayer struct {
	scenario *Scenario
	options  Options
	report   Report
	first    time.Time
	pods     map[string]*podLog
	// now is the wall-clock time of the moment, if the recording has one.
	now       time.Time
	exposures exposures
}

// tell emits a moment's events. It returns the pod that the moment is about, or
// nil.
func (p *recordingPlayer) tell(m *recorded.Moment) *podLog {
	p.report.Steps++
	if p.report.Steps == 1 {
		p.begin(m.Time)
	} else if m.Started {
		p.emit(nil, Event{Kind: EventCrash})
	}
	p.report.Elapsed = max(p.report.Elapsed, m.Time.Sub(p.first))
	if !p.report.Began.IsZero() {
		p.now = m.Time.UTC()
	}
	p.exposures.add(m, p.report.Elapsed)
	if m.Started {
		p.report.Observed = p.report.Observed && m.Observing
		p.emit(nil, Event{Kind: EventStart, Observing: m.Observing})
	}
	subject := p.pod(m.Pod)
	if m.Op != "" {
		p.report.Calls++
		p.emit(subject, Event{Kind: EventCall, Op: m.Op, Err: m.Err})
	}
	p.tellWhy(m, subject)
	for _, t := range m.Transitions {
		e := Event{Kind: EventTransition, From: t.From, To: t.To, Reason: t.Reason, Op: t.Op, Err: t.Err}
		if !t.NextRetry.IsZero() {
			e.NextRetry = t.NextRetry.Sub(p.first)
		}
		p.emit(p.pod(t.Pod), e)
		p.tellFacts(t.Pod)
	}
	p.tellFacts(m.Pod)
	return subject
}

func (p *recordingPlayer) begin(first time.Time) {
	p.first = first
	if virtual := !first.Before(epoch) && first.Sub(epoch) <= maxVirtualTime; !virtual {
		p.report.Began = first.UTC()
	}
}

func (p *recordingPlayer) tellWhy(m *recorded.Moment, pod *podLog) {
	if m.Why != "" {
		p.emit(pod, Event{Kind: EventUnwanted, Reason: m.Why})
	}
	if m.Found != "" {
		p.emit(pod, Event{Kind: EventFound, Reason: m.Found})
	}
	if m.Gate == nil {
		return
	}
	answer := "enforced"
	switch {
	case m.Gate.Err != nil:
		answer = "held"
	case m.Gate.Unwanted:
		answer = "not wanted"
	}
	p.emit(pod, Event{Kind: EventGate, Reason: answer, Took: m.Gate.Took, Err: m.Gate.Err})
}

func (p *recordingPlayer) tellWould(notices []fsm.Notice) {
	for i := range notices {
		if n := &notices[i]; n.Kind == fsm.NoticeWould {
			p.emit(p.pod(recorded.Pod{UID: n.Pod.UID}), Event{Kind: EventWould, Reason: n.Reason})
		}
	}
}

// pod returns the player's own record of a pod, or nil for the zero Pod.
func (p *recordingPlayer) pod(known recorded.Pod) *podLog {
	if known.UID == "" {
		return nil
	}
	if p.pods[known.UID] == nil {
		p.pods[known.UID] = &podLog{uid: known.UID, name: known.UID}
	}
	if known.Name != "" {
		p.pods[known.UID].name = known.Name
	}
	return p.pods[known.UID]
}

// tellFacts emits a pod's facts, if they have changed.
func (p *recordingPlayer) tellFacts(known recorded.Pod) {
	pod := p.pod(known)
	now := podFacts{enforced: known.Enforced, annotated: known.Annotated}
	if pod != nil && now != pod.facts {
		pod.facts = now
		p.emit(pod, now.event())
	}
}

func (p *recordingPlayer) emit(pod *podLog, e Event) {
	e.At, e.Time = p.report.Elapsed, p.now
	p.options.emit(pod, &e)
}

// failure describes a difference at the entry that was just told. The pod may be
// nil.
func (p *recordingPlayer) failure(difference *fsm.RecordingError, pod *podLog) *Failure {
	f := &Failure{File: p.scenario.File, At: p.report.Elapsed, Message: difference.Err.Error()}
	if lines := p.scenario.recordingLines; lines != nil {
		f.Line = lines[difference.Index]
	}
	if pod != nil {
		f.Pod = pod.name
		f.History = pod.history()
	}
	return f
}
