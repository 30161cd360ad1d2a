package picture

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/podenroll/podenroll/internal/plain"
)

// The axis is not proportional to time. Calls take no virtual time, so a pod goes
// through most of its states in one instant, and then nothing happens for an
// hour. Each change therefore gets a slot of width 1, and the waits between the
// instants share waitShare of the axis by the square roots of their lengths.
// Within one wait, time is linear.
const (
	waitShare = 0.45
	// fullWait is the wait that is never narrower than a slot, and leastWaits the
	// total of square roots, in seconds, below which the waits get less than
	// their share.
	fullWait   = 50 * time.Millisecond
	leastWaits = 1.5
)

// drawing is the page's data. An x is a place on the axis, a t is in seconds,
// and a text is an index into Texts.
type drawing struct {
	// Began is the wall-clock time at which t is 0, if there is one.
	Began    time.Time   `json:"began,omitzero"`
	Width    float64     `json:"width"`
	Instants []instant   `json:"instants"`
	Marks    []drawnMark `json:"marks"`
	Lanes    []drawnLane `json:"lanes"`
	Texts    []string    `json:"texts"`
	indexes  map[string]int
}

// instant is a stretch of the axis in which the clock stands still.
type instant struct {
	T  float64 `json:"t"`
	X  float64 `json:"x"`
	To float64 `json:"to"`
}

type point struct {
	T float64 `json:"t"`
	X float64 `json:"x"`
}

type drawnMark struct {
	point
	Kind string `json:"kind,omitempty"`
	Text int    `json:"text"`
}

// drawnLane is one pod. Each of its States and Facts lasts until the next.
type drawnLane struct {
	Name   string       `json:"name"`
	UID    string       `json:"uid"`
	Blamed bool         `json:"blamed,omitempty"`
	States []drawnState `json:"states,omitempty"`
	Facts  []drawnFacts `json:"facts,omitempty"`
	Faults []drawnMark  `json:"faults,omitempty"`
	Notes  []drawnMark  `json:"notes,omitempty"`
}

type drawnState struct {
	point
	State   string    `json:"state"`
	Text    int       `json:"text"`
	Retries []float64 `json:"retries,omitempty"`
}

type drawnFacts struct {
	point
	Enforced  bool `json:"enforced,omitempty"`
	Annotated bool `json:"annotated,omitempty"`
	Unseen    bool `json:"unseen,omitempty"`
}

// phase is the room that one phase needs.
type phase struct {
	at    time.Duration
	slots int
	x     float64
}

// layout draws the events up to end, and then the last marks.
func (p *Picture) layout(end time.Duration, last ...mark) *drawing {
	final := moment{max(end, p.now.at), p.now.phase + 1}
	marks := slices.Clone(p.marks)
	for _, m := range last {
		m.moment = final
		marks = append(marks, m)
	}
	phases := map[int]*phase{0: {}, final.phase: {at: final.at, slots: 1}}
	reserve := func(m moment, slots int) {
		if phases[m.phase] == nil {
			phases[m.phase] = &phase{at: m.at}
		}
		phases[m.phase].slots = max(phases[m.phase].slots, slots)
	}
	for _, m := range marks {
		reserve(m.moment, 1)
	}
	slots := make([][]int, len(p.lanes))
	for i, l := range p.lanes {
		slots[i] = l.slots(p.recorded())
		for j, c := range l.changes {
			reserve(c.moment, slots[i][j]+1)
		}
	}

	d := &drawing{Marks: []drawnMark{}, Lanes: []drawnLane{}, Texts: []string{}, indexes: map[string]int{}}
	d.place(phases)
	at := func(m moment, slot int) point { return point{seconds(m.at), round(phases[m.phase].x + float64(slot))} }
	for _, m := range marks {
		d.Marks = append(d.Marks, drawnMark{at(m.moment, 0), m.kind, d.text(m.text)})
	}
	for i, l := range p.lanes {
		drawn := drawnLane{Name: plain.Text(l.name), UID: plain.Text(l.uid)}
		for j, c := range l.changes {
			d.add(&drawn, &c, at(c.moment, slots[i][j]))
		}
		d.Lanes = append(d.Lanes, drawn)
	}
	return d
}

// recorded tells a recording from a scenario of steps.
func (p *Picture) recorded() bool { return len(p.scenario.Steps) == 0 }

// slots returns each change's slot within its phase. A state begins together with
// the fault or the facts that caused it. A recording tells facts just after that
// state, not before.
func (l *lane) slots(recorded bool) []int {
	slots := make([]int, len(l.changes))
	var taken [changeKinds]bool // by kind, in the current slot
	for i, c := range l.changes {
		followsItsState := recorded && c.kind == factsChange
		switch {
		case i == 0 || c.phase != l.changes[i-1].phase:
			taken = [changeKinds]bool{}
		case taken[c.kind], taken[stateChange] && !followsItsState:
			slots[i] = slots[i-1] + 1
			taken = [changeKinds]bool{}
		default:
			slots[i] = slots[i-1]
		}
		taken[c.kind] = true
		if c.state == noDaemon && i+1 < len(l.changes) && l.changes[i+1].kind == factsChange {
			taken[stateChange] = false // what a reboot destroys ends with it
		}
	}
	return slots
}

// place gives each phase its x, and finds the instants.
func (d *drawing) place(phases map[int]*phase) {
	var ordered []*phase
	var slots, roots float64
	for i, key := range slices.Sorted(maps.Keys(phases)) {
		ordered = append(ordered, phases[key])
		slots += float64(ordered[i].slots)
		roots += math.Sqrt((ordered[i].at - ordered[max(i-1, 0)].at).Seconds())
	}
	scale := slots * waitShare / (1 - waitShare) / max(roots, leastWaits)
	x := 0.0
	for i, ph := range ordered {
		if wait := ph.at - ordered[max(i-1, 0)].at; wait > 0 || i == 0 {
			x += max(scale*math.Sqrt(wait.Seconds()), min(float64(wait)/float64(fullWait), 1))
			d.Instants = append(d.Instants, instant{T: seconds(ph.at), X: round(x)})
		}
		ph.x, x = x, x+float64(ph.slots)
		d.Instants[len(d.Instants)-1].To = round(x)
	}
	d.Width = round(x)
}

func (d *drawing) add(l *drawnLane, c *change, at point) {
	switch c.kind {
	case stateChange:
		state := drawnState{point: at, State: c.state, Text: d.text(c.text)}
		for _, retry := range c.retries {
			state.Retries = append(state.Retries, seconds(retry.Round(time.Millisecond)))
		}
		l.States = append(l.States, state)
	case factsChange:
		l.Facts = append(l.Facts, drawnFacts{at, c.enforced, c.annotated, c.unseen})
	case noteChange:
		l.Notes = append(l.Notes, drawnMark{point: at, Text: d.text(c.text)})
	case faultChange:
		l.Faults = append(l.Faults, drawnMark{point: at, Text: d.text(c.text)})
	}
}

func (d *drawing) text(s string) int {
	i, ok := d.indexes[s]
	if !ok {
		i = len(d.Texts)
		d.indexes[s], d.Texts = i, append(d.Texts, s)
	}
	return i
}

func seconds(d time.Duration) float64 { return float64(d) / float64(time.Second) }

func round(x float64) float64 { return math.Round(x*1000) / 1000 }
