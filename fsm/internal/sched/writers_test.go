package sched

import (
	"testing"
	"time"

	"github.com/podenroll/podenroll/clock"
)

func TestWithdrawalsGoFirstButTakeNobodysSlot(t *testing.T) {
	w := NewWriters[WriteQueue](1)
	if !w.Vacant() || w.Next() != nil {
		t.Fatal("idle writers are not vacant, or have work")
	}
	for i, queue := range []WriteQueue{Write, Withdrawal, HasSlot} {
		w.Join(&clock.Entry[WriteQueue]{Value: queue}, queue, start.Add(time.Duration(i)))
	}
	w.Take()
	for _, want := range []WriteQueue{HasSlot, Withdrawal, Write} {
		if want != HasSlot {
			if w.Next() != nil {
				t.Fatal("someone may write while the one slot is taken")
			}
			w.Release()
		}
		got := w.Next()
		if got == nil || got.Value != want || w.Vacant() {
			t.Fatalf("got %+v, want queue %d", got, want)
		}
		got.Remove()
		if want != HasSlot {
			w.Take()
		}
	}
	if w.Vacant() || w.Taken() != 1 {
		t.Errorf("%d slots are taken, and vacant is %t", w.Taken(), w.Vacant())
	}
}
