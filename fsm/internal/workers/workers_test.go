package workers

import (
	"bytes"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"
)

const patience = time.Minute

func receive[T comparable](t *testing.T, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(patience):
		t.Fatal("nothing came")
		panic("unreachable")
	}
}

func (g *Group) size() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.running
}

func wantEnded(t *testing.T, g *Group) {
	t.Helper()
	g.Wait(patience)
	if n := g.size(); n != 0 {
		t.Fatalf("%d goroutines are left", n)
	}
}

type jobFunc func() Job

func (f jobFunc) Run() Job { return f() }

func TestWaitGivesUp(t *testing.T) {
	var g Group
	release := make(chan struct{})
	g.Go(func() {})
	g.Go(func() { <-release })
	g.Wait(0)
	if g.size() == 0 {
		t.Error("a goroutine that is blocked has ended")
	}
	close(release)
	wantEnded(t, &g)
}

func TestJobsRunAtOnceAndAFollowerOnTheSameGoroutine(t *testing.T) {
	var g Group
	pool := NewPool(&g, 1)
	began, release, followed := make(chan int), make(chan struct{}), make(chan int)
	for i := range 3 {
		pool.Start(jobFunc(func() Job {
			began <- i
			<-release
			return jobFunc(func() Job {
				followed <- g.size()
				return nil
			})
		}))
	}
	for range 3 {
		receive(t, began)
	}
	close(release)
	for range 3 {
		if n := receive(t, followed); n > 3 {
			t.Errorf("%d goroutines for 3 chains of jobs", n)
		}
	}
	pool.Close()
	wantEnded(t, &g)
}

func TestAPoolKeepsSoManyIdleAndUsesThem(t *testing.T) {
	var g Group
	pool := NewPool(&g, 1)
	inbox := make(chan Job, 1)
	pool.idle = append(pool.idle, inbox)
	if job := pool.await(make(chan Job, 1)); job != nil {
		t.Error("a second goroutine may idle")
	}
	pool.Start(jobFunc(func() Job { return nil }))
	if len(inbox) != 1 || len(pool.idle) != 0 || g.size() != 0 {
		t.Error("the job has not gone to the idle goroutine")
	}
	pool.Close()
	if job := pool.await(make(chan Job, 1)); job != nil {
		t.Error("a goroutine may idle in a closed pool")
	}
}

func TestASlowObserverMissesTheOldest(t *testing.T) {
	var g Group
	var seen []int
	began, release := make(chan int, 10), make(chan struct{})
	feed := NewFeed(&g, func(item int) {
		began <- item
		<-release
		seen = append(seen, item)
	}, 2, slog.Default())
	feed.Push([]int{1})
	receive(t, began)
	feed.Push([]int{2, 3})
	feed.Push([]int{4, 5})
	close(release)
	wantEnded(t, &g)
	feed.Push([]int{6})
	wantEnded(t, &g)
	if !slices.Equal(seen, []int{1, 4, 5, 6}) || feed.Dropped() != 2 {
		t.Errorf("it saw %v, and %d count as dropped", seen, feed.Dropped())
	}
}

func TestAnObserverThatPanicsGetsTheNextItem(t *testing.T) {
	var g Group
	var log bytes.Buffer
	feed := NewFeed(&g, func(item string) { panic(item) }, 10, slog.New(slog.NewTextHandler(&log, nil)))
	feed.Push([]string{"first", "second"})
	wantEnded(t, &g)
	if !strings.Contains(log.String(), "panic=first") || !strings.Contains(log.String(), "panic=second") {
		t.Errorf("the log has %q", &log)
	}
}

func TestAFeedWithoutAnObserverKeepsNothing(t *testing.T) {
	var g Group
	feed := NewFeed[int](&g, nil, 1, slog.Default())
	feed.Push([]int{1, 2, 3})
	if feed.waiting != nil || feed.Dropped() != 0 || g.size() != 0 {
		t.Errorf("%+v", feed)
	}
}
