package clock

import (
	"context"
	"sync"
	"time"

	k8sclock "k8s.io/utils/clock"
)

// Fake is a [Clock] that moves only when told to. Timers fire in the order of
// their deadlines, equal deadlines in the order in which they were set, and a
// timer that is already due fires at once. It is safe for concurrent use.
type Fake struct {
	mu      sync.Mutex
	now     time.Time
	timers  Queue[*fakeTimer]
	sets    uint64
	changed chan struct{} // closed when a timer is set; nil if nobody waits
}

var _ k8sclock.WithDelayedExecution = (*Fake)(nil)

// NewFake returns a fake clock that shows the given time.
func NewFake(now time.Time) *Fake { return &Fake{now: now} }

// Now returns the fake time.
func (f *Fake) Now() time.Time {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.now
}

// Since returns the fake time that has passed since t.
func (f *Fake) Since(t time.Time) time.Duration { return f.Now().Sub(t) }

// After returns a channel that receives the time once d has passed.
func (f *Fake) After(d time.Duration) <-chan time.Time { return f.NewTimer(d).C() }

// Sleep blocks until another goroutine has moved the clock by d.
func (f *Fake) Sleep(d time.Duration) { <-f.After(d) }

// NewTimer returns a timer that fires once d has passed.
func (f *Fake) NewTimer(d time.Duration) k8sclock.Timer {
	return f.start(&fakeTimer{c: make(chan time.Time, 1)}, d)
}

// AfterFunc calls fn once d has passed, on the goroutine that moves the clock.
// fn may use the clock.
func (f *Fake) AfterFunc(d time.Duration, fn func()) k8sclock.Timer {
	return f.start(&fakeTimer{fn: fn}, d)
}

// Tick returns a channel that receives the time every d, or nil if d is not
// positive. Like [time.Tick], it drops the ticks that a slow reader misses.
func (f *Fake) Tick(d time.Duration) <-chan time.Time {
	if d <= 0 {
		return nil
	}
	return f.start(&fakeTimer{c: make(chan time.Time, 1), period: d}, d).c
}

// Advance moves the clock forward by d, stopping at each deadline on the way.
func (f *Fake) Advance(d time.Duration) {
	end := f.Now().Add(d)
	due := func(deadline time.Time) bool { return !deadline.After(end) }
	for fired := true; fired; {
		fired = f.fire(due)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if end.After(f.now) {
		f.now = end
	}
}

// Step moves the clock to the earliest deadline and fires that timer. It
// reports whether there was one.
func (f *Fake) Step() bool {
	return f.fire(func(time.Time) bool { return true })
}

// Next returns the earliest deadline, if a timer is set.
func (f *Fake) Next() (time.Time, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if first := f.timers.First(); first != nil {
		return first.Deadline(), true
	}
	return time.Time{}, false
}

// WaitForTimers blocks until at least n timers are set, or ctx ends. A test
// calls it to know that the code under test has begun to wait.
func (f *Fake) WaitForTimers(ctx context.Context, n int) error {
	for {
		f.mu.Lock()
		if f.timers.Len() >= n {
			f.mu.Unlock()
			return nil
		}
		if f.changed == nil {
			f.changed = make(chan struct{})
		}
		changed := f.changed
		f.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (f *Fake) start(t *fakeTimer, d time.Duration) *fakeTimer {
	t.clock, t.entry.Value = f, t
	t.Reset(d)
	return t
}

// fire fires the earliest timer if due accepts its deadline.
func (f *Fake) fire(due func(time.Time) bool) (fired bool) {
	f.mu.Lock()
	first := f.timers.First()
	if first == nil || !due(first.Deadline()) {
		f.mu.Unlock()
		return false
	}
	t := first.Value
	f.now = first.Deadline()
	t.stop()
	if t.period > 0 {
		t.set(t.period)
	}
	t.deliverAndUnlock()
	return true
}

type fakeTimer struct {
	clock  *Fake
	entry  Entry[*fakeTimer]
	c      chan time.Time
	fn     func()
	period time.Duration
}

func (t *fakeTimer) C() <-chan time.Time { return t.c }

func (t *fakeTimer) Stop() bool {
	t.clock.mu.Lock()
	defer t.clock.mu.Unlock()
	return t.stop()
}

func (t *fakeTimer) Reset(d time.Duration) bool {
	t.clock.mu.Lock()
	active := t.stop()
	select {
	case <-t.c: // as with package time, a reset timer delivers no stale value
	default:
	}
	if d <= 0 {
		t.deliverAndUnlock()
		return active
	}
	t.set(d)
	t.clock.mu.Unlock()
	return active
}

func (t *fakeTimer) stop() bool {
	active := t.entry.Queued()
	t.entry.Remove()
	return active
}

func (t *fakeTimer) set(d time.Duration) {
	f := t.clock
	f.sets++
	t.entry.Rank = f.sets
	f.timers.Set(&t.entry, f.now.Add(d))
	if f.changed != nil {
		close(f.changed)
		f.changed = nil
	}
}

// deliverAndUnlock delivers the time under the clock's lock, and runs the callback
// outside it.
func (t *fakeTimer) deliverAndUnlock() {
	select {
	case t.c <- t.clock.now:
	default:
	}
	t.clock.mu.Unlock()
	if t.fn != nil {
		t.fn()
	}
}
