package fsm

import (
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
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

func TestOnlyTheTablesEdgesAreLegal(t *testing.T) {
	var walked []Edge
	for _, from := range States() {
		for _, row := range table {
			c, _ := newTestCore(t)
			p := c.track("uid")
			p.state = from
			c.fire(p, row.on, reasonWanted)
			if err := c.Err(); err == nil {
				walked = append(walked, Edge{from, p.state, row.text})
			} else if !strings.Contains(err.Error(), "illegal transition") || p.state != from || len(c.Drain().Transitions) != 0 {
				t.Errorf("%q in %v: %v, and the state is %v", row.text, from, err, p.state)
			}
		}
	}
	edges := Edges()
	if len(walked) != len(edges) || slices.ContainsFunc(walked, func(e Edge) bool { return !slices.Contains(edges, e) }) {
		t.Errorf("the machine takes %v, but the table is %v", walked, edges)
	}
	if slices.ContainsFunc(edges, func(e Edge) bool { return e.To == Annotated && e.From != Attached }) {
		t.Error("Annotated can be reached without Attached")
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
	var p tracked
	stored := map[uintptr]bool{}
	for _, flag := range podFlags(&p) {
		stored[reflect.ValueOf(flag).Pointer()] = true
	}
	for _, at := range podTimes(&p) {
		stored[reflect.ValueOf(at).Pointer()] = true
	}
	byHand := strings.Fields("Pod leads miss changed priority state step calls sandbox report failures failure timer place")
	onlyReported := strings.Fields("withdrawFail exposedSince history quiet")
	fields := reflect.ValueOf(&p).Elem()
	for i := range fields.NumField() {
		field, value := fields.Type().Field(i), fields.Field(i)
		if !stored[value.UnsafeAddr()] && !slices.Contains(byHand, field.Name) && !slices.Contains(onlyReported, field.Name) {
			t.Errorf("tracked.%s is in no snapshot", field.Name)
		}
	}
}
