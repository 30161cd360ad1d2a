package noticelimit

import (
	"fmt"
	"testing"
	"time"
)

var start = time.Unix(1e9, 0)

func TestAFailureIsToldOnceAndThenHourly(t *testing.T) {
	var l Limiter
	for i, step := range []struct {
		at   time.Duration
		text string
		want Verdict
	}{
		{0, "busy", New},
		{time.Second, "busy", Silent},
		{time.Minute, "refused", New},
		{2 * time.Minute, "busy", Silent},
		{time.Minute + time.Hour - 1, "busy", Silent},
		{time.Minute + time.Hour, "busy", Summary},
		{2 * time.Hour, "refused", Silent},
	} {
		if got := l.Failure(start.Add(step.at), step.text); got != step.want || !l.Failing() {
			t.Errorf("step %d: %d, want %d", i, got, step.want)
		}
	}
	l.EndFailures()
	if l.Failing() || l.Failure(start.Add(2*time.Hour), "refused") != New {
		t.Error("a failure is not new after a recovery")
	}
}

func TestWhatVariesIsNoNews(t *testing.T) {
	for format, want := range map[string]Verdict{
		"dial 10.0.0.1:%d000": Silent,
		"open /proc/%d/ns":    Silent,
		"close fd %d":         Silent,
		"(0x12345%d)":         Silent,
		"eth%d: busy":         New,
		"status %d":           New,
	} {
		var l Limiter
		l.Failure(start, fmt.Sprintf(format, 0))
		if got := l.Failure(start, fmt.Sprintf(format, 9)); got != want {
			t.Errorf("%q: %d, want %d", format, got, want)
		}
	}
}

func TestAPodThatFailsAndRecoversInTurnsIsToldOfEightTimes(t *testing.T) {
	var l Limiter
	told := 0
	for i := range 100 {
		if l.Failure(start.Add(time.Duration(i)*time.Second), "busy") != Silent {
			told++
		}
		l.EndFailures()
	}
	if told != 8 {
		t.Errorf("it was told of %d times", told)
	}
	if got := l.Failure(start.Add(2*time.Hour), "busy"); got != New {
		t.Errorf("after an hour's peace: %d", got)
	}
}

func TestErrorsThatNeverRepeatAreSummedUp(t *testing.T) {
	var l Limiter
	for i := range 8 {
		l.Failure(start, fmt.Sprint("error", i))
	}
	if got := l.Failure(start.Add(time.Hour), "yet another"); got != Summary {
		t.Errorf("got %d", got)
	}
}

func TestDriftIsToldHourly(t *testing.T) {
	var l Limiter
	if !l.DriftIsNews(start) {
		t.Error("the first is no news")
	}
	l.ToldDrift(start)
	if l.DriftIsNews(start.Add(time.Hour-1)) || !l.DriftIsNews(start.Add(time.Hour)) {
		t.Error("the next is news too soon, or too late")
	}
}
