package main

import (
	"encoding/json"
	"fmt"
	"io"
	"time"

	"k8s.io/utils/ptr"

	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/internal/plain"
	"github.com/podenroll/podenroll/replay"
)

// result is how one scenario went. Its JSON is that of --json, in which times
// are seconds of virtual time. A daemon's recording has wall-clock times beside them.
type result struct {
	File     string       `json:"file"`
	Name     string       `json:"name,omitempty"`
	Passed   bool         `json:"passed"`
	Steps    int          `json:"steps"`
	Calls    int          `json:"calls"`
	Seconds  float64      `json:"seconds"`
	Failure  *failureJSON `json:"failure,omitempty"`
	Explored *explored    `json:"explored,omitempty"`
	Events   []eventJSON  `json:"events,omitempty"`

	Began      time.Time        `json:"began,omitzero"`
	Truncated  bool             `json:"truncated,omitempty"`
	Unenforced []unenforcedJSON `json:"unenforced,omitempty"`

	// summary has the lines that follow the count of the results.
	summary     []string
	isRecording bool
	elapsed     time.Duration
	failure     *replay.Failure
}

type explored struct {
	Variants int    `json:"variants"`
	Skipped  bool   `json:"skipped,omitempty"`
	Failing  string `json:"failingScenario,omitempty"`
}

type failureJSON struct {
	Line      int         `json:"line"`
	At        float64     `json:"at"`
	Guarantee string      `json:"guarantee,omitempty"`
	Pod       string      `json:"pod,omitempty"`
	Message   string      `json:"message"`
	Diff      string      `json:"diff,omitempty"`
	History   []eventJSON `json:"history,omitempty"`
}

type eventJSON struct {
	At        float64          `json:"at"`
	Time      time.Time        `json:"time,omitzero"`
	Kind      replay.EventKind `json:"kind"`
	Pod       string           `json:"pod,omitempty"`
	UID       string           `json:"uid,omitempty"`
	Step      string           `json:"step,omitempty"`
	Line      int              `json:"line,omitempty"`
	From      *fsm.State       `json:"from,omitempty"`
	To        *fsm.State       `json:"to,omitempty"`
	Reason    string           `json:"reason,omitempty"`
	NextRetry float64          `json:"nextRetry,omitempty"`
	Op        string           `json:"op,omitempty"`
	Error     string           `json:"error,omitempty"`
	Took      *float64         `json:"took,omitempty"`
	Enforced  *bool            `json:"enforced,omitempty"`
	Annotated *bool            `json:"annotated,omitempty"`
	Observing bool             `json:"observing,omitempty"`
}

func newEventJSON(e replay.Event) eventJSON {
	j := eventJSON{At: e.At.Seconds(), Time: e.Time, Kind: e.Kind, Pod: e.Pod, UID: e.UID, Reason: e.Reason, NextRetry: e.NextRetry.Seconds(), Op: string(e.Op), Observing: e.Observing}
	if e.Err != nil {
		j.Error = e.Err.Error()
	}
	switch e.Kind {
	case replay.EventStep:
		j.Step, j.Line = e.String(), e.Step.Line
	case replay.EventTransition:
		j.From, j.To = ptr.To(e.From), ptr.To(e.To)
	case replay.EventGate:
		j.Took = ptr.To(e.Took.Seconds())
	case replay.EventFacts:
		j.Enforced, j.Annotated = ptr.To(e.Enforced), ptr.To(e.Annotated)
	default:
	}
	return j
}

func (r *result) addEvent(e replay.Event) {
	if !e.Routine() && !e.Again {
		r.Events = append(r.Events, newEventJSON(e))
	}
}

func (r *result) setReport(report replay.Report) {
	r.Passed, r.Steps, r.Calls, r.elapsed, r.Seconds = true, report.Steps, report.Calls, report.Elapsed, report.Elapsed.Seconds()
	r.Began, r.Truncated = report.Began, report.Truncated
	for i := range report.Unenforced {
		r.Unenforced = append(r.Unenforced, newUnenforcedJSON(&report.Unenforced[i], report.Began))
	}
	if report.Failure != nil {
		r.setFailure(report.Failure)
	}
}

func (r *result) setFailure(f *replay.Failure) {
	r.Passed, r.failure = false, f
	r.Failure = &failureJSON{Line: f.Line, At: f.At.Seconds(), Guarantee: f.Guarantee, Pod: f.Pod, Message: f.Message, Diff: f.Diff}
	for _, e := range f.History {
		r.Failure.History = append(r.Failure.History, newEventJSON(e))
	}
}

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

func (r *result) print(w io.Writer) {
	detail := fmt.Sprintf("%s, %s, %v", counted(r.Steps, "step"), counted(r.Calls, "call"), r.elapsed.Round(time.Millisecond))
	switch {
	case r.Explored == nil:
	case r.Explored.Skipped:
		detail += ", not explored"
	default:
		detail += fmt.Sprintf(", %d variants", r.Explored.Variants)
	}
	if r.Passed {
		fmt.Fprintf(w, "%s    %s  (%s)\n", paint(w, green, "ok"), plain.Text(r.File), detail)
		return
	}
	fmt.Fprintf(w, "%s  %s  (%s)\n", paint(w, red, "FAIL"), plain.Text(r.File), detail)
	if r.isRecording {
		state := "whole"
		if r.Truncated {
			state = "truncated"
		}
		fmt.Fprintf(w, "the recording opened, %s; from line %d on, this version decides otherwise:\n", state, r.failure.Line)
	}
	fmt.Fprintln(w, r.failure)
	if r.Explored != nil {
		fmt.Fprintf(w, "to see it again, save this and replay it:\n%s", r.Explored.Failing)
	}
}

func (o *replayOptions) summarize(results []*result) error {
	summary := struct {
		Passed   int       `json:"passed"`
		Failed   int       `json:"failed"`
		Variants int       `json:"variants,omitempty"`
		Results  []*result `json:"results"`
	}{Results: results}
	skipped := 0
	for _, r := range results {
		if r.Passed {
			summary.Passed++
		} else {
			summary.Failed++
		}
		if r.Explored != nil {
			summary.Variants += r.Explored.Variants
			if r.Explored.Skipped {
				skipped++
			}
		}
	}
	var err error
	if o.json {
		var body []byte
		body, err = json.Marshal(summary)
		if err == nil {
			err = printJSON(o.out, body)
		}
	} else {
		if o.explore {
			fmt.Fprintf(o.out, "%s ran; %s not explored\n", counted(summary.Variants, "variant"), counted(skipped, "scenario"))
		}
		_, err = fmt.Fprintf(o.out, "%d passed, %d failed\n", summary.Passed, summary.Failed)
		printSummaries(o.out, results)
	}
	if err == nil && summary.Failed > 0 {
		return exitError{status: exitFailed}
	}
	return err
}

func printSummaries(w io.Writer, results []*result) {
	for _, r := range results {
		indent := ""
		if len(results) > 1 && len(r.summary) > 0 {
			fmt.Fprintf(w, "%s:\n", plain.Text(r.File))
			indent = "  "
		}
		for _, line := range r.summary {
			fmt.Fprintln(w, indent+line)
		}
	}
}
