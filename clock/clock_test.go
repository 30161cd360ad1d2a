package clock_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	k8sclock "k8s.io/utils/clock"
	k8stesting "k8s.io/utils/clock/testing"
	"pgregory.net/rapid"

	"github.com/podenroll/podenroll/clock"
)

var start = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

func TestQueueMatchesASortedList(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var queues [2]clock.Queue[int]
		entries := make([]clock.Entry[int], 20)
		in := map[int]int{} // entry to queue
		for i := range entries {
			entries[i].Value, entries[i].Rank = i, uint64(i)
		}
		pick := rapid.IntRange(0, len(entries)-1)
		t.Repeat(map[string]func(*rapid.T){
			"set": func(t *rapid.T) {
				i, q := pick.Draw(t, "entry"), rapid.IntRange(0, 1).Draw(t, "queue")
				queues[q].Set(&entries[i], start.Add(time.Duration(rapid.IntRange(0, 5).Draw(t, "deadline"))))
				in[i] = q
			},
			"remove": func(t *rapid.T) {
				i := pick.Draw(t, "entry")
				entries[i].Remove()
				delete(in, i)
			},
		})
		for q := range queues {
			var want, got []int
			for i := range entries {
				if where, ok := in[i]; ok && where == q {
					want = append(want, i)
				}
			}
			slices.SortStableFunc(want, func(a, b int) int { return entries[a].Deadline().Compare(entries[b].Deadline()) })
			for first := queues[q].First(); first != nil; first = queues[q].First() {
				got = append(got, first.Value)
				first.Remove()
			}
			if !slices.Equal(got, want) {
				t.Fatalf("queue %d gave %v, want %v", q, got, want)
			}
		}
	})
}

func ExampleFake() {
	fake := clock.NewFake(start)
	for i, after := range []time.Duration{3 * time.Second, time.Second, time.Second, time.Hour} {
		fake.AfterFunc(after, func() { fmt.Println("timer", i, "at", fake.Since(start)) })
	}
	fake.Advance(time.Minute)
	fmt.Println("now", fake.Since(start))
	// Output:
	// timer 1 at 1s
	// timer 2 at 1s
	// timer 0 at 3s
	// now 1m0s
}

func TestFakeTimers(t *testing.T) {
	fake := clock.NewFake(start)
	if len(fake.After(0)) != 1 {
		t.Error("a timer that is due did not fire at once")
	}
	stopped, reset := fake.NewTimer(time.Second), fake.NewTimer(time.Second)
	if !stopped.Stop() || stopped.Stop() {
		t.Error("Stop must report true once")
	}
	if !fake.Step() || len(reset.C()) != 1 || len(stopped.C()) != 0 || fake.Step() {
		t.Error("Step must fire the one timer that is set")
	}
	if reset.Reset(time.Minute) || len(reset.C()) != 0 {
		t.Error("Reset of a fired timer must report false and drop the old value")
	}
	if next, ok := fake.Next(); !ok || next.Sub(start) != 61*time.Second {
		t.Errorf("Next = %v, %t", next, ok)
	}
	ticks := fake.Tick(time.Second)
	for want := 2; want < 5; want++ {
		fake.Advance(time.Second)
		if got := (<-ticks).Sub(start); got != time.Duration(want)*time.Second {
			t.Errorf("tick at %v, want %ds", got, want)
		}
	}
}

func TestSleepUntil(t *testing.T) {
	fake := clock.NewFake(start)
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	sleep := func() {
		deadline := fake.Now().Add(time.Hour)
		go func() { done <- clock.SleepUntil(ctx, fake, deadline) }()
		if err := fake.WaitForTimers(t.Context(), 1); err != nil {
			t.Fatal(err)
		}
	}
	sleep()
	fake.Step()
	if err := <-done; err != nil {
		t.Errorf("at the deadline: %v", err)
	}
	sleep()
	cancel()
	if err := <-done; !errors.Is(err, context.Canceled) {
		t.Errorf("after cancel: %v", err)
	}
	if _, ok := fake.Next(); ok {
		t.Error("the timer was left set")
	}
}

// jumpy is a host's fake that is stepped just before its first timer is set.
type jumpy struct {
	*k8stesting.FakeClock
	jump time.Duration
}

func (j *jumpy) NewTimer(d time.Duration) k8sclock.Timer {
	j.Step(j.jump)
	j.jump = 0
	return j.FakeClock.NewTimer(d)
}

func TestTimerAtIsNotLateWhenTheClockJumps(t *testing.T) {
	c := &jumpy{k8stesting.NewFakeClock(start), 4 * time.Second}
	timer := clock.TimerAt(c, start.Add(10*time.Second))
	if c.Step(6 * time.Second); len(timer.C()) != 1 {
		t.Error("the timer is late")
	}
	c.jump = time.Minute
	if clock.TimerAt(c, c.Now().Add(time.Second)) != nil {
		t.Error("a timer for a deadline that has passed")
	}
}
