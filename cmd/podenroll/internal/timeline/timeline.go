// Package timeline prints a play's events for people: a line for each step, and
// one for all that happens to a pod in an instant.
package timeline

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/internal/plain"
	"github.com/podenroll/podenroll/replay"
)

const (
	// shownTimes is how often a pod's line is printed before it is folded: enough
	// to see the fast retries give way to the periodic ones.
	shownTimes = 8
	// shownPods is how many pods in a row get a line each, if the lines are alike.
	shownPods = 5
	// remembered bounds the different lines that are kept for one pod.
	remembered = 16
	// podWidth is the least width of the pod column.
	podWidth = 16
)

// Printer writes a timeline as the events come.
type Printer struct {
	w   io.Writer
	err error

	// began is the wall-clock time at the virtual time 0, if the events have one.
	began time.Time
	at    time.Duration
	rows  []*row // of this instant
	byUID map[string]*row

	seen   map[string][]*repetition // by name, since the last step that was printed
	folded []*repetition
	again  bool // the last step was a repeat's second or later
}

// row is what happened to one pod in one instant.
type row struct {
	uid, pod string
	states   []string
	reason   string
	calls    []string
	err      string
	wait     time.Duration
}

func (r *row) text() string {
	text := strings.Join(r.states, " → ")
	if r.reason != "" {
		text += " (" + r.reason + ")"
	}
	parts := slices.DeleteFunc([]string{text, strings.Join(r.calls, ", "), r.err}, func(s string) bool { return s == "" })
	return plain.Text(strings.Join(parts, "  |  "))
}

// repetition counts one line of one pod.
type repetition struct {
	pod, text string
	times     int
	last      time.Duration
}

// New returns a Printer that has written nothing.
func New(w io.Writer) *Printer {
	return &Printer{w: w, byUID: map[string]*row{}, seen: map[string][]*repetition{}}
}

// podKinds are the events that go in a pod's row.
var podKinds = []replay.EventKind{replay.EventCall, replay.EventTransition, replay.EventWould, replay.EventUnwanted, replay.EventFound, replay.EventGate}

// Add takes the next event.
func (p *Printer) Add(e replay.Event) {
	if e.Routine() || e.Kind == replay.EventFacts {
		return
	}
	at := e.At
	if !e.Time.IsZero() {
		// On a real clock no two things happen at once, so an instant is what one stamp covers.
		at -= e.Time.Sub(e.Time.Truncate(time.Millisecond))
	}
	if at != p.at || !slices.Contains(podKinds, e.Kind) {
		p.flushRows()
	}
	p.at = at
	if !e.Time.IsZero() {
		p.began = e.Time.Add(-e.At)
	}
	switch e.Kind {
	case replay.EventStep:
		p.again = e.Again
		if !e.Again {
			p.flushFolded()
			p.line(e.At, "- "+e.String())
		}
	case replay.EventCall:
		p.row(&e).addCall(&e)
	case replay.EventTransition:
		p.row(&e).addTransition(&e)
	case replay.EventWould, replay.EventUnwanted, replay.EventFound, replay.EventGate:
		r := p.row(&e)
		r.calls = append(r.calls, e.String())
	default:
		if !p.again {
			p.flushFolded()
			p.line(e.At, "  "+e.String())
		}
	}
}

func (p *Printer) row(e *replay.Event) *row {
	r := p.byUID[e.UID]
	if r == nil {
		r = &row{uid: e.UID, pod: plain.Text(cmp.Or(e.Pod, "(node)"))}
		p.byUID[e.UID], p.rows = r, append(p.rows, r)
	}
	return r
}

func (r *row) addCall(e *replay.Event) {
	call := string(e.Op)
	if e.Err != nil {
		call += " failed: " + e.Err.Error()
	}
	r.calls = append(r.calls, call)
}

func (r *row) addTransition(e *replay.Event) {
	if r.states == nil {
		r.states, r.reason = []string{e.From.String()}, e.Reason
	}
	r.states, r.wait = append(r.states, e.To.String()), max(e.NextRetry-e.At, 0)
	if e.To == fsm.Failed && e.Err != nil && !slices.Contains(r.calls, string(e.Op)+" failed: "+e.Err.Error()) {
		r.err = string(e.Op) + ": " + e.Err.Error()
	}
}

// flushRows prints the instant's rows, except for the repetitions that are folded.
func (p *Printer) flushRows() {
	alike, previous := 0, ""
	endRun := func() {
		if alike > shownPods {
			p.line(p.at, fmt.Sprintf("  … and %d more pods alike", alike-shownPods))
		}
		alike = 0
	}
	for _, r := range p.rows {
		text := r.text()
		times := p.count(r, text)
		if times > shownTimes {
			continue
		}
		if r.wait > 0 {
			text += fmt.Sprintf("  |  retry in %v", Rounded(r.wait))
		}
		if text != previous {
			endRun()
		}
		previous = text
		alike++
		if alike <= shownPods {
			p.line(p.at, fmt.Sprintf("  %-*s  %s", podWidth, r.pod, text))
		}
	}
	endRun()
	for _, r := range p.rows {
		delete(p.byUID, r.uid)
	}
	p.rows = p.rows[:0]
}

// count notes one more of a pod's line, and returns how many there have been.
func (p *Printer) count(r *row, text string) int {
	seen := p.seen[r.pod]
	i := slices.IndexFunc(seen, func(rep *repetition) bool { return rep.text == text })
	if i < 0 {
		p.seen[r.pod] = append(seen[max(len(seen)-remembered+1, 0):], &repetition{pod: r.pod, text: text, times: 1})
		return 1
	}
	rep := seen[i]
	rep.times++
	rep.last = p.at
	if rep.times == shownTimes+1 {
		p.folded = append(p.folded, rep)
	}
	return rep.times
}

func (p *Printer) flushFolded() {
	slices.SortStableFunc(p.folded, func(a, b *repetition) int { return cmp.Compare(a.last, b.last) })
	for _, rep := range p.folded {
		p.line(rep.last, fmt.Sprintf("  %-*s  … %d more by now: %s", podWidth, rep.pod, rep.times-shownTimes, rep.text))
	}
	p.folded = nil
	if len(p.seen) > 0 {
		p.seen = map[string][]*repetition{}
	}
}

// Close prints what is pending, and returns the first error of a write.
func (p *Printer) Close() error {
	p.flushRows()
	p.flushFolded()
	return p.err
}

func (p *Printer) line(at time.Duration, text string) {
	if p.err == nil {
		_, p.err = fmt.Fprintf(p.w, "%12s  %s\n", Stamp(p.began, at), text)
	}
}

// Stamp returns a virtual time by the wall clock, or as it is if began is zero.
func Stamp(began time.Time, at time.Duration) string {
	if began.IsZero() {
		return Rounded(at).String()
	}
	return began.Add(at).Format("2006-01-02T15:04:05.000Z07:00")
}

// Rounded drops the digits that only jitter fills.
func Rounded(d time.Duration) time.Duration {
	if d.Abs() < time.Millisecond {
		return d
	}
	return d.Round(time.Millisecond)
}
