package fsm

import (
	"errors"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/podenroll/podenroll/fsm/internal/podstate"
	"github.com/podenroll/podenroll/fsm/internal/tape"
)

func newTestCore(t *testing.T) (*Core, time.Time) {
	t.Helper()
	now := time.Unix(1e9, 0)
	c, err := NewCore(CoreConfig{}, now)
	if err != nil {
		t.Fatal(err)
	}
	return c, now
}

// standings are the ways in which a pod can stand, as far as the guards can tell.
var standings = []func(*tracked){
	func(p *tracked) { p.Desire.Take(podstate.GoalEnroll) },
	func(p *tracked) { p.Desire.Take(podstate.GoalRemove) },
	func(p *tracked) { p.Desire.Take(podstate.GoalEnroll); p.Claim.Observe(true, 1) },
	func(p *tracked) { p.Desire.Take(podstate.GoalRemove); p.Claim.Observe(true, 1) },
}

func TestOnlyTheTablesEdgesAreLegal(t *testing.T) {
	walked := map[[2]State]bool{}
	for _, from := range States() {
		for _, row := range table {
			for _, stand := range standings {
				c, _ := newTestCore(t)
				p := c.track("uid")
				c.setState(p, from)
				stand(p)
				permitted := permits(p, row.on)
				c.run(row.on, firing{pod: p, failure: c.failureOf(OpAnnotate, errors.New("refused"))})
				if err := c.Err(); (err == nil) != permitted {
					t.Errorf("cause %d in %v: permitted is %t, and the error %v", row.on, from, permitted, err)
				} else if err == nil {
					walked[[2]State{from, p.state}] = true
				} else if !strings.Contains(err.Error(), "illegal transition") || p.state != from || len(c.Drain().Transitions) != 0 {
					t.Errorf("cause %d in %v: %v, and the state is %v", row.on, from, err, p.state)
				}
			}
		}
	}
	edges := Edges()
	if len(walked) != len(edges) || slices.ContainsFunc(edges, func(e Edge) bool { return !walked[[2]State{e.From, e.To}] }) {
		t.Errorf("the machine takes %v, but the table is %v", walked, edges)
	}
	if slices.ContainsFunc(edges, func(e Edge) bool { return e.To == Annotated && e.From != Attached }) {
		t.Error("Annotated can be reached without Attached")
	}
}

func TestAuditFindsBooksThatDoNotAddUp(t *testing.T) {
	for want, spoil := range map[string]func(*Core, *tracked){
		"":                    func(*Core, *tracked) {},
		"the books say":       func(c *Core, p *tracked) { c.names[podName{"other", "name"}] = p },
		"goal is the other":   func(_ *Core, p *tracked) { p.Desire.Uninstall() },
		"cannot follow stage": func(_ *Core, p *tracked) { p.Attempt.GoTo(podstate.Confirm) },
	} {
		c, now := newTestCore(t)
		if err := c.Update(now, Pod{UID: "uid", Name: "web", Intent: Wanted}); err != nil {
			t.Fatal(err)
		}
		spoil(c, c.pods["uid"])
		if err := c.Audit(); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestStoredWordsAreTheExportedNames(t *testing.T) {
	for _, state := range States() {
		if word, _ := tape.State(state).MarshalText(); string(word) != state.String() {
			t.Errorf("%v is stored as %q", state, word)
		}
	}
	for _, intent := range []Intent{Unknown, Wanted, Unwanted} {
		if word, _ := tape.Intent(intent).MarshalText(); string(word) != intent.String() {
			t.Errorf("%v is stored as %q", intent, word)
		}
	}
}

func TestAResultForNoCallIsAnError(t *testing.T) {
	c, now := newTestCore(t)
	if c.Done(now, Result{ID: 7}); c.Err() == nil {
		t.Error("no error")
	}
}

func TestAnUpdateThatChangesNothingAllocatesNothing(t *testing.T) {
	m, err := New(Config{Backend: nop{}, Annotator: nop{}, Record: 100})
	if err != nil {
		t.Fatal(err)
	}
	pod := Pod{UID: "uid", Namespace: "shop", Name: "web", Intent: Wanted, IPs: []netip.Addr{netip.MustParseAddr("10.0.0.1")}}
	allocations := testing.AllocsPerRun(100, func() {
		pod.Version++
		err = m.Update(pod)
	})
	if entries := m.Recording().Len(); allocations != 0 || err != nil || entries != 2 {
		t.Errorf("%v allocations, %d recorded entries, error %v", allocations, entries, err)
	}
}

// A new field of tracked fails this test until someone has decided whether a
// snapshot needs it.
func TestEveryFieldOfAPodIsInTheSnapshotOrDecidesNothing(t *testing.T) {
	stored := strings.Fields("Pod uid name state since backendCall writeCall timer place")
	onlyReported := strings.Fields("history limiter warned details session sessionDetails rosterIndex onTape")
	for _, field := range reflect.VisibleFields(reflect.TypeFor[tracked]()) {
		if len(field.Index) == 1 && !slices.Contains(stored, field.Name) && !slices.Contains(onlyReported, field.Name) {
			t.Errorf("tracked.%s is in no snapshot", field.Name)
		}
	}
}
