package sched

import (
	"testing"
	"time"

	"github.com/podenroll/podenroll/clock"
)

var start = time.Unix(1e9, 0)

const ms = time.Millisecond

// lanesWith has one entry in each of the lanes, whose value is its lane.
func lanesWith(lanes ...Lane) *Lanes[Lane] {
	l := &Lanes[Lane]{}
	for _, lane := range lanes {
		l.Join(&clock.Entry[Lane]{Value: lane}, lane, start)
	}
	return l
}

func TestUrgentLanesGoInOrder(t *testing.T) {
	l := lanesWith(Retry, New, Ongoing, Check, Added)
	for _, want := range []Lane{Added, Ongoing, New} {
		got := l.NextUrgent()
		if got == nil || got.Value != want {
			t.Fatalf("got %+v, want lane %d", got, want)
		}
		got.Remove()
	}
	if got := l.NextUrgent(); got != nil || l.Empty() {
		t.Errorf("lane %+v counts as urgent, or the lanes as empty", got)
	}
	if l := lanesWith(); !l.Empty() || l.NextRoutine() != nil {
		t.Error("empty lanes have work")
	}
}

func TestRoutineLanesShareTheCalls(t *testing.T) {
	for _, c := range []struct {
		waiting []Lane
		want    map[Lane]int // of 120 calls
	}{
		{[]Lane{Retry}, map[Lane]int{Retry: 120}},
		{[]Lane{Check, Retry}, map[Lane]int{Check: 105, Retry: 15}},
		{[]Lane{Check, Backlog}, map[Lane]int{Check: 96, Backlog: 24}},
		{[]Lane{Backlog, Retry}, map[Lane]int{Backlog: 105, Retry: 15}},
		{[]Lane{Check, Backlog, Retry}, map[Lane]int{Check: 83, Backlog: 22, Retry: 15}},
	} {
		l, got := lanesWith(c.waiting...), map[Lane]int{}
		for range 120 {
			got[l.NextRoutine().Value]++
		}
		for _, lane := range c.waiting {
			if got[lane] != c.want[lane] {
				t.Errorf("with %v waiting, the calls go %v, want %v", c.waiting, got, c.want)
				break
			}
		}
	}
}

func TestALaneEarnsNoTurnWhileItIsEmpty(t *testing.T) {
	l := lanesWith(Check)
	for range 100 {
		l.NextRoutine()
	}
	l.Join(&clock.Entry[Lane]{Value: Retry}, Retry, start)
	if got := l.NextRoutine().Value; got != Check {
		t.Errorf("lane %d goes first", got)
	}
}

func TestANewPodIsLateAfter200ms(t *testing.T) {
	l := lanesWith(New, Check)
	if l.Late(start.Add(200*ms)) != nil || l.Late(start.Add(200*ms+1)) == nil {
		t.Error("it is late too soon, or not at all")
	}
}

func TestACallHoldsItsWorkerFor100msAtMost(t *testing.T) {
	w := NewWorkers(2)
	var first, second Slot
	w.Take(&first, 1, start, false)
	if !w.Free(false) {
		t.Fatal("one call has taken both workers")
	}
	w.Take(&second, 2, start.Add(ms), false)
	w.Expire(start.Add(99 * ms))
	if w.Free(true) || !w.NextExpiry().Equal(start.Add(100*ms)) {
		t.Fatalf("a third call may start, or the next worker is free at %v", w.NextExpiry())
	}
	w.Expire(start.Add(100 * ms))
	if !w.Free(false) {
		t.Fatal("a slow call keeps its worker")
	}
	w.Take(&first, 3, start.Add(100*ms), false)
	w.Release(&second)
	if !w.Free(false) {
		t.Fatal("a call that has ended keeps its worker")
	}
}

func TestAHangingCheckLendsAPlaceToChecks(t *testing.T) {
	for name, c := range map[string]struct {
		check, checksWait, returned bool
		typical                     time.Duration
		free                        bool
	}{
		"a check hangs":          {check: true, checksWait: true, free: true},
		"a retry hangs":          {checksWait: true},
		"no check waits":         {check: true},
		"it has returned":        {check: true, checksWait: true, returned: true},
		"calls are slow as such": {check: true, checksWait: true, typical: 100 * ms},
	} {
		w := NewWorkers(1)
		w.Pace.Inspection.Observe(c.typical)
		var hanging, next Slot
		w.Take(&hanging, 1, start, c.check)
		w.Expire(start.Add(100 * ms))
		w.Take(&next, 2, start.Add(100*ms), true)
		if c.returned {
			w.Release(&hanging)
			w.Release(&hanging)
		}
		if got := w.Free(c.checksWait); got != c.free || hanging.Check() != c.check {
			t.Errorf("%s: free is %t", name, got)
		}
	}
}

func TestAnAverageFollowsTheCalls(t *testing.T) {
	var p Average
	p.Observe(40 * ms)
	p.Observe(20 * ms)
	if p.Mean != 30*ms {
		t.Errorf("the mean of 40 and 20 ms is %v", p.Mean)
	}
	for range 1000 {
		p.Observe(30 * ms)
	}
	p.Observe(190 * ms)
	if p.Mean != 40*ms {
		t.Errorf("one call of 190 ms among those of 30 gives %v", p.Mean)
	}
}

func TestCheckLead(t *testing.T) {
	for _, c := range []struct {
		typical time.Duration
		pods    int
		want    time.Duration
	}{
		{0, 1000, 0},
		{50 * ms, 0, 300 * ms},
		{50 * ms, 80, 1800 * ms},
		{200 * ms, 8, 1300 * ms}, // a call holds its worker for 100 ms
		{50 * ms, 1000, 5 * time.Second},
	} {
		w := NewWorkers(8)
		each := Average{Mean: c.typical}
		w.Pace = Pace{each, each, each}
		if got := w.CheckLead(c.pods, 5*time.Second); got != c.want {
			t.Errorf("%d pods at %v a call: %v, want %v", c.pods, c.typical, got, c.want)
		}
	}
}
