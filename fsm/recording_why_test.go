package fsm

import (
	"fmt"
	"strings"
	"testing"
)

func TestWhyAPodIsUnwantedOutlastsTheRingUntilItIsWanted(t *testing.T) {
	for _, pods := range []int{1, 50} { // with 50, the snapshot is made when the recording is fetched
		m, err := New(Config{Backend: nop{}, Annotator: nop{}, Record: 10})
		if err != nil {
			t.Fatal(err)
		}
		update := func(i int, intent Intent) {
			if err := m.Update(Pod{UID: fmt.Sprint(i), Intent: intent}); err != nil {
				t.Fatal(err)
			}
		}
		mentions := func() int {
			for range 100 {
				m.Retry("0")
			}
			entries, err := m.Recording().Entries()
			if err != nil || len(entries) > 1+pods+10 {
				t.Fatalf("%d entries, error %v", len(entries), err)
			}
			return strings.Count(fmt.Sprintf("%s", entries), "a label")
		}
		for i := range pods {
			update(i, Unwanted)
		}
		m.RecordWhyUnwanted("0", "a label")
		m.RecordWhyUnwanted("unknown", "a label")
		before := mentions()
		update(0, Wanted)
		if after := mentions(); before != 1 || after != 0 {
			t.Errorf("%d pods: the reason is there %d times, and %d once the pod is wanted", pods, before, after)
		}
	}
}

func TestTheHostsReasonsCostNothingWithoutARecorder(t *testing.T) {
	m, err := New(Config{Backend: nop{}, Annotator: nop{}})
	if err != nil {
		t.Fatal(err)
	}
	allocations := testing.AllocsPerRun(10, func() {
		m.RecordWhyUnwanted("a", "b")
		m.RecordGate(Pod{UID: "a"}, 1, ErrStopped)
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}
