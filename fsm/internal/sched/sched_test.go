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
	l := lanesWith(Retry, Inherited, New, Ongoing, Check, Added)
	for _, want := range []Lane{Added, Ongoing, New, Inherited} {
		got := l.NextUrgent(start)
		if got == nil || got.Value != want {
			t.Fatalf("got %+v, want lane %d", got, want)
		}
		got.Remove()
	}
	if got := l.NextUrgent(start); got != nil || l.Empty() {
		t.Errorf("lane %+v counts as urgent, or the lanes as empty", got)
	}
	if l := lanesWith(); !l.Empty() || l.NextRoutine(start, &Workers{limit: 8}) != nil {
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
			got[l.NextRoutine(start, &Workers{limit: 8}).Value]++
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
		l.NextRoutine(start, &Workers{limit: 8})
	}
	l.Join(&clock.Entry[Lane]{Value: Retry}, Retry, start)
	if got := l.NextRoutine(start, &Workers{limit: 8}).Value; got != Check {
		t.Errorf("lane %d goes first", got)
	}
}

func TestAFirstAttemptIsUrgentFor200ms(t *testing.T) {
	for lane := range laneCount {
		l, ages := lanesWith(lane), lane == Ongoing || lane == New || lane == Inherited
		if l.Late(start.Add(200*ms)) != nil || (l.Late(start.Add(200*ms+1)) != nil) != ages {
			t.Errorf("lane %d is late too soon, or not when it should be", lane)
		}
	}
}

func TestANewPodThatHasWaitedStartsBeforeOthersGoOn(t *testing.T) {
	l := lanesWith(Ongoing, New)
	if l.NextUrgent(start.Add(100*ms)).Value != Ongoing || l.NextUrgent(start.Add(101*ms)).Value != New {
		t.Error("it starts too soon, or too late")
	}
	if got := lanesWith(Added, New).NextUrgent(start.Add(150 * ms)).Value; got != Added {
		t.Errorf("lane %d goes before an ADD", got)
	}
}

func TestChecksWithTimeToSpareLetTheBacklogGoFirst(t *testing.T) {
	w := NewWorkers(1)
	w.Pace.Lookup.Observe(100 * ms) // a lead of 300 ms for one check
	for left, want := range map[time.Duration]Lane{1300 * ms: Check, 1301 * ms: Backlog} {
		if got := lanesWith(Check, Backlog).NextRoutine(start.Add(-left), &w).Value; got != want {
			t.Errorf("with %v left, lane %d goes first", left, got)
		}
	}
}

func TestBackgroundCallsHoldAQuarterOfTheWorkersWhileChecksPress(t *testing.T) {
	w, l := NewWorkers(8), lanesWith(Check, Retry)
	var slots [2]Slot
	for i := range slots {
		l.PassedOver.Retry = retryPatience
		if got := l.NextRoutine(start, &w).Value; got != Retry {
			t.Fatalf("with %d background calls, lane %d goes first", i, got)
		}
		w.Take(&slots[i], uint64(i), start.Add(time.Duration(i)*ms), Background)
	}
	l.PassedOver.Retry = retryPatience
	if got := l.NextRoutine(start, &w).Value; got != Check {
		t.Fatalf("lane %d gets a third worker", got)
	}
	w.Expire(start.Add(100 * ms))
	w.Release(&slots[0])
	if w.background != 1 {
		t.Errorf("%d background calls count, want the younger alone", w.background)
	}
}

func TestACallHoldsItsWorkerFor100msAtMost(t *testing.T) {
	w := NewWorkers(2)
	var first, second Slot
	w.Take(&first, 1, start, Plain)
	if !w.Free(false) {
		t.Fatal("one call has taken both workers")
	}
	w.Take(&second, 2, start.Add(ms), Plain)
	w.Expire(start.Add(99 * ms))
	if w.Free(true) || !w.NextExpiry().Equal(start.Add(100*ms)) {
		t.Fatalf("a third call may start, or the next worker is free at %v", w.NextExpiry())
	}
	w.Expire(start.Add(100 * ms))
	if !w.Free(false) {
		t.Fatal("a slow call keeps its worker")
	}
	w.Take(&first, 3, start.Add(100*ms), Plain)
	w.Release(&second)
	if !w.Free(false) {
		t.Fatal("a call that has ended keeps its worker")
	}
}

func TestAHangingCheckLendsAPlaceToChecks(t *testing.T) {
	for name, c := range map[string]struct {
		kind                 SlotKind
		checksWait, returned bool
		typical              time.Duration
		free                 bool
	}{
		"a check hangs":          {kind: ForCheck, checksWait: true, free: true},
		"a retry hangs":          {checksWait: true},
		"no check waits":         {kind: ForCheck},
		"it has returned":        {kind: ForCheck, checksWait: true, returned: true},
		"calls are slow as such": {kind: ForCheck, checksWait: true, typical: 100 * ms},
	} {
		w := NewWorkers(1)
		w.Pace.Inspection.Observe(c.typical)
		var hanging, next Slot
		w.Take(&hanging, 1, start, c.kind)
		w.Expire(start.Add(100 * ms))
		w.Take(&next, 2, start.Add(100*ms), ForCheck)
		if c.returned {
			w.Release(&hanging)
			w.Release(&hanging)
		}
		if got := w.Free(c.checksWait); got != c.free || hanging.Kind() != c.kind {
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
