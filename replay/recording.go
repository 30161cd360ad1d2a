package replay

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/podenroll/podenroll/fsm"
)

func (s *Scenario) writeRecording(b *bytes.Buffer) error {
	entries, err := s.recording.Entries()
	if err != nil {
		return err
	}
	b.WriteString("recording:\n")
	for _, entry := range entries {
		b.WriteString("  - ")
		for _, r := range string(entry) {
			// JSON lets through some control characters that YAML does not.
			if r < 0x10000 && !unicode.IsPrint(r) {
				fmt.Fprintf(b, `\u%04x`, r)
			} else {
				b.WriteRune(r)
			}
		}
		b.WriteByte('\n')
	}
	return nil
}

func (r *reader) recording(n *yaml.Node, s *Scenario) {
	if n.Kind != yaml.SequenceNode || len(n.Content) == 0 {
		r.fail(n, "a recording is a list of entries")
		return
	}
	entries := make([]json.RawMessage, len(n.Content))
	for i, item := range n.Content {
		entries[i], s.recordingLines = r.appendJSON(nil, item), append(s.recordingLines, item.Line)
	}
	if r.problem != nil {
		return
	}
	var err error
	s.recording, err = fsm.ParseRecording(entries)
	if problem, ok := errors.AsType[*fsm.RecordingError](err); ok {
		r.fail(n.Content[problem.Index], strings.TrimPrefix(problem.Err.Error(), "json: "))
	}
}

func (r *reader) appendJSON(out []byte, n *yaml.Node) []byte {
	switch n.Kind {
	case yaml.MappingNode, yaml.SequenceNode:
		brackets, separators := "[]", ",,"
		if n.Kind == yaml.MappingNode {
			brackets, separators = "{}", ",:"
		}
		out = append(out, brackets[0])
		for i, child := range n.Content {
			if i > 0 {
				out = append(out, separators[i%2])
			}
			out = r.appendJSON(out, child)
		}
		return append(out, brackets[1])
	case yaml.ScalarNode:
		if n.Tag != "!!str" && json.Valid([]byte(n.Value)) {
			return append(out, n.Value...)
		}
		text, _ := json.Marshal(n.Value) // a string always marshals
		return append(out, text...)
	default:
		r.fail(n, "a recording has no aliases")
		return out
	}
}

// recordingPlayer turns a recording's moments into events.
type recordingPlayer struct {
	options Options
	report  Report
	first   time.Time
	pods    map[string]*pod
	last    *pod // that the last entry was about
}

func playRecording(ctx context.Context, s *Scenario, options Options) (Report, error) {
	p := &recordingPlayer{options: options, pods: map[string]*pod{}}
	if options.Record > 0 {
		p.report.Recording = s.recording
	}
	err := s.recording.Replay(func(m fsm.Moment) error {
		p.visit(&m)
		return ctx.Err()
	})
	problem, differs := errors.AsType[*fsm.RecordingError](err)
	if !differs {
		return p.report, err
	}
	f := &Failure{File: s.File, At: p.report.Elapsed, Message: problem.Err.Error()}
	if s.recordingLines != nil {
		f.Line = s.recordingLines[problem.Index]
	}
	if p.last != nil {
		f.Pod, f.History = p.last.name, p.last.history()
	}
	p.report.Failure = f
	return p.report, nil
}

func (p *recordingPlayer) visit(m *fsm.Moment) {
	if p.report.Steps++; p.report.Steps == 1 {
		p.first = m.Time
	} else if m.Started {
		p.emit(nil, Event{Kind: EventCrash})
	}
	p.report.Elapsed = max(p.report.Elapsed, m.Time.Sub(p.first))
	if m.Started {
		p.emit(nil, Event{Kind: EventStart})
	}
	status, _ := m.Core.Status(m.UID)
	p.last = p.pod(m.UID, &status.Pod)
	if m.Restored && status.State != fsm.Unmanaged {
		p.emit(p.last, Event{Kind: EventTransition, To: status.State, Reason: "as the recording begins", Op: status.Op, Err: status.Err})
	}
	if m.Op != "" {
		p.report.Calls++
		p.emit(p.last, Event{Kind: EventCall, Op: m.Op, Err: m.Err})
	}
	for i := range m.Transitions {
		t := &m.Transitions[i]
		pod := p.pod(t.Pod.UID, &t.Pod)
		p.emit(pod, transitionEvent(t, p.first))
		p.tellFacts(m.Core, pod)
	}
	if p.last != nil {
		p.tellFacts(m.Core, p.last)
	}
}

func (p *recordingPlayer) pod(uid string, known *fsm.Pod) *pod {
	if uid == "" {
		return nil
	}
	if p.pods[uid] == nil {
		p.pods[uid] = &pod{uid: uid, name: uid}
	}
	if known.Name != "" {
		p.pods[uid].name = known.String()
	}
	return p.pods[uid]
}

func (p *recordingPlayer) tellFacts(core *fsm.Core, pod *pod) {
	if status, _ := core.Status(pod.uid); status.Enforced != pod.enforced || status.Pod.Annotated != pod.annotated {
		pod.enforced, pod.annotated = status.Enforced, status.Pod.Annotated
		p.emit(pod, Event{Kind: EventFacts, Enforced: pod.enforced, Annotated: pod.annotated})
	}
}

func (p *recordingPlayer) emit(pod *pod, e Event) {
	e.At = p.report.Elapsed
	p.options.emit(pod, &e)
}
